"""The devices that a run uses."""

import os
import platform
from contextlib import suppress
from pathlib import Path

import jax

from polymode.errors import UsageError, whole_number
from polymode.machine import core_count

# How many, or "all".
Devices = int | str | None
MAX_DEVICES, MAX_CPU_DEVICES = 4096, 1024


def checked_devices(devices: Devices) -> list[jax.Device]:
    """Call before JAX computes anything: only then can a CPU be cut into several devices."""
    if devices not in (None, "all"):
        devices = whole_number("devices", devices, 1, MAX_DEVICES)
        if 1 < devices <= MAX_CPU_DEVICES and not jax.distributed.is_initialized():
            with suppress(RuntimeError):
                jax.config.update("jax_num_cpu_devices", devices)
                # With no core to spare, a kernel cut up for several threads only waits for them.
                if devices >= core_count():
                    os.environ.setdefault("PJRT_NPROC", "1")
    found = jax.devices()
    if jax.process_count() > 1 and devices not in (None, "all", len(found)):
        raise UsageError(f"A run on several hosts uses all of their {len(found)} devices.")
    if devices == "all" or jax.process_count() > 1:
        return found
    count = int(devices or 1)
    if count > len(found):
        advice = " A CPU can act as several devices, if asked before JAX computes anything." * (
            found[0].platform == "cpu"
        )
        raise UsageError(f"devices is {count}, and JAX has {describe(found)}.{advice}")
    return found[:count]


def describe(devices: list[jax.Device]) -> str:
    kind = "CPU" if devices[0].platform == "cpu" else devices[0].device_kind
    hosts = len({device.process_index for device in devices})
    return f"{len(devices)} × {kind}" + f" on {hosts} hosts" * (hosts > 1)


def free_bytes(device: jax.Device) -> int | None:
    """What JAX may still allocate on an accelerator. None on a CPU, or where it does not say."""
    # Another host's device raises if asked.
    own = device.platform != "cpu" and device.process_index == jax.process_index()
    stats = (device.memory_stats() if own else None) or {}
    limit = stats.get("bytes_limit", 0)
    return max(limit - stats["bytes_in_use"], 0) if limit > 0 else None


def machine() -> str:
    """The model of the accelerator, or else of the processor."""
    device = jax.devices()[0]
    if device.platform != "cpu":
        return device.device_kind
    with suppress(OSError, StopIteration):
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        return next(line for line in lines if line.startswith("model name")).split(": ")[1]
    return platform.processor() or platform.machine()

"""The cores and memory that this process may use."""

import os
from contextlib import suppress
from pathlib import Path

import psutil

_QUOTA = Path("/sys/fs/cgroup/cpu.max")
_MEMORY_LIMITS = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"


def core_numbers() -> list[int]:
    """Empty where a process cannot be tied to cores."""
    return sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []


def core_count() -> int:
    count = len(core_numbers()) or os.cpu_count() or 1
    with suppress(OSError, ValueError):
        quota, period = map(int, _QUOTA.read_text().split())
        return min(count, -(-quota // period))
    return count


def available_bytes() -> int:
    limits = [Path(path).read_text().strip() for path in _MEMORY_LIMITS if Path(path).exists()]
    return min([psutil.virtual_memory().available, *(int(n) for n in limits if n.isdigit())])

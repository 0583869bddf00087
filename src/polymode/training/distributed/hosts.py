"""Joining several hosts for one run, through `jax.distributed`."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import jax

from polymode.envs.registry import Env
from polymode.errors import RunError, UsageError, whole_number
from polymode.training.compile_cache import keep_compiled_programs
from polymode.training.distributed.devices import MAX_DEVICES
from polymode.training.distributed.sharded_program import Order, connect, follow, tell
from polymode.training.signals import deferred_signals

# How long a host waits for one that is alive. JAX's heartbeats tell of one that is not.
PATIENCE_SECONDS = 7 * 24 * 3600


@contextmanager
def hosts(
    coordinator: str, processes: int, process_id: int, env: Env | None = None
) -> Iterator[bool]:
    """Join the others at `coordinator`, the first host's `HOST:PORT`. Yields whether this leads.

    The leader's `train` and `resume` then use every host's devices. On the others, entering
    returns once the leader has left. They need `env` only if it is a Python object.
    """
    port = re.fullmatch(r"\S+:(\d{1,5})", coordinator)
    if not port or not 0 < int(port[1]) < 2**16:
        raise UsageError(f"Write the coordinator as HOST:PORT, not {coordinator!r}.")
    processes = whole_number("processes", processes, 1, MAX_DEVICES)
    process_id = whole_number("process_id", process_id, 0, processes - 1)
    jax.config.update("jax_cpu_collectives_implementation", "gloo")
    # JAX would take SIGTERM for itself, and the run needs it to write a checkpoint.
    jax.config.update("jax_enable_preemption_service", False)
    # The last of two equal flags holds, so a user's own does.
    patience = f"--xla_cpu_collective_timeout_seconds={PATIENCE_SECONDS}"
    os.environ["XLA_FLAGS"] = f"{patience} {os.environ.get('XLA_FLAGS', '')}".strip()
    try:
        jax.distributed.initialize(
            coordinator,
            processes,
            process_id,
            cluster_detection_method="deactivate",
            coordinator_bind_address=coordinator,
            shutdown_timeout_seconds=PATIENCE_SECONDS,
        )
    except RuntimeError as error:
        raise UsageError(f"Cannot join the hosts at {coordinator}: {error}") from None
    connect()
    keep_compiled_programs()
    if process_id:
        # A scheduler signals every host. The others go on until the leader has saved.
        with deferred_signals():
            follow(env)
        yield False
        return
    try:
        yield True
    finally:
        with suppress(RunError):
            tell(Order.STOP)

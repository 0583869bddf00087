"""Refusing a run that cannot fit in memory, before it starts."""

from pathlib import Path

import jax
import psutil

from polymode.errors import UsageError
from polymode.training.program import Program

# Writing a checkpoint briefly holds two more copies of the state.
COPIES = 3
_CONTAINER_LIMITS = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"


def available_bytes() -> int:
    limits = [Path(path).read_text().strip() for path in _CONTAINER_LIMITS if Path(path).exists()]
    return min([psutil.virtual_memory().available, *(int(n) for n in limits if n.isdigit())])


def check_fits(program: Program) -> None:
    size = sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(program.shapes))
    available = available_bytes()
    if COPIES * size > available:
        replays = "buffer_steps" in program.settings.__struct_fields__
        what = "replay buffer and networks" if replays else "networks and games"
        raise UsageError(
            f"The {what} would take {size / 1e9:,.1f} GB ({COPIES * size / 1e9:,.1f} GB while a "
            f"checkpoint is written), and {available / 1e9:,.1f} GB of memory is free. "
            f"Lower {'buffer_steps' if replays else 'width or num_envs'}."
        )

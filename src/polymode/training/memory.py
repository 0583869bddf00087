"""Refusing a run that cannot fit in memory, before it starts."""

import jax

from polymode.errors import UsageError
from polymode.machine import available_bytes
from polymode.training.program import Program

# Writing a checkpoint briefly holds two more copies of the state.
COPIES = 3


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

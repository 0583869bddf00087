"""The limits that every format shares, and the error that its reader raises."""

import math
from collections.abc import Sequence

from polymode.envs.matrix.table import MAX_CELLS

MAX_AGENTS = 20
MAX_BYTES = 64_000_000
# Training runs in float32, which ends at 3e38.
MAX_PAYOFF = 1e30


class BadFile(Exception):
    """What is wrong and on which line. `read_payoff` adds the file's name."""

    def __init__(self, cause: str, line: int | None = None) -> None:
        super().__init__(cause)
        self.line = line


def too_many_cells(line: int | None = None) -> BadFile:
    return BadFile(f"the table is too large: the limit is {MAX_CELLS:,} joint actions.", line)


def check_agents(count: int, line: int | None = None) -> None:
    if count < 2:
        raise BadFile(f"a game needs at least 2 agents, and this table has {count}.", line)
    if count > MAX_AGENTS:
        raise BadFile(f"the table has too many agents: the limit is {MAX_AGENTS}.", line)


def check_shape(shape: Sequence[int]) -> None:
    if any(count < 1 for count in shape):
        raise BadFile("the table is empty.")
    check_agents(len(shape))
    if math.prod(shape) > MAX_CELLS:
        raise too_many_cells()


def out_of_range(value: float) -> str:
    """Why a number that fails `abs(value) <= MAX_PAYOFF` cannot be a payoff."""
    if abs(value) < math.inf:
        return f"is too large: payoffs lie within ±{MAX_PAYOFF:g}"
    return "is not finite"


def bad_cell(line: int, column: str, text: str, cause: str) -> BadFile:
    return BadFile(f"{quoted(text) if text else 'the payoff'} in column {column} {cause}.", line)


def quoted(text: str) -> str:
    return repr(text if len(text) <= 40 else text[:37] + "...")

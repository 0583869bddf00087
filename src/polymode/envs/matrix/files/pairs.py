"""Cells that hold a payoff a player, and the team's reward that they make."""

import functools
import re
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from polymode.envs.matrix.files.checks import BadFile, quoted
from polymode.envs.matrix.files.numbers import (
    NO_VALUE,
    TYPOGRAPHY,
    Blame,
    not_a_number,
    parse_numbers,
    plain_numbers,
    readings,
)
from polymode.envs.matrix.table import TIE

TEAM_REWARDS: dict[str, Callable[..., NDArray[np.float64]]] = {"mean": np.mean, "sum": np.sum}
COMBINE = "set team_reward=mean or team_reward=sum"
BRACKETED = re.compile(r"\((.*)\)|\[(.*)\]")
# Of the cells that are one number, those that are also a pair. '0,05' and '1.200,5' are not.
ALSO_A_PAIR = re.compile(r"\(?[+-]?(0|[1-9]\d*)([, ](0|[1-9]\d*))+(/\d+)?\)?")


class Dialect(NamedTuple):
    """What the reading of a cell depends on, besides the other cells."""

    separator: str
    team_reward: str | None


def members(cell: str) -> list[str]:
    """The payoffs in '(4, 4)', '4,4', '4 4' or '(0,5; 1,5)'. Empty if the cell is no pair."""
    text = cell.translate(TYPOGRAPHY).strip(" '")
    if inner := BRACKETED.fullmatch(text):
        text = inner[1] or inner[2] or ""
    for mark in r";", r",[ ']", r",", r"[ ']+":
        parts = [part.strip(" '") for part in re.split(mark, text)]
        if len(parts) > 1 and all(map(readings, parts)):
            return parts
    return []


@functools.lru_cache(maxsize=4096)
def is_payoff(cell: str) -> bool:
    """Whether the cell is meant as a payoff. '#DIV/0!' is, and must not pass for a label."""
    return bool(readings(cell) or NO_VALUE.fullmatch(cell) or members(cell))


def parse_payoffs(
    cells: Sequence[str], blame: Blame, agents: int, dialect: Dialect
) -> NDArray[np.float64]:
    """The team's reward for each cell. Either all of a file's cells are pairs, or none is."""
    if (values := plain_numbers(cells, dialect.separator)) is not None:
        return values

    def bad(cell: str, cause: str) -> BadFile:
        return blame(cells.index(cell), cell, cause)

    split = {cell: members(cell) for cell in dict.fromkeys(cells)}
    if not _are_pairs(split, bad, agents, dialect):
        return parse_numbers(cells, blame, dialect.separator)
    for cell, parts in split.items():
        if len(parts) != agents:
            cause = f"holds {len(parts)} payoffs, but the table has {agents} agents"
            raise bad(cell, f"{cause}. Write one for each, in a long table if there are over 2")
    flat = [part for cell in cells for part in split[cell]]
    values = parse_numbers(
        flat, lambda index, *rest: blame(index // agents, *rest), dialect.separator
    )
    return combine(values.reshape(-1, agents), blame, dialect.team_reward)


def combine(
    values: NDArray[np.float64], blame: Blame, team_reward: str | None
) -> NDArray[np.float64]:
    """One reward for each row of `values`, which has a column a player."""
    if team_reward:
        return TEAM_REWARDS[team_reward](values, axis=1)
    for index in np.flatnonzero(unequal(values))[:1]:
        shown = ", ".join(f"{value:.12g}" for value in values[index])
        cause = "pays the players differently, so this is no team game"
        raise blame(int(index), f"({shown})", f"{cause}. To combine their payoffs, {COMBINE}")
    return values[:, 0].copy()


def unequal(values: NDArray[np.float64]) -> NDArray[np.bool_]:
    return np.ptp(values, axis=-1) > TIE * np.ptp(values) + np.spacing(abs(values[..., 0]))


def _are_pairs(
    split: dict[str, list[str]], bad: Callable[[str, str], BadFile], agents: int, dialect: Dialect
) -> bool:
    numbers, pairs, either = [], [], {}
    for cell, parts in split.items():
        if not readings(cell):
            if not parts:
                raise bad(cell, not_a_number(cell))
            pairs.append(cell)
        elif parts and ALSO_A_PAIR.fullmatch(cell.translate(TYPOGRAPHY)):
            either[cell] = parts
        else:
            numbers.append(cell)
    if pairs:
        for cell in (cell for cell in numbers if not split[cell]):
            cause = f"is one number, but {quoted(pairs[0])} holds a payoff a player"
            raise bad(cell, f"{cause}. Write every cell in one way, such as (4, 4)")
        return True
    _refuse_slashed_pairs(numbers, bad)
    if not either:
        return False

    equal = all(len(set(parts)) == 1 for parts in either.values())
    bracketed = all(cell.endswith(")") for cell in either)
    if not numbers:
        # Spreadsheets that write decimal commas separate cells with semicolons or tabs.
        if bracketed or (equal and dialect.separator not in ";\t"):
            return True
        doubtful = equal or all(len(parts) == agents for parts in either.values())
        if doubtful and dialect.team_reward:
            return True
    elif all(len(parts[-1]) == 3 for parts in either.values()):
        doubtful = equal  # Otherwise these commas and spaces group thousands.
    elif dialect.separator == ";":
        doubtful = equal and set(numbers) == {"0"}
    else:
        # Whoever writes 2 for two does not write 3,0 for three.
        doubtful = equal or bracketed or any(parts[-1] == "0" for parts in either.values())
    # 0,05 shows that the commas are decimal, and (7) that brackets are for negatives.
    if doubtful and not any("," in cell or (bracketed and "(" in cell) for cell in numbers):
        cell, parts = next(iter(either.items()))
        spelled = " or ".join(dict.fromkeys(map(repr, readings(cell).values())))
        raise bad(
            cell,
            f"is ambiguous: it could be a pair or a decimal. Write every cell as a pair, like "
            f"({', '.join(parts)}), or use decimal points, like {spelled}"
            + f". Unequal pairs are no team game unless you {COMBINE}"
            * (not equal),
        )
    return False


def _refuse_slashed_pairs(cells: Collection[str], bad: Callable[[str, str], BadFile]) -> None:
    """Nobody writes 1 both as 4/4 and as 2/2."""
    ones = [cell for cell in cells if re.fullmatch(r"(\d+) ?/ ?\1", cell)]
    if len(ones) > 1 and all("/" in cell for cell in cells):
        raise bad(ones[0], "could be a pair or a fraction. Write a pair as (4, 4), and one as 1")

"""A long table: a column an agent, a payoff column or one a player, and a row a joint action."""

import math
import re
from array import array
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from polymode.envs.matrix.files.checks import BadFile, bad_cell, check_agents, quoted
from polymode.envs.matrix.files.labels import TOTAL, number_actions, tidy
from polymode.envs.matrix.files.numbers import parse_numbers
from polymode.envs.matrix.files.pairs import Dialect, combine, parse_payoffs
from polymode.envs.matrix.files.rows import Row
from polymode.envs.matrix.table import MAX_CELLS, PayoffTable

PAYOFF_NAME = re.compile(r"(team[ _])?(payoff|reward)s?( ?[(\[].*[)\]])?", re.IGNORECASE)
PLAYER_PAYOFF = re.compile(r".*(payoff|reward|utility).*|(u|pi|π)[ _]?\d+|[uπ]_\w+", re.IGNORECASE)
NOT_AN_AGENT = re.compile(r"notes?|comments?|remarks?|id|index|#|unnamed: \d+", re.IGNORECASE)


class Columns(NamedTuple):
    agents: dict[int, str]
    payoffs: list[int]
    blank: list[int]
    width: int


def player_columns(names: list[str]) -> list[int]:
    """The payoff columns, if the header has one for each of its agents."""
    named = [
        column for column, name in enumerate(names) if name and not NOT_AN_AGENT.fullmatch(name)
    ]
    found = [column for column in named if PLAYER_PAYOFF.fullmatch(names[column])]
    return found if len(named) == 2 * len(found) > 2 else []


def read_long(header: Row, rows: Iterable[Row], dialect: Dialect) -> PayoffTable:
    rows = iter(rows)
    first = next(rows, None)
    if first is None:
        raise BadFile("there are no rows below the header.", header.line)
    columns = _find_columns(header, first)
    agents = tuple(columns.agents.values())

    seen: dict[int, dict[str, int]] = {column: {} for column in columns.agents}
    codes, lines = array("i"), array("i")
    cells: list[str] = []
    for group in ([first], rows):
        for row in group:
            padded = _padded(row, columns)
            for column, labels in seen.items():
                label = padded[column]
                if label not in labels:
                    labels[label] = len(labels)
                    _check_new_label(row, label, columns.agents[column], seen.values())
                codes.append(labels[label])
            lines.append(row.line)
            cells.extend(padded[column] for column in columns.payoffs)
            if len(lines) > MAX_CELLS:
                raise BadFile(f"too many rows: the limit is {MAX_CELLS:,} joint actions.", row.line)

    each = len(columns.payoffs)

    def blame(index: int, text: str, cause: str) -> BadFile:
        name = quoted(header.cells[columns.payoffs[index % each]])
        return bad_cell(lines[index // each], name, text, cause)

    if each == 1:
        values = parse_payoffs(cells, blame, len(agents), dialect)
    else:
        values = combine(
            parse_numbers(cells, blame, dialect.separator).reshape(-1, each),
            lambda row, text, cause: BadFile(f"{text} {cause}.", lines[row]),
            dialect.team_reward,
        )
    actions, numbers = zip(*(number_actions(list(labels)) for labels in seen.values()), strict=True)
    by_agent = np.reshape(codes, (len(lines), len(agents))).T
    shape = tuple(map(len, actions))
    joint = [np.take(number, code) for number, code in zip(numbers, by_agent, strict=True)]
    positions = np.asarray(np.ravel_multi_index(joint, shape))
    table = PayoffTable(np.zeros(shape), agents, actions)
    _check_one_row_each(table, positions, lines)
    table.payoff.flat[positions] = values
    return table


def _find_columns(header: Row, first: Row) -> Columns:
    names = [tidy(cell) for cell in header.cells]
    payoffs = [column for column, name in enumerate(names) if PAYOFF_NAME.fullmatch(name)]
    # Bare names such as "payoff" and "reward" say nothing of whose they are.
    synonyms = len({name.lower() for name in names} & {"payoff", "reward"}) == 2
    if len(payoffs) != 1 and not synonyms and (players := player_columns(names)):
        payoffs = players
    elif len(payoffs) > 1:
        found = " and ".join(quoted(names[column]) for column in payoffs[:2])
        raise BadFile(
            f"{found} both name the payoff column. Keep one, or one a player.", header.line
        )
    agents = {
        column: name
        for column, name in enumerate(names)
        if name and column not in payoffs and not NOT_AN_AGENT.fullmatch(name)
    }
    # pandas leaves its index unnamed: row numbers, or the agents if no other column is.
    leading = next(column for column, name in enumerate(names) if name)
    if not agents:
        used = [column for column, cell in enumerate(first.cells[:leading]) if cell]
        agents = {column: f"agent {index}" for index, column in enumerate(used)}
    check_agents(len(agents), header.line)
    for name in agents.values():
        if list(agents.values()).count(name) > 1:
            raise BadFile(f"two columns are named {quoted(name)}.", header.line)
    blank = [column for column in range(leading, len(names)) if not names[column]]
    return Columns(agents, payoffs, blank, len(names))


def _padded(row: Row, columns: Columns) -> list[str]:
    if len(row.cells) > columns.width:
        raise BadFile(
            f"the row has {len(row.cells)} cells, but the header has {columns.width}. "
            "Put quotes around a value that holds the separator.",
            row.line,
        )
    cells = row.cells + [""] * (columns.width - len(row.cells))
    for column in columns.blank:
        if cells[column]:
            raise BadFile(f"column {column + 1} has a value but no name in the header.", row.line)
    return cells


def _check_new_label(row: Row, label: str, agent: str, seen: Iterable[dict[str, int]]) -> None:
    if not label:
        if TOTAL.fullmatch(row.filled[0]):
            raise BadFile("this is a totals row. Remove it.", row.line)
        raise BadFile(
            f"the action in column {quoted(agent)} is missing. "
            "Fill every cell, or start the line with '# ' if it is a note.",
            row.line,
        )
    counts = [max(len(labels), 1) for labels in seen]
    if math.prod(counts) > MAX_CELLS:
        raise BadFile(
            f"the table is too large: the labels so far make {' × '.join(map(str, counts))} "
            f"joint actions, and the limit is {MAX_CELLS:,}.",
            row.line,
        )


def _check_one_row_each(table: PayoffTable, positions: NDArray[np.intp], lines: array) -> None:
    shape = table.payoff.shape

    def joint_action(position: int) -> str:
        chosen = zip(table.agents, table.actions, np.unravel_index(position, shape), strict=True)
        return ", ".join(f"{agent}={labels[action]}" for agent, labels, action in chosen)

    present, first_rows = np.unique(positions, return_index=True)
    if len(present) < len(positions):
        again = np.setdiff1d(np.arange(len(positions)), first_rows)[0]
        before = first_rows[np.searchsorted(present, positions[again])]
        cause = f"duplicate joint action ({joint_action(positions[again])})"
        raise BadFile(f"{cause}: it is also in row {lines[before]}.", lines[again])
    if missing := table.payoff.size - len(present):
        example = np.setdiff1d(np.arange(table.payoff.size), present)[0]
        raise BadFile(
            f"the table is incomplete: no row has the joint action ({joint_action(example)}). "
            f"{missing:,} of {table.payoff.size:,} are missing. "
            f"{_likely_cause(table, positions, lines)}".rstrip()
        )
    for agent, labels in zip(table.agents, table.actions, strict=True):
        if len(labels) == 1:
            raise BadFile(
                f"column {quoted(agent)} holds only {quoted(labels[0])}. "
                "Add that agent's other actions, or remove the column if it is no agent.",
                lines[0],
            )


def _likely_cause(table: PayoffTable, positions: NDArray[np.intp], lines: array) -> str:
    """A column of row names, or a mistyped label, makes a full table look incomplete."""
    columns = np.unravel_index(positions, table.payoff.shape)
    for agent, labels in zip(table.agents, table.actions, strict=True):
        if len(labels) == len(positions) > 3:
            return f"Column {quoted(agent)} differs in every row: remove it if it is no agent."
    for agent, labels, column in zip(table.agents, table.actions, columns, strict=True):
        uses = np.bincount(column)
        if uses.min() == 1 < uses.max():
            rare = int(uses.argmin())
            line = lines[int(np.argmax(column == rare))]
            return f"In column {quoted(agent)}, {quoted(labels[rare])} is only in row {line}."
    return ""

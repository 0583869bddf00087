"""Telling a long table from a grid in CSV-like text."""

import itertools
import re

from polymode.envs.matrix.files.checks import BadFile
from polymode.envs.matrix.files.grid import read_grid
from polymode.envs.matrix.files.labels import as_integer
from polymode.envs.matrix.files.long import NOT_AN_AGENT, PAYOFF_NAME, player_columns, read_long
from polymode.envs.matrix.files.pairs import Dialect, is_payoff
from polymode.envs.matrix.files.rows import RULE, Row, find_separator, split_rows
from polymode.envs.matrix.table import PayoffTable

HEAD_ROWS = 30


def read_markdown(text: str, team_reward: str | None) -> PayoffTable:
    """The one table on a page, whatever prose surrounds it."""
    lines = text.split("\n")
    rules = [number for number, line in enumerate(lines) if RULE.match(line)]
    for number in rules[1:]:
        if not all(map(str.strip, lines[rules[0] : number])) or "--" in lines[number]:
            raise BadFile("a second table starts here. Keep one in the file.", number)
    if not rules:
        return read_sheet(text, team_reward)
    start = max(rules[0] - 1, 0)
    table = itertools.takewhile(str.strip, lines[start:])
    return read_sheet("\n" * start + "\n".join(table), team_reward, "|")


def read_sheet(text: str, team_reward: str | None, separator: str | None = None) -> PayoffTable:
    separator = separator or find_separator(text)
    dialect = Dialect(separator, team_reward)
    rest = split_rows(text, separator)
    head: list[Row] = []
    for row in rest:
        head.append(row)
        if len(head) == HEAD_ROWS or len(row.cells) > 1000:
            break
    if not head:
        raise BadFile("the file holds no table.")
    start = _long_header(head)
    if start is not None:
        return read_long(head[start], itertools.chain(head[start + 1 :], rest), dialect)
    if header := _commented_header(text, head, separator):
        return read_long(header, itertools.chain(head, rest), dialect)
    return read_grid(itertools.chain(head, rest), dialect)


def _long_header(head: list[Row]) -> int | None:
    """Which row names a payoff column above payoffs."""
    for start, row in enumerate(head):
        columns = [index for index, cell in enumerate(row.cells) if PAYOFF_NAME.fullmatch(cell)]
        below = head[start + 1 :]
        if len(columns) != 1 and _heads_player_columns(row, below):
            return start
        # A title or a grid's corner may also say "payoff".
        if not columns or len(row.cells) < 2 or (len(row.filled) == 1 and row.cells[1:2] != [""]):
            continue
        column = columns[-1]
        if below and not any(_pays(other, column) for other in below):
            if column == 0:
                continue
        elif len(row.cells) == 2 and below and len(below[0].cells) > 2:
            continue
        # An empty corner over text: a grid in which one action is called "reward".
        named_rows = any(other.cells[0] and not is_payoff(other.cells[0]) for other in below)
        if not row.cells[0] and named_rows and len(row.filled) > 1:
            return None
        for above in head[:start]:
            if len(above.cells) == len(row.cells) and _pays(above, column):
                raise BadFile(f"payoffs stand above the header in row {row.line}.", above.line)
        return start
    return None


def _heads_player_columns(row: Row, below: list[Row]) -> bool:
    """A grid's actions may have such names too, but its row labels never repeat."""
    players = player_columns(row.cells)
    body = [other.cells for other in below if len(other.cells) == len(row.cells)]
    if not players or not any(is_payoff(cells[players[0]]) for cells in body):
        return False
    if not row.cells[0] and body[0][0] and not is_payoff(body[0][0]):
        return False
    agent = next(
        column
        for column, name in enumerate(row.cells)
        if name and column not in players and not NOT_AN_AGENT.fullmatch(name)
    )
    return len({cells[agent] for cells in body}) < len(body) or len(body) > HEAD_ROWS // 2


def _pays(row: Row, column: int) -> bool:
    return column < len(row.cells) and is_payoff(row.cells[column])


def _commented_header(text: str, head: list[Row], separator: str) -> Row | None:
    """numpy.savetxt writes its header as a comment."""
    first = head[0]
    if first.line == 1:
        return None
    comment = re.fullmatch(r"#+ *(.+)", text.split("\n", first.line - 1)[-2])
    names = next(split_rows(comment[1], separator), first).cells if comment else []
    players = len(player_columns(names))
    if len(names) != len(first.cells) or not (players or PAYOFF_NAME.fullmatch(names[-1])):
        return None
    if not players and len(head) <= len(names):
        return None
    numbered = all(
        as_integer(cell) is not None for row in head for cell in row.cells[: -(players or 1)]
    )
    return Row(first.line - 1, names) if numbered else None

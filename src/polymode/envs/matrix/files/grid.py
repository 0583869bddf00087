"""A two-player grid: a row for each of the first agent's actions, a column for the second's."""

from collections.abc import Iterable, Sequence

import numpy as np

from polymode.envs.matrix.files import doubts
from polymode.envs.matrix.files.checks import BadFile, bad_cell, check_shape, quoted, too_many_cells
from polymode.envs.matrix.files.labels import TOTAL, number_actions
from polymode.envs.matrix.files.layout import Layout, find_layout
from polymode.envs.matrix.files.pairs import Dialect, is_payoff, parse_payoffs
from polymode.envs.matrix.files.rows import Row
from polymode.envs.matrix.table import MAX_CELLS, PayoffTable

TITLE_CELLS = 1000


def read_grid(rows: Iterable[Row], dialect: Dialect) -> PayoffTable:
    kept = _without_empty_columns(_within_limit(rows))
    layout = find_layout(_without_spare_corner(kept) if dialect.separator == "|" else kept)
    header, body, labelled = layout
    _refuse_named_totals(layout)
    width = _payoffs_in_a_row(layout)
    check_shape((len(body), width))
    doubts.refuse_long_table(layout)

    def blame(index: int, text: str, cause: str) -> BadFile:
        row, column = divmod(index, width)
        name = quoted(header.cells[column]) if header else str(labelled + column + 1)
        return bad_cell(body[row].line, name, text, cause)

    cells = [cell for row in body for cell in row.cells[labelled:]]
    payoff = parse_payoffs(cells, blame, 2, dialect).reshape(len(body), width)
    doubts.refuse_doubtful_edges(layout, payoff)

    actions = list(PayoffTable.unlabelled(payoff).actions)
    if labelled:
        lines = [row.line for row in body]
        actions[0], order = _ordered([row.cells[0] for row in body], lines, "row")
        payoff = payoff[order]
    if header:
        actions[1], order = _ordered(header.cells, [header.line] * width, "column")
        payoff = payoff[:, order]
    return PayoffTable(np.ascontiguousarray(payoff), ("agent 0", "agent 1"), tuple(actions))


def _within_limit(rows: Iterable[Row]) -> list[Row]:
    kept: list[Row] = []
    cells = 0
    for row in rows:
        if kept:
            cells += max(len(row.filled) - 1, 1)  # The first row and column may be labels.
        if cells > MAX_CELLS + TITLE_CELLS or len(row.cells) > MAX_CELLS + 1:
            raise too_many_cells(row.line)
        kept.append(row)
    return kept


def _without_empty_columns(rows: list[Row]) -> list[Row]:
    """Drop the margin of a table that does not start in the sheet's first column."""
    wide = [row for row in rows if len(row.filled) > 1]
    margin = min((row.cells.index(row.filled[0]) for row in wide), default=0)
    if not margin:
        return rows
    return [row if any(row.cells[:margin]) else Row(row.line, row.cells[margin:]) for row in rows]


def _without_spare_corner(rows: list[Row]) -> list[Row]:
    """Markdown is typed by hand, and its header often has an empty cell too many."""
    start = next((index for index, row in enumerate(rows) if len(row.cells) > 1), 0)
    (line, cells), below = rows[start], rows[start + 1 :]
    if "" in cells[:2] and {len(row.cells) for row in below} == {len(cells) - 1}:
        spare = cells.index("")
        # Over row labels, the only corner is not spare: a column of payoffs is missing.
        if spare or not cells[1] or "\\" in cells[1] or is_payoff(below[0].cells[0]):
            return [*rows[:start], Row(line, cells[:spare] + cells[spare + 1 :]), *below]
    return rows


def _refuse_named_totals(layout: Layout) -> None:
    advice = "Remove it, or rename it if it is an action."
    for row in layout.body:
        if TOTAL.fullmatch(row.cells[0]):
            raise BadFile(f"{quoted(row.cells[0])} looks like a totals row. {advice}", row.line)
    if header := layout.header:
        for label in filter(TOTAL.fullmatch, header.cells):
            raise BadFile(f"{quoted(label)} looks like a totals column. {advice}", header.line)


def _payoffs_in_a_row(layout: Layout) -> int:
    header, body, labelled = layout
    width = len(header.cells) if header else len(body[0].cells) - labelled
    for row in body:
        if (count := len(row.cells) - labelled) != width:
            model = f"the header in row {header.line}" if header else f"row {body[0].line}"
            note = " Start a line with '# ' if it is a note." if count <= 1 else ""
            note += " Write a pair in brackets, like (4, 4)." * (count == 2 * width)
            raise BadFile(
                f"the table is ragged: this row has {count} payoff{'s' * (count != 1)}, "
                f"but {model} calls for {width}.{note}",
                row.line,
            )
    return width


def _ordered(
    labels: Sequence[str], lines: Sequence[int], axis: str
) -> tuple[tuple[str, ...], list[int]]:
    """The actions, and the row or column that holds each."""
    actions, numbers = number_actions(labels)
    places: dict[int, int] = {}
    for place, (label, number) in enumerate(zip(labels, numbers, strict=True)):
        if not label:
            raise BadFile(f"a {axis} label is missing.", lines[place])
        if places.setdefault(number, place) != place:
            raise BadFile(f"duplicate {axis} label {quoted(label)}.", lines[place])
    return actions, [places[number] for number in range(len(actions))]

"""A two-player grid: a row for each of the first agent's actions, a column for the second's."""

from collections.abc import Iterable, Sequence

import numpy as np

from polymode.envs.matrix.files import doubts
from polymode.envs.matrix.files.checks import BadFile, check_shape, quoted, too_many_cells
from polymode.envs.matrix.files.labels import TOTAL, number_actions
from polymode.envs.matrix.files.layout import Layout, find_layout
from polymode.envs.matrix.files.numbers import parse_payoffs
from polymode.envs.matrix.files.rows import Row
from polymode.envs.matrix.table import MAX_CELLS, PayoffTable

TITLE_CELLS = 1000


def read_grid(rows: Iterable[Row], separator: str) -> PayoffTable:
    layout = find_layout(_without_empty_columns(_within_limit(rows)))
    header, body, labelled = layout
    _refuse_named_totals(layout)
    width = _payoffs_in_a_row(layout)
    check_shape((len(body), width))
    doubts.refuse_long_table(layout)

    def locate(index: int) -> tuple[int, str]:
        row, column = divmod(index, width)
        return body[row].line, quoted(header.cells[column]) if header else str(
            labelled + column + 1
        )

    cells = [cell for row in body for cell in row.cells[labelled:]]
    payoff = parse_payoffs(cells, locate, separator).reshape(len(body), width)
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

"""Which of a grid's cells are titles, labels and payoffs."""

import re
from typing import NamedTuple

from polymode.envs.matrix.files.checks import BadFile, quoted
from polymode.envs.matrix.files.labels import TOTAL, counts_from
from polymode.envs.matrix.files.numbers import readings
from polymode.envs.matrix.files.pairs import is_payoff
from polymode.envs.matrix.files.rows import Row

CORNER = re.compile(
    r".*\\.*|.*[^\W\d].*/.*[^\W\d].*|#|unnamed: 0|(agent|player)[ _]?\w?"
    r"|(action|row|label|name|payoff|reward)s?|index|strategy",
    re.IGNORECASE,
)
MARK_THE_CORNER = r"write row\column in the corner cell"


class Layout(NamedTuple):
    header: Row | None  # The column labels, without the corner.
    body: list[Row]
    labelled: bool  # Whether the body's rows start with a label.


def find_layout(rows: list[Row]) -> Layout:
    rows = _without_titles(rows)
    first, rest = rows[0], rows[1:]
    if not rest:
        raise BadFile("the table has only this row: there are no payoffs below it.", first.line)
    column = [row.cells[0] for row in rest if not TOTAL.fullmatch(row.cells[0])]
    text_column = all(map(_is_text, column))
    corner, labels = first.cells[0], first.cells[1:]
    no_corner = Layout(first, rest, True)
    with_corner = Layout(Row(first.line, labels), rest, True)
    corner_absent = bool(corner) and all(len(row.cells) == len(first.cells) + 1 for row in rest)

    if not _has_payoff(first):
        if corner_absent:
            if text_column or _count(column) or column == first.cells:
                return no_corner
            raise BadFile(
                f"the header has {len(first.cells)} labels, but the rows have one cell more. "
                f"Add the missing label, or if the rows start with labels, {MARK_THE_CORNER}.",
                first.line,
            )
        if not corner or _names_the_axes(first) or text_column:
            return with_corner
        return Layout(first, rest, False)

    # Numbers in the first row are payoffs unless the corner shows that they are labels.
    if _names_the_axes(first) or (text_column and not corner):
        return with_corner
    if corner_absent and not _is_text(corner):
        if _count(first.cells) and (text_column or _count(column)):
            return no_corner
    elif not text_column and not is_payoff(corner):
        if (_count(labels) and _count(column)) or (labels == column and _rises(labels)):
            return with_corner
        if not any(map(_is_text, column)):
            what = f"{quoted(corner)} is not a number" if corner else "the first cell is empty"
            raise BadFile(
                f"{what}, so the numbers beside and below it could be payoffs or labels. "
                f"Fill in the payoff, or {MARK_THE_CORNER}.",
                first.line,
            )
    if text_column and _is_text(corner):
        return Layout(None, rows, True)
    if _is_pandas_float_header(first, rest):
        return Layout(first, rest, False)
    return Layout(None, rows, False)


def _without_titles(rows: list[Row]) -> list[Row]:
    """The rows from the header on, or from the first payoffs if there is no header."""
    start = next((index for index, row in enumerate(rows) if not _is_title(row)), len(rows))
    # 'Exported,2024' or a row of group names is a title too, if a wider header follows it.
    for index, row in enumerate(rows[start : start + 30], start):
        if len(row.cells) > 2 and len(row.filled) > 1:
            above = rows[start:index]
            if not _has_payoff(row) and not any(is_payoff(other.cells[0]) for other in above):
                set_apart = above and row.line > above[-1].line + 1
                group_names = above and not row.cells[0] and not any(map(_has_payoff, above))
                start = index if set_apart or group_names else start
            break
    if start == len(rows):
        raise BadFile(
            "found no table. Separate payoffs with commas, semicolons, tabs or spaces.",
            rows[0].line,
        )
    return rows[start:]


def _is_title(row: Row) -> bool:
    """A lone piece of text, but not a row of payoffs typed with another separator."""
    if len(row.filled) > 1:
        return False
    words = re.split(r"[\s,;|]+", row.filled[0])
    return not (all(map(is_payoff, words)) or (len(words) > 2 and all(map(is_payoff, words[1:]))))


def _has_payoff(row: Row) -> bool:
    """Among mostly words, '1/2' is one more label."""
    found = list(filter(is_payoff, row.cells))
    words = sum(map(_is_text, row.cells[1:])) if found else 0
    return len(found) > words or not all(re.fullmatch(r"\d+/\d+", cell) for cell in found)


def _is_text(cell: str) -> bool:
    """Digits without a letter, like '1..5', are more likely a mistyped payoff than a label."""
    mistyped = any(map(str.isdigit, cell)) and not any(map(str.isalpha, cell.replace("#", "n")))
    return bool(cell) and not mistyped and not is_payoff(cell)


def _names_the_axes(header: Row) -> bool:
    """Whether the first cell is a corner like 'Alice\\Bob', unlike the labels beside it."""
    corner, *labels = header.cells
    return (
        bool(CORNER.fullmatch(corner))
        and not is_payoff(corner)
        and ("\\" in corner or not any(map(CORNER.fullmatch, labels)))
    )


def _count(cells: list[str]) -> bool:
    return counts_from(cells, 0) or counts_from(cells, 1)


def _rises(cells: list[str]) -> bool:
    if len(cells) < 2 or not all(re.fullmatch(r"-?\d+([./]\d+)?", cell) for cell in cells):
        return False
    values = [readings(cell)["."] for cell in cells]
    return values == sorted(set(values))


def _is_pandas_float_header(first: Row, rest: list[Row]) -> bool:
    """A program that writes the payoff 1 as 1.0 did not write 0,1,2 as payoffs."""
    if not counts_from(first.cells, 0) or len(rest) < 2:
        return False
    cells = [cell for row in rest for cell in row.cells]
    return all("." in cell for cell in cells) and any(cell.endswith(".0") for cell in cells)

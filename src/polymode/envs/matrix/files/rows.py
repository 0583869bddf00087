"""Splitting text into rows of cells, each with its line number."""

import csv
import io
import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from polymode.envs.matrix.files.checks import BadFile, too_many_cells
from polymode.envs.matrix.files.numbers import NO_VALUE
from polymode.envs.matrix.files.pairs import is_payoff
from polymode.envs.matrix.table import MAX_CELLS

# In order of preference: '1,5;2,5' splits at both, and means the semicolon.
SEPARATORS = ("\t", ";", "|", ",")
SPACES = " "
SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,; \t]*$', re.IGNORECASE)
RULE = re.compile(r"\s*\|?(\s*:?-+:?\s*[|+])+[\s:-]*$")
EMPHASIS = re.compile(r"(\*{1,3}|_{1,2}|`)([^*_`|]+)\1(?=\s*(?:\||$))")
PAIR = re.compile(r"[(\[][^()\[\]\"\n]{3,400}[)\]]")
SPACED_PAIRS = re.compile(r"(^|\s)[-−\d./]+,[-−\d./]+ +[-−\d./]+,[-−\d./]+\s*$")
INVISIBLE = re.compile(r"\x1b\[[0-9;]*m|[\x00\x1a\u200b\u200e\u200f\ufeff]")
SAMPLE_LINES, SAMPLE_WIDTH = 100, 1000


class Row(NamedTuple):
    """A row without its trailing empty cells."""

    line: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]


def find_separator(text: str) -> str:
    lines = itertools.islice(filter(str.strip, io.StringIO(text[:5_000_000])), SAMPLE_LINES)
    sample = [INVISIBLE.sub("", line[:SAMPLE_WIDTH]).rstrip("\n") for line in lines]
    if sample and (stated := SEPARATOR_LINE.match(sample[0])):
        return stated[1]
    sample = [line for line in sample if not line.startswith("# ")]
    best = max(SEPARATORS, key=lambda separator: _evidence(sample, separator))
    # Labels and titles hold spaces, so spaces separate only when nothing else does.
    found = _evidence(sample, best)
    if found < 2 and _evidence(sample, SPACES) > found:
        return SPACES
    return best if found else max(SEPARATORS, key="".join(sample).count)


def _evidence(sample: list[str], separator: str) -> int:
    """How many lines this separator splits into cells of which one is a number."""
    count = 0
    for line in sample:
        raw = next(
            csv.reader([_shielded(line, separator)], delimiter=separator, skipinitialspace=True), []
        )
        cells = _cells(raw, separator)
        other_separator = any(
            cell.endswith((",", ";")) and cell[:-1][-1:].isdigit() for cell in cells
        ) or (separator == "," and SPACED_PAIRS.search(line))
        # '1;2;3' could be a cell of three payoffs, but is more likely a row.
        own = (cell for cell in cells if ";" not in cell or cell[0] in "([")
        count += len(cells) > 1 and not other_separator and any(map(is_payoff, own))
    return count


def _shielded(line: str, separator: str) -> str:
    """The line with NUL for each separator inside a pair's brackets, which need no quotes."""
    if separator == "|":
        return EMPHASIS.sub(r"\2", line)
    if separator == "\t" or not ("(" in line or "[" in line):
        return line
    return PAIR.sub(
        lambda pair: pair[0].replace(separator, "\0") if is_payoff(pair[0]) else pair[0], line
    )


def _cells(raw: list[str], separator: str) -> list[str]:
    cells = [cell.strip().replace("\0", separator) for cell in raw]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def split_rows(text: str, separator: str) -> Iterator[Row]:
    """The rows that hold something, one at a time so that a huge table is refused early."""
    reader = csv.reader(_lines(text, separator), delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for raw in reader:
            cells = _cells(raw, separator)
            if reader.line_num > line and any(cell.count(separator) > 1 for cell in cells):
                raise BadFile("a quote opens here and does not close.", line)
            if cells:
                yield Row(line, cells)
            line = reader.line_num + 1
    except csv.Error:
        raise BadFile("a cell is too long, or a quote opens and does not close.", line) from None


def _lines(text: str, separator: str) -> Iterator[str]:
    """The file's lines, with those that are no part of the table left blank."""
    # Even double-spaced, the longest table has fewer lines.
    if text.count("\n") > 2 * MAX_CELLS + 1000:
        raise too_many_cells()
    ruled = False
    for number, match in enumerate(re.finditer(r".*\n|.+", INVISIBLE.sub("", text)), 1):
        line = match[0]
        if len(line) > MAX_CELLS and line.count(separator) > 2 * MAX_CELLS:
            raise too_many_cells(number)
        # Below the header's rule, '| - | - |' is a row whose payoffs are missing.
        rule = bool(RULE.match(line)) and (not ruled or "--" in line)
        ruled |= rule
        left_out = not line[0].isdigit() and (
            _is_comment(line, separator)
            or line.lstrip().startswith("```")
            or rule
            or SEPARATOR_LINE.match(line)
        )
        yield "" if left_out else _shielded(line, separator)


def _is_comment(line: str, separator: str) -> bool:
    """'# note' is a comment. '#1,0,1' is a labelled row, and '#N/A,0,1' a broken one."""
    line = line.strip()
    if not line.startswith("#"):
        return False
    first, split, _ = line.partition(separator)
    if separator == SPACES:
        return not NO_VALUE.fullmatch(first) or set(first) == {"#"}
    return not split or line.lstrip("#").startswith(" ")

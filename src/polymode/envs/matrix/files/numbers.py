"""Payoffs as people and spreadsheets spell them."""

import contextlib
import re
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from polymode.envs.matrix.files.checks import MAX_PAYOFF, BadFile, out_of_range, quoted

TYPOGRAPHY = str.maketrans("−–—‐‑－＋．，’\u00a0\u202f\u2009", "------+.,''''", "$€£¥₹")
PLAIN_CHARACTERS = re.compile(r"[0-9.eE+-]*")
NOT_FINITE = re.compile(r"[+-]?(nan|inf|infinity|∞)", re.IGNORECASE)
NO_VALUE = re.compile(r"n/a|null|#n/a|#[a-z/0]+[!?]|#{3,}", re.IGNORECASE)
DECIMAL_MARKS = {".": "a decimal point", ",": "a decimal comma"}


def _spelling(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{thousands}' ]\d{{3}})+)"
    return re.compile(rf"[+-]?(?:{whole}(?:[{decimal}]\d+|\.)?|[{decimal}]\d+)(?:[eE][+-]?\d+)?")


SPELLINGS = {".": _spelling(".", ","), ",": _spelling(",", ".")}


def readings(cell: str) -> dict[str, float]:
    """The cell's value under each decimal mark that fits it: '1,234' has two, 'up' has none."""
    text = cell.translate(TYPOGRAPHY).strip(" '")
    if NOT_FINITE.fullmatch(text):
        return dict.fromkeys(SPELLINGS, float(text.replace("∞", "inf")))
    if text.startswith("(") and text.endswith(")"):
        text = "-" + text[1:-1]
    elif text.endswith("-"):
        text = "-" + text[:-1]
    divisor = 100 if text.endswith("%") else 1
    text = text.removesuffix("%").rstrip(" '")
    return {
        mark: float(re.sub(rf"[^\deE+\-{mark}]", "", text).replace(mark, ".")) / divisor
        for mark, spelling in SPELLINGS.items()
        if spelling.fullmatch(text)
    }


def is_payoff(cell: str) -> bool:
    """Whether the cell is meant as a payoff. '#DIV/0!' is, and must not pass for a label."""
    return bool(readings(cell) or NO_VALUE.fullmatch(cell))


def parse_payoffs(
    cells: Sequence[str], locate: Callable[[int], tuple[int, str]], separator: str
) -> NDArray[np.float64]:
    """All of a file's payoffs, under one decimal mark. `locate` gives a cell's line and column."""

    def bad(cell: str, cause: str) -> BadFile:
        line, column = locate(cells.index(cell))
        subject = quoted(cell) if cell else "the payoff"
        return BadFile(f"{subject} in column {column} {cause}.", line)

    values = _plain_values(cells, separator)
    if values is None:
        values = _spelled_values(cells, bad, separator)
    unusable = ~(np.abs(values) <= MAX_PAYOFF)
    if unusable.any():
        first = int(unusable.argmax())
        raise bad(cells[first], out_of_range(values[first]))
    return values


def _plain_values(cells: Sequence[str], separator: str) -> NDArray[np.float64] | None:
    """The fast path, for files that programs write."""
    joined = "".join(cells)
    point_is_decimal = separator != ";" or "." not in joined
    if point_is_decimal and PLAIN_CHARACTERS.fullmatch(joined):
        with contextlib.suppress(ValueError):
            return np.fromiter(map(float, cells), np.float64, len(cells))
    return None


def _spelled_values(
    cells: Sequence[str], bad: Callable[[str, str], BadFile], separator: str
) -> NDArray[np.float64]:
    by_mark: dict[str, dict[str, float]] = {mark: {} for mark in DECIMAL_MARKS}
    proof: dict[str, str] = {}  # A cell that only this decimal mark can read.
    ambiguous = []
    for cell in dict.fromkeys(cells):
        found = readings(cell)
        if not found:
            raise bad(cell, "is not a number" if cell else "is missing")
        for mark, value in found.items():
            by_mark[mark][cell] = value
        if len(found) == 1:
            proof.setdefault(next(iter(found)), cell)
        elif found["."] < found[","] or found["."] > found[","]:
            ambiguous.append(cell)
        if len(proof) == 2:
            (old, earlier), (new, _) = proof.items()
            cause = f"needs {DECIMAL_MARKS[new]}, but {quoted(earlier)} needs {DECIMAL_MARKS[old]}"
            raise bad(cell, f"{cause}. Use one throughout")
    if not proof:
        # Semicolons come from locales in which 1.234 is a whole number.
        for cell in ambiguous:
            if separator == ";" or "," in cell.translate(TYPOGRAPHY):
                small, large = sorted((by_mark["."][cell], by_mark[","][cell]), key=abs)
                raise bad(cell, f"is ambiguous: write either {large:g} or {small:.4f}")
    values = by_mark[next(iter(proof), ".")]
    return np.array([values[cell] for cell in cells])

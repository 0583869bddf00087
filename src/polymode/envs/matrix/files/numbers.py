"""Payoffs as people and spreadsheets spell them."""

import contextlib
import math
import re
import unicodedata
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from polymode.envs.matrix.files.checks import MAX_PAYOFF, BadFile, out_of_range, quoted

# The error for the cell at an index, given its text and what is wrong with it.
Blame = Callable[[int, str, str], BadFile]

CURRENCIES = "$€£¥₹"
TYPOGRAPHY = str.maketrans("−–—‐‑－＋．，（）⁄’\u00a0\u202f\u2009", "------+.,()/''''", CURRENCIES)
VULGAR_FRACTION = re.compile(r"[¼-¾⅐-⅞]")
FRACTION = re.compile(r"([+-]?)(?:(\d+)?[ ']+)?(\d+) ?/ ?(\d+)")
TWO_AMOUNTS = re.compile(rf"[{CURRENCIES}][^{CURRENCIES}]*,.*[{CURRENCIES}]")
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
    if TWO_AMOUNTS.search(cell):
        return {}
    text = VULGAR_FRACTION.sub(lambda sign: " " + unicodedata.normalize("NFKC", sign[0]), cell)
    text = text.translate(TYPOGRAPHY).strip(" '")
    if NOT_FINITE.fullmatch(text):
        return dict.fromkeys(SPELLINGS, float(text.replace("∞", "inf")))
    if text.startswith("(") and text.endswith(")"):
        text = "-" + text[1:-1]
    elif text.endswith("-"):
        text = "-" + text[:-1]
    if fraction := FRACTION.fullmatch(text):
        whole, above, below = (float(digits or 0) for digits in fraction.groups()[1:])
        value = whole + above / below if below else math.nan
        return dict.fromkeys(SPELLINGS, -value if fraction[1] == "-" else value)
    divisor = 100 if text.endswith("%") else 1
    text = text.removesuffix("%").rstrip(" '")
    return {
        mark: float(re.sub(rf"[^\deE+\-{mark}]", "", text).replace(mark, ".")) / divisor
        for mark, spelling in SPELLINGS.items()
        if spelling.fullmatch(text)
    }


def not_a_number(cell: str) -> str:
    return "is not a number. Write one like 1.5 or 1/3" if cell else "is missing"


def plain_numbers(cells: Sequence[str], separator: str) -> NDArray[np.float64] | None:
    """The fast path, for sound files that programs write."""
    joined = "".join(cells)
    point_is_decimal = separator != ";" or "." not in joined
    if point_is_decimal and PLAIN_CHARACTERS.fullmatch(joined):
        with contextlib.suppress(ValueError):
            values = np.fromiter(map(float, cells), np.float64, len(cells))
            return values if np.abs(values).max() <= MAX_PAYOFF else None
    return None


def parse_numbers(cells: Sequence[str], blame: Blame, separator: str) -> NDArray[np.float64]:
    """All of a file's numbers, under one decimal mark."""
    if (plain := plain_numbers(cells, separator)) is not None:
        return plain

    def bad(cell: str, cause: str) -> BadFile:
        return blame(cells.index(cell), cell, cause)

    by_mark: dict[str, dict[str, float]] = {mark: {} for mark in DECIMAL_MARKS}
    proof: dict[str, str] = {}  # A cell that only this decimal mark can read.
    ambiguous = []
    for cell in dict.fromkeys(cells):
        found = readings(cell)
        if not found:
            raise bad(cell, not_a_number(cell))
        for mark, value in found.items():
            if not abs(value) <= MAX_PAYOFF:
                hint = ". A slash divides: write a pair as (4, 0)" * ("/" in cell)
                raise bad(cell, out_of_range(value) + hint)
            by_mark[mark][cell] = value
        if len(found) == 1:
            proof.setdefault(next(iter(found)), cell)
        elif found["."] != found[","]:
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

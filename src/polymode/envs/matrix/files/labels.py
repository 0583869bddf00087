"""Action labels: their spelling, their order, and the words that are not actions."""

import re
import unicodedata
from collections.abc import Sequence

from polymode.envs.matrix.files.numbers import TYPOGRAPHY

INTEGER = re.compile(r"[+-]?\d{1,15}(?:[.,]0+)?|[+-]?\d\.\d+e\+(?:0\d|1[0-4])")
TOTAL = re.compile(
    r"((grand|row|column) |sub)?(totals?|sums?|mean|average|avg)\W*"
    r"|totale|totaal|summe|gesamt|somme|suma|summa|итого|всего|合计|总计|合計|합계",
    re.IGNORECASE,
)


def tidy(label: str) -> str:
    """One spelling for labels that look the same, with nothing that a terminal would act on."""
    spaced = " ".join(unicodedata.normalize("NFC", label).split())
    return "".join(char for char in spaced if unicodedata.category(char) != "Cc")


def as_integer(label: str) -> int | None:
    """2, 2.0 and numpy.savetxt's 2.000e+00 all name action 2."""
    text = label.translate(TYPOGRAPHY)
    if not INTEGER.fullmatch(text) or len(text) != len(label):
        return None
    value = float(text.replace(",", "."))
    return int(value) if value.is_integer() else None


def number_actions(labels: Sequence[str]) -> tuple[tuple[str, ...], list[int]]:
    """An agent's actions in order, and each label's action number.

    Integers are ordered by value, text by first appearance.
    """
    integers = [value for label in labels if (value := as_integer(label)) is not None]
    if len(integers) == len(labels):
        names = list(map(str, integers))
        actions = tuple(map(str, sorted(set(integers))))
    else:
        names = list(map(tidy, labels))
        actions = tuple(dict.fromkeys(names))
    numbers = {name: number for number, name in enumerate(actions)}
    return actions, [numbers[name] for name in names]


def counts_from(labels: Sequence[str], start: int) -> bool:
    """Whether the cells read start, start + 1, ..., as numbered labels do."""
    return len(labels) > 1 and all(cell == str(n) for n, cell in enumerate(labels, start))

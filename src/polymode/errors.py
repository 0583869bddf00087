"""The errors that reach users as one message, without a traceback."""

import difflib
import operator
from collections.abc import Iterable
from typing import Any


class PolymodeError(Exception):
    """Base of every error that polymode raises on purpose."""


class UsageError(PolymodeError, ValueError):
    """A mistake in what the user gave us. The command line exits 2."""


class RunError(PolymodeError, RuntimeError):
    """A run that started and could not go on. The command line exits 1."""


def unknown(kind: str, name: str, known: Iterable[str]) -> UsageError:
    """The error for a name that is not in `known`, with the nearest one as a suggestion."""
    by_lower = {choice.lower(): choice for choice in known}
    nearest = difflib.get_close_matches(name.lower(), list(by_lower), n=1)
    every = f"Choose from: {', '.join(by_lower.values())}."
    hint = f"Did you mean {by_lower[nearest[0]]!r}?" if nearest else every
    return UsageError(f"Unknown {kind} {name!r}. {hint}")


def whole_number(name: str, value: Any, least: int, most: int = 2**31 - 1) -> int:
    """`value` as an integer in range. Forms such as 1e7 and "10_000" count."""
    try:
        number = float(value) if isinstance(value, str | float) else operator.index(value)
    except (TypeError, ValueError):
        number = None
    if number is None or isinstance(value, bool) or not least <= number <= most or number % 1:
        raise UsageError(f"{name} must be a whole number from {least} to {most:,}, not {value!r}.")
    return int(number)


def several(given: Any, single: Any) -> list[Any]:
    """One thing or many, as a list. Whoever uses them names any of the wrong type."""
    return list(given) if isinstance(given, Iterable) and not isinstance(given, single) else [given]

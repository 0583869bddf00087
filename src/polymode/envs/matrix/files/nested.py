"""Nested lists, in JSON or from Python: one level an agent."""

import json
import re
from typing import Any

import numpy as np

from polymode.envs.matrix.files.arrays import could_hold_pairs, read_array
from polymode.envs.matrix.files.checks import (
    MAX_AGENTS,
    MAX_PAYOFF,
    BadFile,
    check_shape,
    out_of_range,
    quoted,
)
from polymode.envs.matrix.files.pairs import Dialect, members, parse_payoffs
from polymode.envs.matrix.table import MAX_CELLS, PayoffTable
from polymode.text import parse

TOO_DEEP = re.compile(rf"(?:\[\s*){{{MAX_AGENTS + 1}}}")
TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|[\[\],]|[^\s\[\],]+')


def read_lists(lists: Any, team_reward: str | None) -> PayoffTable:
    try:
        text = json.dumps(
            lists, default=lambda item: item.tolist() if hasattr(item, "tolist") else float(item)
        )
    except (TypeError, ValueError, RecursionError):
        raise BadFile("the lists hold something other than lists and real numbers.") from None
    outer = inner = lists
    while inner and isinstance(inner[0], list | tuple):
        outer, inner = inner, inner[0]
    # Tuples in a list are written as pairs.
    return read_nested(text, team_reward, isinstance(inner, tuple) and isinstance(outer, list))


def read_nested(text: str, team_reward: str | None, pairs: bool = False) -> PayoffTable:
    lists = _parse(text)
    shape: tuple[int, ...] = ()
    first: Any = lists
    while isinstance(first, list):
        shape += (len(first),)
        first = first[0] if first else None
    check_shape(shape)
    if pairs and len(shape) > 2 and not could_hold_pairs(shape):
        raise BadFile(
            f"the tuples hold {shape[-1]} payoffs for {len(shape) - 1} players. "
            "Use lists for an agent's actions."
        )

    level: list[Any] = [lists]
    for depth, count in enumerate(shape):
        for position, item in enumerate(level):
            if not isinstance(item, list) or len(item) != count:
                found = f"has length {len(item)}" if isinstance(item, list) else "is not a list"
                cause = f"{found}, but the first list at its depth has length {count}"
                raise _at(text, position, shape[:depth], f"{cause}: the table is ragged")
        level = [child for item in level for child in item]
    # JSON has no other way to write a fraction, or to mark a pair, than in quotes.
    if any(isinstance(item, str) and ("/" in item or members(item)) for item in level):
        rewards = parse_payoffs(
            [item if isinstance(item, str) else json.dumps(item) for item in level],
            lambda position, shown, cause: _at(text, position, shape, f"{quoted(shown)} {cause}"),
            len(shape),
            Dialect(",", team_reward),
        )
        return PayoffTable.unlabelled(rewards.reshape(shape))
    for position, item in enumerate(level):
        if type(item) not in (int, float):
            raise _at(text, position, shape, f"is {_described(item)}, not a number")
        if not abs(item) <= MAX_PAYOFF:
            raise _at(text, position, shape, out_of_range(item))
    return read_array(np.array(level, float).reshape(shape), team_reward, pairs or None)


def _parse(text: str) -> list[Any]:
    if TOO_DEEP.search(text):
        raise BadFile(f"the lists are nested too deeply: the limit is {MAX_AGENTS} agents.")
    # n values take n - 1 commas, so the size is known before any list is built.
    if text.count(",") >= MAX_CELLS or text.count("[") + text.count("{") > 3 * MAX_CELLS:
        raise BadFile(f"the table is too large: nested lists hold at most {MAX_CELLS:,} numbers.")
    try:
        lists = parse(text, ".json")
    except json.JSONDecodeError as error:
        cause = f"not valid JSON at column {error.colno}: {error.msg}."
        raise BadFile(f"{cause} JSON has no comments or trailing commas.", error.lineno) from None
    except ValueError as error:
        raise BadFile(f"not a payoff table: {error}.") from None
    if not isinstance(lists, list):
        raise BadFile(f"expected nested lists like [[0, 1], [1, 0]], found {_described(lists)}.")
    return lists


def _described(item: Any) -> str:
    kinds: dict[type, str] = {list: "a list", dict: "an object", str: "text in quotes"}
    return kinds.get(type(item)) or json.dumps(item)[:40]


def _at(text: str, position: int, shape: tuple[int, ...], cause: str) -> BadFile:
    index = [int(action) for action in np.unravel_index(position, shape)]
    name = "".join(f"[{action}]" for action in index)
    return BadFile(f"entry {name} {cause}.", _line_of(text, index))


def _line_of(text: str, index: list[int]) -> int | None:
    """The line on which an entry starts, which the JSON parser does not keep."""
    here: list[int] = []
    for token in TOKEN.finditer(text):
        if here == index:
            return text.count("\n", 0, token.start()) + 1
        if token[0] == "[":
            here.append(0)
        elif token[0] == "]":
            here.pop()
        elif token[0] == ",":
            here[-1] += 1
    return None

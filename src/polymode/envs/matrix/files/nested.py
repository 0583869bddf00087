"""Nested JSON lists: one level an agent."""

import json
import re
from typing import Any

import numpy as np

from polymode.envs.matrix.files.checks import (
    MAX_AGENTS,
    MAX_PAYOFF,
    BadFile,
    check_shape,
    out_of_range,
    too_many_cells,
)
from polymode.envs.matrix.table import MAX_CELLS, PayoffTable

TOO_DEEP = re.compile(rf"(?:\[\s*){{{MAX_AGENTS + 1}}}")
TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|[\[\],]|[^\s\[\],]+')


def read_nested(text: str) -> PayoffTable:
    lists = _parse(text)
    shape = []
    first: Any = lists
    while isinstance(first, list):
        shape.append(len(first))
        first = first[0] if first else None
    check_shape(shape)

    level = [lists]
    for depth, count in enumerate(shape):
        for position, item in enumerate(level):
            if not isinstance(item, list) or len(item) != count:
                found = f"has length {len(item)}" if isinstance(item, list) else "is not a list"
                cause = f"{found}, but the first list at its depth has length {count}"
                raise _at(text, position, shape[:depth], f"{cause}: the table is ragged")
        level = [child for item in level for child in item]
    for position, item in enumerate(level):
        if not isinstance(item, float):
            raise _at(text, position, shape, f"is {_described(item)}, not a number")
        if not abs(item) <= MAX_PAYOFF:
            raise _at(text, position, shape, out_of_range(item))
    return PayoffTable.unlabelled(np.reshape(level, shape))


def _parse(text: str) -> list[Any]:
    too_deep = f"the lists are nested too deeply: the limit is {MAX_AGENTS} agents."
    if TOO_DEEP.search(text):
        raise BadFile(too_deep)
    # n values take n - 1 commas, so the size is known before any list is built.
    if text.count(",") >= MAX_CELLS or text.count("[") + text.count("{") > 3 * MAX_CELLS:
        raise too_many_cells()
    try:
        lists = json.loads(text, parse_int=float)
    except RecursionError:
        raise BadFile(too_deep) from None
    except json.JSONDecodeError as error:
        cause = f"not valid JSON at column {error.colno}: {error.msg}."
        raise BadFile(f"{cause} JSON has no comments or trailing commas.", error.lineno) from None
    if not isinstance(lists, list):
        raise BadFile(f"expected nested lists like [[0, 1], [1, 0]], found {_described(lists)}.")
    return lists


def _described(item: Any) -> str:
    kinds = {list: "a list", dict: "an object", str: "text in quotes", float: "one number"}
    return kinds.get(type(item)) or json.dumps(item)


def _at(text: str, position: int, shape: list[int], cause: str) -> BadFile:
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

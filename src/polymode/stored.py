"""The names under which a pytree's fields are saved, apart from what the code calls them."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import jax
from jax.tree_util import GetAttrKey, keystr

Node = TypeVar("Node", bound=type)


def stored_as(**names: str) -> Callable[[Node], Node]:
    """Pin a class's fields, as `attribute="stored name"`. Others are stored as they are called.

    An attribute can then be renamed or moved, and saved runs still open.
    """

    def pin(kind: Node) -> Node:
        fields = getattr(kind, "_fields", None) or getattr(kind, "__dataclass_fields__", ())
        if missing := [attribute for attribute in names if attribute not in fields]:
            raise TypeError(f"{kind.__name__} has no field {missing[0]!r} to store.")
        kind._stored_names = stored_names(kind) | names  # type: ignore[attr-defined]
        return kind

    return pin


def stored_names(kind: type) -> dict[str, str]:
    return getattr(kind, "_stored_names", {})


def by_name(tree: Any) -> dict[str, Any]:
    """Every leaf under its stored name, in the order of `jax.tree.leaves`."""
    return {".".join(path): leaf for path, leaf in _walk(tree, ())}


def _walk(node: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    names = stored_names(type(node))
    for keys, child in jax.tree.leaves_with_path(node, is_leaf=lambda x: x is not node):
        if not keys:
            yield path, child
        elif isinstance(key := keys[0], GetAttrKey):
            yield from _walk(child, (*path, names.get(key.name, key.name)))
        else:
            yield from _walk(child, (*path, keystr(keys, simple=True)))

"""The text that users write: bytes as text, and text as a table of keys."""

import json
import logging
from collections.abc import Callable, Iterable
from typing import Any

import tomlkit
import yaml

# `decode` raises where the library would also log.
logging.getLogger("bs4.dammit").addHandler(logging.NullHandler())


def decode(data: bytes) -> str:
    """Text without a byte-order mark, its lines ending in \\n. Raises `ValueError` if it is none.

    Valid UTF-8 is always exact. A code page is inferred.
    """
    from bs4 import UnicodeDammit  # Slow to import, and most commands read no file.

    found = UnicodeDammit(data, user_encodings=["utf-8"])
    text = found.unicode_markup or ""
    if text and found.contains_replacement_characters:
        raise ValueError("this is not text in a known encoding. Save it as UTF-8")
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def parse(text: str, suffix: str) -> Any:
    """What a file with one of `SUFFIXES` holds. Raises `ValueError`, also for a repeated key."""
    if suffix.lower() not in _PARSERS:
        raise ValueError(f"the name must end in one of {', '.join(SUFFIXES)}")
    try:
        return _PARSERS[suffix.lower()](text)
    except (yaml.YAMLError, tomlkit.exceptions.TOMLKitError) as error:
        raise ValueError(str(error)) from None
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def _table(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """Left to themselves, `json` and `yaml` keep the last of two equal keys in silence."""
    table = {}
    for key, value in pairs:
        if key in table:
            raise ValueError(f"{key!r} is given twice")
        table[key] = value
    return table


class _Loader(yaml.SafeLoader):
    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        # Checked before `<<` merges in the keys that a table may override.
        node = super().compose_mapping_node(anchor)
        _table((key.value, None) for key, _ in node.value if isinstance(key, yaml.ScalarNode))
        return node


_PARSERS: dict[str, Callable[[str], Any]] = {
    ".toml": lambda text: tomlkit.parse(text).unwrap(),
    ".json": lambda text: json.loads(text, object_pairs_hook=_table),
    ".yaml": lambda text: yaml.load(text, _Loader),
    ".yml": lambda text: yaml.load(text, _Loader),
}
SUFFIXES = tuple(_PARSERS)

"""Options as users give them: in a file, after `--set`, or as keywords."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec

from polymode import text
from polymode.envs.options import ENV_OPTIONS, EnvOptions
from polymode.errors import UsageError, unknown
from polymode.files import as_path
from polymode.runs.settings import convert, literal
from polymode.user_code import Code, looks_like_code

_GROUPS = "settings", "env_options"
_ARGUMENT = "env."


def read_options(source: str | PathLike[str] | Mapping[str, Any] | None) -> dict[str, Any]:
    """A flat table of settings, with `steps` and `seed` if given. A run's config.json works too."""
    if source is None or isinstance(source, Mapping):
        return dict(source or {})
    path = as_path("config", source)
    if path.suffix.lower() not in text.SUFFIXES:
        raise UsageError(f"{path}: a config file ends in {', '.join(text.SUFFIXES)}.")
    try:
        table = text.parse(text.decode(path.read_bytes()), path.suffix.lower())
    except OSError as error:
        raise UsageError(f"Cannot read the config file {path}: {error.strerror}.") from None
    except ValueError as error:
        raise UsageError(f"Cannot read the config file {path}: {error}") from None
    if not isinstance(table, dict) or not table:
        raise UsageError(f"{path} holds no settings. It should pair names with values.")
    if from_a_run := "format" in table and "settings" in table:
        table = {key: table[key] for key in ("steps", "seed", *_GROUPS) if key in table}
    for group in _GROUPS:
        if isinstance(table.get(group), dict):
            inner = table.pop(group)
            _refuse_repeats(path, [*table, *inner])
            table |= inner
    _refuse_repeats(path, table)
    # What a run names is imported only with consent.
    return {k: Code(v) if from_a_run and looks_like_code(v) else v for k, v in table.items()}


def _refuse_repeats(path: Path, keys: Iterable[str]) -> None:
    """Such as `eval-greedy` beside `eval_greedy`."""
    counts = Counter(name for key in keys for name in plain_keys({key: None}))
    if twice := [name for name, count in counts.items() if count > 1]:
        raise UsageError(f"Cannot read the config file {path}: {twice[0]!r} is given twice.")


def plain_keys(options: Mapping[str, Any]) -> dict[str, Any]:
    """Keys in one spelling, with each constructor argument as `env.NAME`, its case kept."""
    plain: dict[str, Any] = {}
    for key, value in options.items():
        key = str(key).strip()
        name = key.lower().replace("-", "_")
        if name in ("env", "env_args") and isinstance(value, Mapping):
            plain |= {f"{_ARGUMENT}{argument}": item for argument, item in value.items()}
        elif name.startswith(_ARGUMENT):
            plain[_ARGUMENT + key[len(_ARGUMENT) :]] = value
        else:
            plain[name] = value
    return plain


def read_pairs(pairs: list[str]) -> dict[str, Any]:
    """The options of `--set`. A constructor argument is read as JSON or Python if it can be."""
    for pair in pairs:
        if "=" not in pair:
            raise UsageError(f"--set takes KEY=VALUE, not {pair!r}.")
    texts = plain_keys(dict(pair.split("=", 1) for pair in pairs))
    return {key: literal(v) if key.startswith(_ARGUMENT) else v for key, v in texts.items()}


def split_options(options: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The environment's options, checked, and all the others."""
    kinds = {field.name: field.type for field in msgspec.structs.fields(EnvOptions)}
    own: dict[str, Any] = {}
    others = {}
    for key, value in plain_keys(options).items():
        if key.startswith(_ARGUMENT):
            own.setdefault("env_args", {})[key.removeprefix(_ARGUMENT)] = value
        elif key in kinds:
            own[key] = convert(key, value, kinds[key])
        else:
            others[key] = value
    try:
        json.dumps(own)
    except (TypeError, ValueError) as error:
        raise UsageError(
            f"A run keeps constructor arguments as JSON ({error}). Put others inside a factory."
        ) from None
    return own, others


def merge_options(saved: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """An environment's saved options with some replaced."""
    own, others = split_options(plain_keys(saved) | plain_keys(given))
    if others:
        raise unknown("environment option", next(iter(others)), sorted(ENV_OPTIONS))
    return own

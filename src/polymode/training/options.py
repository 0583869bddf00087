"""Settings from presets, a user's file and single overrides, checked by name and range."""

import ast
import json
import tomllib
from collections.abc import Callable, Mapping
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import yaml
from charset_normalizer import from_bytes

from polymode.envs.options import ENV_OPTIONS, EnvOptions
from polymode.errors import UsageError, unknown
from polymode.methods.registry import METHODS, MethodEntry
from polymode.methods.settings import Settings

_PARSERS: dict[str, Callable[[str], Any]] = {
    ".toml": tomllib.loads,
    ".json": json.loads,
    ".yaml": yaml.safe_load,
    ".yml": yaml.safe_load,
}
_GROUPS = "settings", "env_options"
_ARGUMENT = "env."
_SWITCH_WORDS = {"yes": True, "on": True, "no": False, "off": False}


def read_options(source: str | PathLike[str] | Mapping[str, Any] | None) -> dict[str, Any]:
    """A flat table of settings, with `steps` and `seed` if given. A run's config.json works too."""
    if source is None or isinstance(source, Mapping):
        return dict(source or {})
    path = Path(source).expanduser()
    if path.suffix.lower() not in _PARSERS:
        raise UsageError(f"{path}: a config file ends in {', '.join(_PARSERS)}.")
    try:
        text = str(from_bytes(path.read_bytes()).best() or "").replace("\r\n", "\n")
        table = _PARSERS[path.suffix.lower()](text)
    except OSError as error:
        raise UsageError(f"Cannot read the config file {path}: {error.strerror}.") from None
    except (ValueError, yaml.YAMLError, RecursionError) as error:
        raise UsageError(f"Cannot read the config file {path}: {error}") from None
    if not isinstance(table, dict) or not table:
        raise UsageError(f"{path} holds no settings. It should pair names with values.")
    if "format" in table and "settings" in table:
        table = {key: table[key] for key in ("steps", "seed", *_GROUPS) if key in table}
    for group in _GROUPS:
        if isinstance(table.get(group), dict):
            table |= table.pop(group)
    return table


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
    return {key: _literal(v) if key.startswith(_ARGUMENT) else v for key, v in texts.items()}


def _literal(text: str) -> Any:
    for parse in json.loads, ast.literal_eval:
        with suppress(ValueError, SyntaxError, TypeError, RecursionError):
            return parse(text)
    return text


def split_options(options: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The environment's options, checked, and all the others."""
    kinds = {field.name: field.type for field in msgspec.structs.fields(EnvOptions)}
    own: dict[str, Any] = {}
    others = {}
    for key, value in plain_keys(options).items():
        if key.startswith(_ARGUMENT):
            own.setdefault("env_args", {})[key.removeprefix(_ARGUMENT)] = value
        elif key in kinds:
            own[key] = _convert(key, value, kinds[key])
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


def make_settings(method: MethodEntry, values: Mapping[str, Any]) -> Settings:
    fields = {field.name: field for field in msgspec.structs.fields(method.settings)}
    checked = {}
    for key, value in values.items():
        if key not in fields:
            raise _no_such_setting(key, method)
        checked[key] = _convert(key, value, fields[key].type)
    try:
        return method.settings(**checked)
    except UsageError as error:
        raise UsageError(f"These settings do not go together: {error}.") from None


def _convert(key: str, value: Any, kind: Any) -> Any:
    plain = value.item() if isinstance(value, np.generic) else value
    if isinstance(plain, str):
        plain = plain.strip().lower()
        plain = _SWITCH_WORDS.get(plain, plain)
    about = msgspec.inspect.type_info(kind)
    about = about.type if isinstance(about, msgspec.inspect.Metadata) else about
    if isinstance(plain, str) and isinstance(
        about, msgspec.inspect.IntType | msgspec.inspect.FloatType
    ):
        # Python's spelling of numbers is wider than JSON's: .5, +1, 10_000.
        try:
            plain = float(plain)
        except ValueError:
            raise UsageError(f"Setting {key} must be a number, not {value!r}.") from None
    try:
        return msgspec.convert(plain, kind, strict=False)
    except msgspec.ValidationError as error:
        cause = str(error).replace("`", "")
        if isinstance(about, msgspec.inspect.LiteralType):
            cause = f"Choose from: {', '.join(map(str, about.values))}"
        elif isinstance(about, msgspec.inspect.BoolType):
            cause = "Choose true or false"
        raise UsageError(f"Setting {key} cannot be {value!r}. {cause}.") from None


def _no_such_setting(key: str, method: MethodEntry) -> UsageError:
    owners = [name for name, entry in METHODS.items() if key in entry.settings.__struct_fields__]
    if owners:
        return UsageError(f"{method.name} has no setting {key!r}; it is for {', '.join(owners)}.")
    return unknown(
        "setting", key, [*method.settings.__struct_fields__, "steps", "seed", *ENV_OPTIONS]
    )

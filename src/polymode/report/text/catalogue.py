"""The names and settings that a user can choose from."""

import json
from collections.abc import Sequence

import msgspec

from polymode.envs.options import EnvOptions
from polymode.envs.registry import FAMILIES
from polymode.methods.fields import field_types, marks
from polymode.methods.registry import METHODS
from polymode.methods.settings import Part
from polymode.runs.config import RunConfig
from polymode.runs.pretrained import pretrained_folders
from polymode.training.preparing import open_for_training


def _columns(rows: Sequence[tuple[str, str]]) -> str:
    width = max(len(name) for name, _ in rows)
    return "\n".join(f"  {name:<{width}}  {text}" for name, text in rows)


def describe_names() -> str:
    environments = _columns([(family.usage, family.summary) for family in FAMILIES.values()])
    methods = _columns(
        [(method.name, method.summary) for method in METHODS.values()]
        + [("FILE.py:CLASS", "your own method or mixer")]
    )
    footer = "`polymode list ENV METHOD` shows their settings."
    runs = "Trained policies", *pretrained_folders()
    parts = f"Environments\n{environments}", f"Methods\n{methods}", "\n  ".join(runs), footer
    return "\n\n".join(parts)


def describe_settings(env: str, method: str) -> str:
    config = RunConfig.resolve(*open_for_training(env, {}), method, {})
    rows = [(f"steps={config.steps}", "environment steps")]
    values = msgspec.structs.asdict(config.settings) | config.environment.options
    kinds = field_types(type(config.settings))
    for field in (*msgspec.structs.fields(config.settings), *msgspec.structs.fields(EnvOptions)):
        if field.name not in values:
            continue
        kind = kinds.get(field.name, field.type)
        schema = msgspec.json.schema(kind)
        names = schema.get("enum") or [n for part in marks(kind, Part) for n in sorted(part.names)]
        choices = f" ({', '.join(map(str, names))})" if names else ""
        value = json.dumps(values[field.name], separators=(",", ":")).strip('"')
        rows.append((f"{field.name}={value}", schema.get("description", "") + choices))
    return f"Defaults for {config.method} on {config.environment.name}\n{_columns(rows)}"

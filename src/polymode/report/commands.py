"""The shell commands that repeat runs."""

import shlex
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

import msgspec

from polymode.analysis.records import Variant, choices, is_hosted, setting_text
from polymode.envs.registry import CUSTOM
from polymode.methods.registry import find_method
from polymode.training.options import plain_keys
from polymode.training.presets import defaults_for


def compare_command(
    env: str,
    methods: Sequence[str],
    seeds: int,
    options: Mapping[str, Any],
    grid: Mapping[str, list[Any]],
) -> str:
    words = ["polymode", "compare", env, *methods, "--seeds", str(seeds)]
    for key in "seed", "steps":
        words += [f"--{key}", str(options[key])] if key in options else []
    fixed = [setting_text(k, v) for k, v in options.items() if k not in ("seed", "steps")]
    swept = [setting_text(key, *values) for key, values in grid.items()]
    words += ["--set", *fixed] * bool(fixed) + ["--sweep", *swept] * bool(swept)
    return shlex.join([*words, "--out", "again"])


def train_commands(variant: Variant) -> list[str]:
    """One command for each stretch of seeds. None for an environment that has no name."""
    config = variant.config
    if config.environment.family == CUSTOM:
        return []
    entry = find_method(config.method)
    usual = {field.name: field.default for field in msgspec.structs.fields(entry.settings)}
    options = plain_keys(config.environment.options)
    usual |= defaults_for(config.environment.family, config.spec, is_hosted(config), entry)
    changed = [
        setting_text(key, value)
        for key, value in (choices(config) | options).items()
        if key != "steps" and (key in options or value != usual[key])
    ]
    commands = []
    for _, stretch in groupby(enumerate(variant.runs), lambda item: item[1].seed - item[0]):
        seeds = [run.seed for _, run in stretch]
        words = ["polymode", "train", config.environment.name, config.method]
        words += ["--steps", str(config.steps), "--seed", str(seeds[0])]
        words += ["--seeds", str(len(seeds))] * (len(seeds) > 1)
        words += ["--init", config.init.run] if config.init else []
        commands.append(shlex.join(words + ["--set", *changed] * bool(changed)))
    return commands

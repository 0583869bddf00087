"""The shell commands that repeat runs."""

import shlex
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

import msgspec

from polymode.analysis.records import Variant, choices, is_hosted, setting_text
from polymode.envs.family import CUSTOM
from polymode.envs.registry import presets_of
from polymode.runs.config import RunConfig
from polymode.runs.defaults import default_encoder, defaults_for
from polymode.runs.options import plain_keys
from polymode.training.partners import RESPONSE_DEFAULTS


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
    """One command for each stretch of seeds. None where an environment or a class has no name."""
    config = variant.config
    if config.environment.family == CUSTOM or not all(code.importable for code in config.code):
        return []
    options, usual = plain_keys(config.environment.options), _usual(config)
    changed = [
        setting_text(key, value)
        for key, value in (choices(config) | options).items()
        if key not in ("steps", "method") and (key not in usual or value != usual[key])
    ]
    commands, budgets = [], [*(own.steps for own in config.earlier_budgets), config.steps]
    stretches = groupby(enumerate(variant.runs), lambda x: (x[1].seed - x[0], x[1].init))
    for (_, origin), stretch in stretches:
        init = origin
        seeds = [run.seed for _, run in stretch]
        words = ["polymode", "train", config.environment.name, config.method_code or config.method]
        if init and init.mode is not None:
            words, init = ["polymode", "distill", init.run, "--strategy", str(init.mode)], None
        words += ["--steps", str(budgets[0]), "--seed", str(seeds[0])]
        words += ["--seeds", str(len(seeds))] * (len(seeds) > 1)
        words += ["--init", init.run] if init else []
        words += ["--partners", *config.partners] * bool(config.partners)
        out = f"again-{seeds[0]}"
        words += ["--out", out] * bool(config.earlier_budgets)
        commands.append(shlex.join(words + ["--set", *changed] * bool(changed)))
        for earlier, steps in zip(config.earlier_budgets, budgets[1:], strict=True):
            if earlier.until < earlier.steps:
                commands[-1] += f"  # stopped at step {earlier.until:,}"
            commands.append(f"polymode resume {out} --steps {steps}")
    return commands


def _usual(config: RunConfig) -> dict[str, Any]:
    """The settings that go without saying. Those that the user's code chose are spelt out."""
    if config.method_code:
        return {}
    presets = presets_of(config.environment.family, config.spec, is_hosted(config))
    usual = {field.name: field.default for field in msgspec.structs.fields(config.entry.settings)}
    if config.features_version is None:
        usual["encoder"] = default_encoder(config.spec, None)
    usual |= defaults_for(presets, config.entry)
    usual |= RESPONSE_DEFAULTS if config.partners else {}
    return {key: value for key, value in usual.items() if key not in config.preset_keys}

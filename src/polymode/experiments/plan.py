"""From methods, seeds and a grid of settings to the runs of a comparison."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

from polymode.analysis.records import choices, setting_text
from polymode.envs.base import Environment
from polymode.envs.registry import open_environment
from polymode.errors import UsageError, whole_number
from polymode.methods.registry import MethodEntry, find_method
from polymode.randomness import MAX_SEED
from polymode.report.figure_files import file_stem
from polymode.training.config import RunConfig
from polymode.training.folder import CONFIG, RunFolder
from polymode.training.options import plain_keys
from polymode.training.program import Program

MAX_RUNS = 10_000


def plan_runs(
    env: str | Environment,
    methods: Sequence[str],
    seeds: int,
    options: Mapping[str, Any],
    grid: Mapping[str, list[Any]],
) -> dict[Path, RunConfig]:
    """Each run's config, by its folder inside the comparison's. Nothing is written."""
    entries = list({entry.name: entry for entry in map(find_method, methods)}.values())
    if not entries:
        raise UsageError("Name at least one method.")
    definition, rules = open_environment(env)
    variants: dict[str, RunConfig] = {}
    for entry in entries:
        own_grid = _share_of(entry, entries, grid)
        for values in product(*own_grid.values()):
            chosen = _share_of(entry, entries, options) | dict(zip(own_grid, values, strict=True))
            config = RunConfig.resolve(definition, rules, entry.name, chosen)
            variants[_folder_name(config, {key: chosen[key] for key in own_grid})] = config
            if len(variants) * seeds > MAX_RUNS:
                raise UsageError(f"That is over {MAX_RUNS:,} runs. Sweep fewer values.")
    for config in variants.values():
        Program(rules, config.method, config.settings)  # Refuses a method that does not fit.

    # The largest default, so that no method gets less than it would alone.
    steps = max(config.steps for config in variants.values())
    first = next(iter(variants.values())).seed
    whole_number("seeds", seeds, 1, MAX_SEED + 1 - first)
    return {
        Path(name, f"seed-{seed}"): replace(config, seed=seed, steps=steps)
        for name, config in variants.items()
        for seed in range(first, first + seeds)
    }


def write_plan(root: Path, plan: Mapping[Path, RunConfig], overwrite: bool) -> None:
    """Give every run its folder, and keep those that an earlier call began."""
    new = []
    for path, config in plan.items():
        folder = RunFolder(root / path)
        if not overwrite and folder.has(CONFIG):
            _check_same(folder, config)
        else:
            new.append((folder, config))
            if not overwrite:
                folder.check_unused()
    for folder, config in new:
        with folder.locked():
            folder.create(config, overwrite)


def checked_grid(sweep: Mapping[str, Iterable[Any]]) -> dict[str, list[Any]]:
    grid = {}
    for key, values in plain_keys(sweep).items():
        if key in ("steps", "seed"):
            raise UsageError(f"Cannot sweep {key}: all variants get the same steps and seeds.")
        is_list = isinstance(values, Iterable) and not isinstance(values, str | Mapping)
        grid[key] = list(values) if is_list else []
        if not grid[key]:
            raise UsageError(f"The sweep of {key} needs a list of values, not {values!r}.")
    return grid


def _share_of(
    entry: MethodEntry, entries: list[MethodEntry], options: Mapping[str, Any]
) -> dict[str, Any]:
    """The options without those that only other methods of this comparison have."""
    theirs = {key for other in entries for key in other.settings.__struct_fields__}
    theirs -= set(entry.settings.__struct_fields__)
    return {key: value for key, value in options.items() if key not in theirs}


def _folder_name(config: RunConfig, swept: Mapping[str, Any]) -> str:
    # From the checked values, so that 1e-3 and 0.001 are one variant.
    values = choices(config)
    parts = [setting_text(key, values.get(key, swept[key])) for key in sorted(swept)]
    return file_stem(" ".join([config.method, *parts]))


def _check_same(folder: RunFolder, wanted: RunConfig) -> None:
    def described(config: RunConfig) -> dict[str, Any]:
        head = {"env": config.environment.name, "method": config.method, "seed": config.seed}
        return head | choices(config)

    found = folder.read_config()
    old, new = described(found), described(wanted)
    if differing := [key for key in old if old[key] != new.get(key)]:
        key = differing[0]
        difference = f"{setting_text(key, old[key])}, not {setting_text(key, new.get(key))}"
    elif replace(found, settings=wanted.settings) != wanted:
        difference = f"another definition of {found.environment.name}"
    else:
        return
    raise UsageError(
        f"{folder.path} holds a run with {difference}. Ask for the same to go on with it. "
        "To start afresh, choose another --out or pass --overwrite."
    )

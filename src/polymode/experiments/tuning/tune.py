"""Searching a method's settings, and scoring the best again on fresh seeds."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from polymode.analysis.ranking import Comparison, rank_runs
from polymode.envs.family import Definition, Rules
from polymode.envs.registry import Env
from polymode.errors import RunError, UsageError, whole_number
from polymode.experiments.dispatch import Dispatcher, checked_resources, repeatable
from polymode.experiments.plan import write_plan
from polymode.experiments.tuning.default_space import default_space
from polymode.experiments.tuning.result import (
    BEST_FILE,
    DEFAULTS,
    TUNED,
    Tuning,
    best_file,
    verdict_on,
)
from polymode.experiments.tuning.space import Choices, Configure, GivenSpace, Space, checked_space
from polymode.experiments.tuning.trials import LEDGER, Trial
from polymode.extras import require
from polymode.methods.registry import MethodLike, find_method
from polymode.play.preprocessing import Preprocessor
from polymode.play.run import Location
from polymode.randomness import MAX_SEED
from polymode.runs.config import RunConfig
from polymode.runs.folder import CONFIG, RESULT, RunFolder
from polymode.runs.options import plain_keys, read_options, split_options
from polymode.training.launch import MAX_SEEDS
from polymode.training.preparing import open_checked
from polymode.training.workers.jobs import Job
from polymode.training.workers.progress import Tracker
from polymode.user_code import Code

MAX_TRIALS = 1000
FRESH = "fresh"


def tune(
    env: Env,
    method: MethodLike,
    *,
    out: Location,
    trials: int = 30,
    steps: int | None = None,
    seed: int | None = None,
    seeds: int = 5,
    space: GivenSpace | None = None,
    config: Location | Mapping[str, Any] | None = None,
    jobs: int | None = None,
    ray: str | None = None,
    cpus: int = 1,
    gpus: float = 0,
    overwrite: bool = False,
    quiet: bool = False,
    **settings: Any,
) -> Tuning:
    """Search `method`'s settings on `env`, and write the best to `out`/best.toml.

    Each trial trains with `seed`. The best and the defaults are then trained on the next `seeds`.
    `space` pairs settings with ranges, such as "1e-4..1e-2:log", or with lists of choices.
    Other settings are fixed as for `train`. Called again, it goes on where it stopped.
    """
    require("optuna", "Tuning", "tune")
    from polymode.experiments.tuning.search import Search

    given = {name: value for name, value in (("steps", steps), ("seed", seed)) if value is not None}
    options = plain_keys(read_options(config)) | plain_keys(settings) | given
    count, root = whole_number("trials", trials, 1, MAX_TRIALS), RunFolder(out)
    resources, configure = (
        checked_resources(jobs, ray, cpus, gpus),
        _configurer(env, method, options),
    )
    defaults = configure({})
    seeds = whole_number("seeds", seeds, 1, min(MAX_SEEDS, MAX_SEED - defaults.seed))
    searched = (
        default_space(defaults, options) if space is None else checked_space(space, configure)
    )
    dispatcher = Dispatcher(
        resources, env, [defaults, *_with_classes(searched, configure)], options
    )
    if (cores := defaults.environment.options.get("workers")) and dispatcher.in_workers:
        # Alone, a hosted run takes every core. Here the runs in progress share them.
        dispatcher.overrides.setdefault("workers", max(cores // resources.workers, 1))

    if root.has(CONFIG) or root.seed_folders():
        raise UsageError(f"{root.path} already holds a run. Choose another --out.")
    with root.locked():
        _make_room(root, overwrite)
        search = Search(root, searched, configure, count, dispatcher.overrides, quiet)
        search.say(
            f"{search.total:,} trials of up to {defaults.steps:,} steps -> {root.path}"
            + f" ({search.done:,} ended earlier)" * bool(search.done)
            + "".join(f"\n  {key}={dimension}" for key, dimension in searched.items())
        )
        with repeatable(search, "trials", overwrite):
            dispatcher.run([], search, search.next_job)

        best = _best(search.trials)
        winner, keys = search.config_of(best), [*searched, *options]
        root.write(BEST_FILE, best_file(winner, keys, "Not yet scored on fresh seeds."))
        rivals = {best.name: (TUNED, winner)} | {search.trials[0].name: (DEFAULTS, defaults)}
        comparison = _score_again(root, rivals, seeds, dispatcher, overwrite, quiet)
        verdict = verdict_on(best, comparison)
        root.write(BEST_FILE, best_file(winner, keys, verdict))
    return Tuning(root.path / BEST_FILE, search.trials, best, comparison, verdict)


def _configurer(env: Env, method: MethodLike, options: Mapping[str, Any]) -> Configure:
    entry, opened = find_method(method), dict[str, tuple[Definition, Rules]]()

    def configure(values: Mapping[str, Any]) -> RunConfig:
        env_options, settings = split_options({**options, **values})
        if (key := repr(env_options)) not in opened:
            opened[key] = open_checked(env, env_options)
        config = RunConfig.resolve(*opened[key], entry, settings)
        # Refuses a network that does not fit the environment.
        config.new_method(Preprocessor.of(config).task)
        return config

    return configure


def _with_classes(space: Space, configure: Configure) -> list[RunConfig]:
    """A config for each class of the user's that is among the choices."""
    lists = {key: own.values for key, own in space.items() if isinstance(own, Choices)}
    return [configure({k: v}) for k, values in lists.items() for v in values if isinstance(v, Code)]


def _make_room(root: RunFolder, overwrite: bool) -> None:
    if overwrite:
        for name in BEST_FILE, LEDGER:
            (root.path / name).unlink(missing_ok=True)
        for path in *root.path.glob("trials/trial-*/"), *root.path.glob(f"{FRESH}/trial-*/seed-*/"):
            with (folder := RunFolder(path)).locked():
                folder.clear()
    elif root.has(BEST_FILE) and not root.has(LEDGER):
        raise UsageError(
            f"{root.path} already holds a file named {BEST_FILE}. "
            "Choose another --out or pass --overwrite."
        )


def _best(trials: list[Trial]) -> Trial:
    """Of equals the earliest, so the defaults keep a tie."""
    if finished := [trial for trial in trials if trial.state == "finished"]:
        return max(finished, key=lambda trial: trial.standing)
    raise RunError(f"No trial finished. With the defaults: {trials[0].cause}")


def _score_again(
    root: RunFolder,
    rivals: Mapping[str, tuple[str, RunConfig]],
    seeds: int,
    dispatcher: Dispatcher,
    overwrite: bool,
    quiet: bool,
) -> Comparison:
    """`rivals` has a label and a config for each trial's name."""
    plan = {
        Path(FRESH, name, f"seed-{seed}"): replace(config, seed=seed)
        for name, (_, config) in rivals.items()
        for seed in range(config.seed + 1, config.seed + 1 + seeds)
    }
    write_plan(root.path, plan, overwrite=False)
    paths = [root.path / path for path in plan]
    todo = [
        Job(str(p), p.parent.name, dispatcher.overrides) for p in paths if not (p / RESULT).exists()
    ]
    tracker = Tracker(len(paths), len(paths) - len(todo), next(iter(plan.values())).steps, quiet)
    tracker.say(f"Training {' and '.join(rivals)} again, with fresh seeds")
    with repeatable(tracker, "runs on fresh seeds", overwrite):
        dispatcher.run(todo, tracker)
    return rank_runs(paths, {path: rivals[path.parent.name][0] for path in paths})

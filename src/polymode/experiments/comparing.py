"""Training methods × settings × seeds, and reporting on them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from polymode.analysis.ranking import Comparison, rank_runs
from polymode.envs.registry import Env
from polymode.errors import UsageError, several, whole_number
from polymode.experiments.dispatch import Dispatcher, checked_resources, repeatable
from polymode.experiments.plan import checked_grid, plan_runs, write_plan
from polymode.methods.registry import MethodLike, find_method
from polymode.play.run import Location
from polymode.report.page import write_page
from polymode.report.text.commands import compare_command
from polymode.runs.folder import CONFIG, RESULT, RunFolder
from polymode.runs.options import plain_keys, read_options
from polymode.training.launch import MAX_SEEDS
from polymode.training.workers.jobs import Job
from polymode.training.workers.progress import Tracker

REPORT = "report.html"


def compare(
    env: Env,
    methods: MethodLike | Sequence[MethodLike],
    *,
    out: Location,
    seeds: int = 5,
    steps: int | None = None,
    seed: int | None = None,
    sweep: Mapping[str, Iterable[Any]] | None = None,
    config: Location | Mapping[str, Any] | None = None,
    jobs: int | None = None,
    ray: str | None = None,
    cpus: int = 1,
    gpus: float = 0,
    pictures: bool = True,
    overwrite: bool = False,
    quiet: bool = False,
    **settings: Any,
) -> Comparison:
    """Train each method with each combination in `sweep`, and write `out`/report.html.

    Called again, it goes on where it stopped. A run that fails does not raise: the result's
    `left_out` names it. Settings are given as for `train`, and go to the methods that have them.
    `ray` is a cluster's address, where each run asks for `cpus` and `gpus`.
    """
    methods = several(methods, str)
    given = {name: value for name, value in (("steps", steps), ("seed", seed)) if value is not None}
    options = plain_keys(read_options(config)) | plain_keys(settings) | given
    resources = checked_resources(jobs, ray, cpus, gpus)
    grid, seeds = checked_grid(sweep or {}), whole_number("seeds", seeds, 1, MAX_SEEDS)
    plan = plan_runs(env, methods, seeds, options, grid, resources.workers)
    first, root = next(iter(plan.values())), RunFolder(out)
    steps, dispatcher = first.steps, Dispatcher(resources, env, plan.values(), options)
    overrides = dispatcher.overrides

    if root.has(CONFIG) or root.seed_folders():
        raise UsageError(f"{root.path} already holds a run. Choose another --out.")
    with root.locked():
        write_plan(root.path, plan, overwrite)
        paths = [root.path / path for path in plan]
        todo = [Job(str(p), p.parent.name, overrides) for p in paths if not (p / RESULT).exists()]
        tracker = Tracker(len(paths), len(paths) - len(todo), steps, quiet)
        tracker.say(
            f"{len(paths):,} runs of {steps:,} steps -> {root.path}"
            + f" ({tracker.done:,} finished earlier)" * bool(tracker.done)
        )
        with repeatable(tracker, "runs", overwrite):
            dispatcher.run(todo, tracker)

        tracker.say(f"Writing {root.path / REPORT}")
        comparison = rank_runs(paths)
        # A cause may be missing from its folder, if the disk was full.
        failures = {path: f"It failed: {cause}" for path, cause in tracker.failures.items()}
        comparison = replace(
            comparison, left_out=comparison.left_out | failures, _swept=tuple(grid)
        )
        options |= {"steps": steps}
        name = first.environment.name
        words = [
            m if isinstance(m, str) else find_method(m).code or find_method(m).name for m in methods
        ]
        typed = dispatcher.named and isinstance(options.get("presets", ""), str)
        command = compare_command(name, words, seeds, options, grid) if typed else None
        write_page(
            comparison,
            root.path / REPORT,
            pictures,
            command,
            dispatcher.own_env,
            dispatcher.consent,
        )
    return comparison

"""Starting runs."""

import re
import sys
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple, overload

from polymode.envs.registry import Env
from polymode.errors import UsageError, whole_number
from polymode.methods.policy_gradient.discovery import Discover
from polymode.methods.registry import MethodLike, find_method
from polymode.play.run import Location, Run
from polymode.randomness import MAX_SEED
from polymode.runs.config import RunConfig
from polymode.runs.consent import Consent, GivenCode
from polymode.runs.folder import CONFIG, RunFolder
from polymode.runs.options import plain_keys, read_options, split_options
from polymode.training.callbacks import Callback, check_callback
from polymode.training.distributed.devices import Devices, checked_devices
from polymode.training.loop import finish_run
from polymode.training.partners import RESPONSE_DEFAULTS, Partners, copies_of, partner_runs
from polymode.training.preparing import new_program, open_checked
from polymode.training.program import Program
from polymode.training.tracking.session import checked_trackers
from polymode.training.warm_start import warm_start
from polymode.training.workers.local import checked_workers
from polymode.training.workers.seeds import finish_side_by_side, suits_workers

MAX_SEEDS = 500


class Start(NamedTuple):
    """What a new run takes from others."""

    weights: bytes | None
    copies: dict[str, bytes]
    # Their folders, which it must not replace, and what to call each.
    sources: dict[Path, str]


@overload
def train(env: Env, method: MethodLike, *, seeds: int, **options: Any) -> list[Run]: ...
@overload
def train(env: Env, method: MethodLike, **options: Any) -> Run: ...
def train(
    env: Env,
    method: MethodLike,
    *,
    steps: int | None = None,
    seed: int | None = None,
    seeds: int | None = None,
    jobs: int | None = 1,
    out: Location | None = None,
    config: Location | Mapping[str, Any] | None = None,
    init: Location | None = None,
    partners: Location | Iterable[Location] | None = None,
    track: str | Iterable[str] | None = None,
    devices: Devices = None,
    overwrite: bool = False,
    quiet: bool = False,
    code: GivenCode = None,
    trust: bool = False,
    callback: Callback | None = None,
    **settings: Any,
) -> Run | list[Run]:
    """Train `method` on `env` and return the run; with `seeds`, a list of runs, one a seed.

    Args:
        env: A name such as "smax:2s3z", an `Environment`, or a function that makes a task.
        method: A name such as "pg-id", or a class of your own.
        steps: Environment steps to train for. The default depends on the task.
        seed: The seed of the run, or of the first of `seeds`.
        seeds: How many seeds to train, each into `out`/seed-S.
        jobs: How many seeds may train at once, in worker processes. None means one a core.
        out: The run's folder. By default it is a new one under runs/.
        config: Settings in a file or a mapping. They override the defaults.
        init: A run whose weights to start from.
        partners: Runs, one of which takes a seat in each episode, to learn a best response to.
        track: "tensorboard", "wandb" or both.
        devices: How many devices to share the run among, or "all".
        overwrite: Replace a run that is already in `out`.
        quiet: Show no progress.
        code: The classes, or their files, that `init` or `partners` were trained with.
        trust: Import whatever code those runs name.
        callback: It is called with each logged row, and stops that run by returning True.
        settings: Such as `lr=1e-3`, and the environment's options. They override `config`.
    """
    check_callback(callback)
    given = {name: value for name, value in (("steps", steps), ("seed", seed)) if value is not None}
    env_options, options = split_options(
        plain_keys(read_options(config)) | plain_keys(settings) | given
    )
    entry = find_method(method)
    chosen, workers = checked_devices(devices), checked_workers(jobs)
    trackers = checked_trackers(track)
    definition, rules = open_checked(env, env_options)
    if guests := partner_runs(partners):
        if issubclass(entry.build, Discover):
            raise UsageError("discover finds a team's own strategies, so it takes no partners.")
        options = RESPONSE_DEFAULTS | options
    first = RunConfig.resolve(definition, rules, entry, options)
    first = replace(first, track=trackers, partners=tuple(map(str, guests)))
    consent = Consent(first.code if code is None else code, trust)
    first, weights = (
        (first, None) if init is None else warm_start(init, first, env_options, consent)
    )
    if seeds is not None:
        seeds = whole_number("seeds", seeds, 1, min(MAX_SEEDS, MAX_SEED + 1 - first.seed))
    program = new_program(rules, first, chosen, Partners.load(guests, first, consent))
    sources = {run.resolve(): "a partner" for run in guests}
    sources |= {} if init is None else {RunFolder(init).path.resolve(): "its --init"}
    start = Start(weights, copies_of(guests), sources)
    return launch(program, start, out, seeds, overwrite, quiet, callback, workers)


def launch(
    program: Program,
    start: Start,
    out: Location | None,
    seeds: int | None,
    overwrite: bool,
    quiet: bool,
    callback: Callback | None = None,
    workers: int = 1,
) -> Run | list[Run]:
    """Write down the run of `program`, or one a seed, and train it."""
    first = program.config
    root = RunFolder(unused_path(first) if out is None else out)
    if root.holds_experiment():
        # Every command would then read the folder as this run, and miss the others.
        raise UsageError(f"{root.path} holds a comparison or a search. Choose another --out.")
    if seeds is None:
        if root.seed_folders():
            raise UsageError(f"{root.path} holds one run a seed. Choose another --out.")
        planned = [(root, first)]
    else:
        if root.has(CONFIG):
            raise UsageError(f"{root.path} already holds a run. Choose another --out.")
        numbers = range(first.seed, first.seed + seeds)
        planned = [(RunFolder(root.path / f"seed-{n}"), replace(first, seed=n)) for n in numbers]
    for folder, _ in planned:
        if source := start.sources.get(folder.path.resolve()):
            raise UsageError(
                f"The new run would replace {folder.path}, {source}. Choose another --out."
            )
    if not overwrite:
        for folder, _ in planned:
            folder.check_unused()

    with ExitStack() as locks:
        for folder, _ in planned:
            locks.enter_context(folder.locked())
        # Every seed is written down first, so that `resume` knows the whole plan.
        for folder, run_config in planned:
            folder.create(run_config, overwrite, start.weights, start.copies)
        if first.init is not None and not quiet:
            print(first.init, file=sys.stderr)
        if (workers := min(workers, len(planned))) > 1 and not callback and suits_workers(program):
            # Each worker locks the run that it takes.
            locks.close()
            finish_side_by_side(root, [own for own, _ in planned], first.steps, workers, quiet)
        else:
            for folder, run_config in planned:
                finish_run(folder, run_config, program, root, quiet, callback)
    return Run(root.path) if seeds is None else [Run(folder.path) for folder, _ in planned]


def discover(env: Env, *, strategies: int | None = None, **options: Any) -> Run | list[Run]:
    """Train one policy that holds a strategy for every mode that it finds, as `train` would.

    `strategies` is how many it has room for. The distinct ones come first; the rest repeat them.
    """
    return train(
        env, "discover", **({} if strategies is None else {"strategies": strategies}), **options
    )


def unused_path(config: RunConfig) -> Path:
    family, _, argument = config.environment.name.partition(":")
    argument = Path(argument).stem if family in ("matrix", "smax") else argument.rpartition(":")[2]
    name = re.sub(r"[^\w]+", "-", f"{Path(family).stem} {argument} {config.method}").strip("-")
    paths = (Path("runs", name if n == 1 else f"{name}-{n}") for n in count(1))
    for path in paths:
        try:
            # Claimed at once, so that runs started together get different folders.
            path.mkdir(parents=True)
        except FileExistsError:
            continue
        except OSError as error:
            raise UsageError(f"Cannot write a run to {path}: {error.strerror}.") from None
        break
    return path

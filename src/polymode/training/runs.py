"""Starting and resuming runs."""

import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import count
from os import PathLike
from pathlib import Path
from typing import Any, overload

import jax

from polymode.envs.compiled_check import check_compiled
from polymode.envs.hosted.environment import Hosted
from polymode.envs.hosted.process import WorkerError
from polymode.envs.options import WORKER_OPTIONS, refuse_others
from polymode.envs.outside import Rules
from polymode.envs.registry import CODE, CUSTOM, Definition, Env, open_environment
from polymode.errors import RunError, UsageError, whole_number
from polymode.methods.registry import find_method
from polymode.randomness import MAX_SEED
from polymode.training.compile_cache import keep_compiled_programs
from polymode.training.config import RunConfig
from polymode.training.devices import Devices, checked_devices
from polymode.training.folder import CONFIG, RESULT, RunFolder
from polymode.training.hosted_program import HostedProgram
from polymode.training.loop import Trainer
from polymode.training.memory import check_fits
from polymode.training.options import plain_keys, read_options, split_options
from polymode.training.policy import Policy, load
from polymode.training.program import CompiledProgram, Program
from polymode.training.sharded_program import ShardedProgram
from polymode.training.signals import Interrupted
from polymode.training.tracking import checked_trackers
from polymode.training.warm_start import warm_start

Location = str | PathLike[str]
MAX_SEEDS = 500


class Run:
    """A run folder. It can be passed wherever a path can."""

    def __init__(self, path: Location) -> None:
        self._folder = RunFolder(path)
        config = self._folder.read_config()
        self.path: Path = self._folder.path
        self.env: str = config.environment.name
        self.method: str = config.method
        self.seed: int = config.seed

    @property
    def metrics(self) -> list[dict[str, Any]]:
        return self._folder.read_metrics()

    @property
    def result(self) -> dict[str, Any] | None:
        """Steps, time and the final evaluation. None until the run has finished."""
        return self._folder.read_result() if self._folder.has(RESULT) else None

    def policy(self, best: bool = False) -> Policy:
        return load(self.path, best=best)

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"


@overload
def train(env: Env, method: str, *, seeds: int, **options: Any) -> list[Run]: ...
@overload
def train(env: Env, method: str, **options: Any) -> Run: ...
def train(
    env: Env,
    method: str,
    *,
    steps: int | None = None,
    seed: int | None = None,
    seeds: int | None = None,
    out: Location | None = None,
    config: Location | Mapping[str, Any] | None = None,
    init: Location | None = None,
    track: str | Iterable[str] | None = None,
    devices: Devices = None,
    overwrite: bool = False,
    quiet: bool = False,
    **settings: Any,
) -> Run | list[Run]:
    """Train `method` on `env` and return the run; with `seeds`, a list of runs, one a seed.

    Keywords such as `lr=1e-3` override `config` (a file or a mapping), and that the defaults.
    `init` is a run whose weights to start from. `track` names "tensorboard", "wandb" or both.
    `devices` is how many to share the run among, or "all".
    """
    given = {name: value for name, value in (("steps", steps), ("seed", seed)) if value is not None}
    env_options, options = split_options(
        plain_keys(read_options(config)) | plain_keys(settings) | given
    )
    find_method(method)
    chosen = checked_devices(devices)
    trackers = checked_trackers(track)
    definition, rules = open_checked(env, env_options)
    first = replace(RunConfig.resolve(definition, rules, method, options), track=trackers)
    first, weights = (first, None) if init is None else warm_start(init, first, env_options)
    if seeds is not None:
        seeds = whole_number("seeds", seeds, 1, min(MAX_SEEDS, MAX_SEED + 1 - first.seed))
    program = new_program(rules, first, chosen)

    root = RunFolder(_unused_path(first) if out is None else out)
    if seeds is None:
        if root.seed_folders():
            raise UsageError(f"{root.path} holds one run a seed. Choose another --out.")
        planned = [(root, first)]
    else:
        if root.has(CONFIG):
            raise UsageError(f"{root.path} already holds a run. Choose another --out.")
        numbers = range(first.seed, first.seed + seeds)
        planned = [(RunFolder(root.path / f"seed-{n}"), replace(first, seed=n)) for n in numbers]
    if init is not None and any(
        f.path.resolve() == RunFolder(init).path.resolve() for f, _ in planned
    ):
        raise UsageError(
            f"The new run would replace {Path(init)}, its --init. Choose another --out."
        )
    if not overwrite:
        for folder, _ in planned:
            folder.check_unused()

    with ExitStack() as locks:
        for folder, _ in planned:
            locks.enter_context(folder.locked())
        # Every seed is written down first, so that `resume` knows the whole plan.
        for folder, run_config in planned:
            folder.create(run_config, overwrite, weights)
        if first.init is not None and not quiet:
            print(first.init, file=sys.stderr)
        for folder, run_config in planned:
            _finish(folder, run_config, program, root, quiet)
    return Run(root.path) if seeds is None else [Run(folder.path) for folder, _ in planned]


def resume(
    run: Location,
    *,
    env: Env | None = None,
    devices: Devices = None,
    quiet: bool = False,
    **options: Any,
) -> Run | list[Run]:
    """Finish a stopped run, or every run in a folder of seeds. A finished run is left as it is.

    `env` is for a run that was trained on a Python object. `options` are those of the workers.
    """
    refuse_others("resume", options, WORKER_OPTIONS)
    root = RunFolder(run)
    seeds = [] if root.has(CONFIG) else root.seed_folders()
    finisher = Finisher(env, devices)
    for folder in seeds or [root]:
        finisher.finish(folder, root, options, quiet)
    return [Run(folder.path) for folder in seeds] or Run(root.path)


class Finisher:
    """Finishes runs in turn, and compiles once for those in a row that differ only by seed."""

    def __init__(self, env: Env | None = None, devices: Devices = None) -> None:
        self._env, self._devices = env, checked_devices(devices)
        self._compiled: tuple[Any, Program] | None = None

    def finish(
        self, folder: RunFolder, root: RunFolder, options: Mapping[str, Any], quiet: bool
    ) -> None:
        config = folder.read_config()
        if folder.has(RESULT):
            return
        wanted = replace(config, seed=0), options
        if self._compiled is None or self._compiled[0] != wanted:
            rules = config.rules(self._env, options)
            self._compiled = wanted, new_program(rules, config, self._devices)
        with folder.locked():
            _finish(folder, config, self._compiled[1], root, quiet)


def open_checked(env: Env, options: Mapping[str, Any]) -> tuple[Definition, Rules]:
    definition, rules = open_environment(env, options)
    if definition.family in (CODE, CUSTOM, "jaxmarl") and not isinstance(rules, Hosted):
        check_compiled(rules)
    return definition, rules


def new_program(rules: Rules, config: RunConfig, devices: Sequence[jax.Device] = ()) -> Program:
    keep_compiled_programs()
    program: Program
    if isinstance(rules, Hosted):
        if len(devices) > 1:
            raise UsageError(
                f"{config.environment.name} runs in worker processes, and only compiled "
                "environments can be shared among devices. Raise `workers` instead."
            )
        program = HostedProgram(rules, config)
    elif len(devices) > 1:
        program = ShardedProgram(rules, config, list(devices))
    else:
        program = CompiledProgram(rules, config)
    check_fits(program)
    return program


def _finish(
    folder: RunFolder, config: RunConfig, program: Program, root: RunFolder, quiet: bool
) -> None:
    try:
        Trainer(folder, config, program).finish(quiet)
    except Interrupted as stop:
        message = f"{stop} Go on with `polymode resume {root.path}`."
        raise Interrupted(message, stop.signal_number) from None
    except WorkerError as error:
        advice = f"The checkpoint is saved. Go on with `polymode resume {root.path}`."
        raise RunError(f"{error}\n{advice}") from None
    except jax.errors.JaxRuntimeError as error:
        if "RESOURCE_EXHAUSTED" not in str(error) and "Out of memory" not in str(error):
            raise
        raise RunError("Training ran out of memory. Lower num_envs, rollout or width.") from error


def _unused_path(config: RunConfig) -> Path:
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

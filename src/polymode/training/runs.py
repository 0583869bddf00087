"""Starting and resuming runs."""

import re
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from itertools import count
from os import PathLike
from pathlib import Path
from typing import Any, overload

import jax

from polymode.envs.base import Environment
from polymode.envs.registry import open_environment
from polymode.errors import RunError, UsageError, whole_number
from polymode.randomness import MAX_SEED
from polymode.training.config import RunConfig
from polymode.training.folder import CONFIG, RESULT, RunFolder
from polymode.training.loop import Trainer
from polymode.training.memory import check_fits
from polymode.training.options import plain_keys, read_options
from polymode.training.policy import Policy, load
from polymode.training.program import Program
from polymode.training.signals import Interrupted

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
def train(env: str | Environment, method: str, *, seeds: int, **options: Any) -> list[Run]: ...
@overload
def train(env: str | Environment, method: str, **options: Any) -> Run: ...
def train(
    env: str | Environment,
    method: str,
    *,
    steps: int | None = None,
    seed: int | None = None,
    seeds: int | None = None,
    out: Location | None = None,
    config: Location | Mapping[str, Any] | None = None,
    overwrite: bool = False,
    quiet: bool = False,
    **settings: Any,
) -> Run | list[Run]:
    """Train `method` on `env` and return the run; with `seeds`, a list of runs, one a seed.

    Keywords such as `lr=1e-3` override `config` (a file or a mapping), and that the defaults.
    """
    definition, rules = open_environment(env)
    given = {name: value for name, value in (("steps", steps), ("seed", seed)) if value is not None}
    options = plain_keys(read_options(config)) | plain_keys(settings) | given
    first = RunConfig.resolve(definition, rules, method, options)
    program = Program(rules, first.method, first.settings)
    check_fits(program)

    root = RunFolder(_unused_path(first) if out is None else out)
    if seeds is None:
        if root.seed_folders():
            raise UsageError(f"{root.path} holds one run a seed. Choose another --out.")
        planned = [(root, first)]
    else:
        if root.has(CONFIG):
            raise UsageError(f"{root.path} already holds a run. Choose another --out.")
        total = whole_number("seeds", seeds, 1, min(MAX_SEEDS, MAX_SEED + 1 - first.seed))
        numbers = range(first.seed, first.seed + total)
        planned = [(RunFolder(root.path / f"seed-{n}"), replace(first, seed=n)) for n in numbers]
    if not overwrite:
        for folder, _ in planned:
            folder.check_unused()

    with ExitStack() as locks:
        for folder, _ in planned:
            locks.enter_context(folder.locked())
        # Every seed is written down first, so that `resume` knows the whole plan.
        for folder, run_config in planned:
            folder.create(run_config, overwrite)
        for folder, run_config in planned:
            _finish(folder, run_config, program, root, quiet)
    return Run(root.path) if seeds is None else [Run(folder.path) for folder, _ in planned]


def resume(
    run: Location, *, env: Environment | None = None, quiet: bool = False
) -> Run | list[Run]:
    """Finish a stopped run, or every run in a folder of seeds. A finished run is left as it is.

    `env` is for a run that was trained on an Environment object.
    """
    root = RunFolder(run)
    seeds = [] if root.has(CONFIG) else root.seed_folders()
    with Finisher(env) as finisher:
        for folder in seeds or [root]:
            finisher.finish(folder, root, quiet)
    return [Run(folder.path) for folder in seeds] or Run(root.path)


class Finisher(ExitStack):
    """Finishes runs in turn, and compiles once for those in a row that differ only by seed."""

    def __init__(self, env: Environment | None = None) -> None:
        super().__init__()
        self._env = env
        self._compiled: tuple[RunConfig, Program] | None = None

    def finish(self, folder: RunFolder, root: RunFolder, quiet: bool) -> None:
        config = folder.read_config()
        if folder.has(RESULT):
            return
        if self._compiled is None or self._compiled[0] != replace(config, seed=0):
            program = Program(config.rules(self._env), config.method, config.settings)
            check_fits(program)
            self._compiled = replace(config, seed=0), program
        with folder.locked():
            _finish(folder, config, self._compiled[1], root, quiet)


def _finish(
    folder: RunFolder, config: RunConfig, program: Program, root: RunFolder, quiet: bool
) -> None:
    try:
        Trainer(folder, config, program).finish(quiet)
    except Interrupted as stop:
        message = f"{stop} Go on with `polymode resume {root.path}`."
        raise Interrupted(message, stop.signal_number) from None
    except jax.errors.JaxRuntimeError as error:
        if "RESOURCE_EXHAUSTED" not in str(error) and "Out of memory" not in str(error):
            raise
        raise RunError("Training ran out of memory. Lower num_envs, rollout or width.") from error


def _unused_path(config: RunConfig) -> Path:
    family, _, argument = config.environment.name.partition(":")
    name = re.sub(r"[^\w]+", "-", f"{family} {Path(argument).stem} {config.method}")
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

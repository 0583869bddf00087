"""Starting and resuming runs."""

import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any, overload

import jax

from polymode.envs.compiled_check import check_compiled
from polymode.envs.family import CODE, CUSTOM, Definition, Rules
from polymode.envs.features_check import check_features
from polymode.envs.options import WORKER_OPTIONS, refuse_others
from polymode.envs.pool.hosted import Hosted
from polymode.envs.registry import Env, open_environment
from polymode.errors import PolymodeError, RunError, UsageError, whole_number
from polymode.methods.registry import MethodLike, find_method
from polymode.play.run import Location, Run
from polymode.processes import WorkerError
from polymode.randomness import MAX_SEED
from polymode.runs import tensors
from polymode.runs.config import RunConfig
from polymode.runs.consent import OWN, Consent, GivenCode
from polymode.runs.folder import BEST, CHECKPOINT, CONFIG, POLICY, RESULT, RunFolder
from polymode.runs.options import plain_keys, read_options, split_options
from polymode.training.compile_cache import keep_compiled_programs
from polymode.training.distributed.devices import Devices, checked_devices
from polymode.training.distributed.sharded_program import ShardedProgram
from polymode.training.hosted_program import HostedProgram
from polymode.training.loop import Trainer
from polymode.training.memory import check_fits, sizing
from polymode.training.program import CompiledProgram, Program
from polymode.training.signals import Interrupted
from polymode.training.tracking.session import checked_trackers
from polymode.training.warm_start import warm_start
from polymode.user_code import Code, blamed_on

MAX_SEEDS = 500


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
    entry = find_method(method)
    chosen = checked_devices(devices)
    trackers = checked_trackers(track)
    definition, rules = open_checked(env, env_options)
    first = replace(RunConfig.resolve(definition, rules, entry, options), track=trackers)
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
    code: GivenCode = None,
    trust: bool = False,
    **options: Any,
) -> Run | list[Run]:
    """Finish a stopped run, or every run in a folder of seeds. A finished run is only mended.

    `env` is for a run that was trained on a Python object. `options` are those of the workers.
    """
    refuse_others("resume", options, WORKER_OPTIONS)
    root = RunFolder(run)
    seeds = [] if root.has(CONFIG) else root.seed_folders()
    resumer = Resumer(env, devices, Consent(code, trust))
    errors: list[PolymodeError] = []
    for folder in seeds or [root]:
        try:
            resumer.finish(folder, root, options, quiet)
        except PolymodeError as error:
            errors.append(error)
    if errors and len(seeds) > 1:
        causes = "\n".join(dict.fromkeys(map(str, errors)))
        kind = UsageError if all(isinstance(error, UsageError) for error in errors) else RunError
        raise kind(f"{len(errors)} of {len(seeds)} runs did not finish.\n{causes}")
    if errors:
        raise errors[0]
    return [Run(folder.path) for folder in seeds] or Run(root.path)


class Resumer:
    """Finishes runs in turn. Those in a row that share a `program_key` compile once."""

    def __init__(
        self, env: Env | None = None, devices: Devices = None, consent: Consent = OWN
    ) -> None:
        self._env, self._devices, self._consent = env, checked_devices(devices), consent
        self._compiled: tuple[Any, Program] | None = None

    def finish(
        self, folder: RunFolder, root: RunFolder, options: Mapping[str, Any], quiet: bool
    ) -> None:
        if _is_finished(folder):
            return
        config = folder.open(self._consent)
        wanted = config.program_key, options
        if self._compiled is None or self._compiled[0] != wanted:
            program = new_program(config.rules(self._env, options), config, self._devices)
        else:
            program = self._compiled[1].retuned(config)
        self._compiled = wanted, program
        with folder.locked():
            _finish(folder, config, program, root, quiet)


def _is_finished(folder: RunFolder) -> bool:
    """Not if a file is damaged that the checkpoint can restore."""
    config = folder.read_config()
    if not folder.has(RESULT):
        return False
    if not folder.has(CHECKPOINT):
        return bool(tensors.read_arrays(folder.path / POLICY, config))
    try:
        for name in POLICY, BEST:
            tensors.read_arrays(folder.path / name, config)
        return bool(folder.read_result() and folder.read_metrics())
    except UsageError as error:
        print(f"{error} Restoring it from the checkpoint.", file=sys.stderr)
        return False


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
    if config.code:
        check_parts(program, rules, config)
    else:
        check_fits(program)
    return program


def check_parts(program: Program, rules: Rules, config: RunConfig) -> None:
    """Meet the mistakes in a user's classes now, before anything is written."""
    if isinstance(config.settings.features, Code):
        check_features(program.preprocessor.features, rules)
    with blamed_on(", ".join(code.name for code in config.code)):
        check_fits(program)
        program.trace()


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
        raise RunError(f"Training ran out of memory. Lower {sizing(config.settings)}.") from error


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

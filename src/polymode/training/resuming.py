"""Going on with runs that were stopped."""

import sys
from collections.abc import Mapping
from typing import Any

from polymode.envs.options import WORKER_OPTIONS, refuse_others
from polymode.envs.registry import Env
from polymode.errors import PolymodeError, RunError, UsageError
from polymode.play.run import Location, Run
from polymode.runs import tensors
from polymode.runs.consent import OWN, Consent, GivenCode
from polymode.runs.folder import BEST, CHECKPOINT, CONFIG, POLICY, RESULT, RunFolder
from polymode.training.distributed.devices import Devices, checked_devices
from polymode.training.loop import finish_run
from polymode.training.preparing import new_program
from polymode.training.program import Program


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
            finish_run(folder, config, program, root, quiet)


def _is_finished(folder: RunFolder) -> bool:
    """Not if a file is damaged that the checkpoint can restore."""
    config = folder.read_config()
    # A finished seed may vouch for those that have not begun.
    folder.recognise(config)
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

"""Training the seeds of one run side by side."""

from collections.abc import Sequence
from signal import SIGINT

from polymode import processes
from polymode.envs.family import CUSTOM
from polymode.errors import RunError
from polymode.runs.folder import RunFolder
from polymode.training.compiled_program import CompiledProgram
from polymode.training.program import Program
from polymode.training.signals import Interrupted
from polymode.training.workers.jobs import Job, no_more
from polymode.training.workers.local import run_in_workers
from polymode.training.workers.progress import Tracker


def suits_workers(program: Program) -> bool:
    """Simulators and devices already share out the machine, and a worker finds things by name."""
    config = program.config
    return (
        processes.SUPPORTED
        and type(program) is CompiledProgram
        and program.devices[0].platform == "cpu"
        and config.environment.family != CUSTOM
        and all(code.importable for code in config.code)
    )


def finish_side_by_side(
    root: RunFolder, folders: Sequence[RunFolder], steps: int, workers: int, quiet: bool
) -> None:
    """A seed that fails does not stop the others."""
    tracker = Tracker(len(folders), 0, steps, quiet)
    tracker.say(f"{len(folders):,} seeds of {steps:,} steps, {workers} at once -> {root.path}")
    jobs = [Job(str(folder.path), root.path.name) for folder in folders]
    try:
        # On fewer cores than a run alone has, XLA would add up its products in another order.
        run_in_workers(jobs, workers, tracker, no_more, pinned=False)
    except KeyboardInterrupt as stop:
        done = f"Stopped after {tracker.done} of {tracker.total} seeds."
        advice = f"Go on with `polymode resume {root.path}`."
        raise Interrupted(f"{done} {advice}", getattr(stop, "signal_number", SIGINT)) from None
    if tracker.failures:
        causes = "\n".join(dict.fromkeys(tracker.failures.values()))
        raise RunError(f"{len(tracker.failures)} of {len(jobs)} runs did not finish.\n{causes}")

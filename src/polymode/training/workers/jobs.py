"""The unit of work: finishing one run whose folder is already written."""

import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec

from polymode.errors import PolymodeError
from polymode.runs.folder import FAILURE, RunFolder
from polymode.training.resuming import Resumer


class Job(msgspec.Struct, frozen=True):
    """Plain data, so that any process that can see the folder can do it."""

    path: str
    # Jobs of one variant differ only by seed, so one compiled program serves them all.
    variant: str
    # Options of a hosted simulator's workers, in place of those that the run began with.
    options: dict[str, Any] = {}
    # The run pauses at its first evaluation at or after this step.
    until: int | None = None

    def pauses_at(self, row: dict[str, Any]) -> bool:
        return self.until is not None and "eval" in row and row["steps"] >= self.until


# Asked whenever there is room for a job that was not known at the start.
MoreJobs = Callable[[], Job | None]


def no_more() -> None:
    return None


def do_job(job: Job, resumer: Resumer) -> str | None:
    """Returns the cause if the run failed."""
    folder = RunFolder(job.path)
    try:
        resumer.finish(folder, folder, job.options, quiet=True, callback=job.pauses_at)
    except PolymodeError as error:
        return str(error)
    except Exception as error:
        # A fault in one method or environment must not cost the other runs.
        traceback.print_exc()
        return f"{type(error).__name__}: {error}"
    return None


def note_outcome(job: Job, failure: str | None) -> None:
    """Leave the cause of a failure in the run's folder, where later reports find it."""
    folder = RunFolder(job.path)
    with suppress(OSError, PolymodeError):
        if failure is None:
            (folder.path / FAILURE).unlink(missing_ok=True)
        else:
            folder.write(FAILURE, f"{failure}\n".encode(errors="replace"))

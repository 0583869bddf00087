"""Keeping account of a comparison's runs, with a line on standard error as each one ends."""

import sys
import time
from contextlib import suppress
from pathlib import Path

from polymode.errors import UsageError
from polymode.runs.folder import RunFolder
from polymode.training.workers.jobs import Job, note_outcome

SECONDS_BETWEEN_LINES = 15


class Tracker:
    def __init__(self, total: int, done: int, steps: int, quiet: bool) -> None:
        self.total, self.done, self.steps, self.quiet = total, done, steps, quiet
        self.failures: dict[Path, str] = {}
        self._running: list[Job] = []
        self._last_line = time.monotonic()

    def started(self, job: Job) -> None:
        note_outcome(job, None)
        self._running.append(job)

    def sent(self, job: Job) -> None:
        """To a cluster, where its progress cannot be seen."""
        note_outcome(job, None)

    def ended(self, job: Job, failure: str | None) -> None:
        self._running = [other for other in self._running if other != job]
        self.done += 1
        note_outcome(job, failure)
        if failure is None:
            result = RunFolder(job.path).read_result()
            outcome = f"return {result['eval']['return']:.5g} in {result['seconds']:.0f} s"
        else:
            self.failures[Path(job.path)], outcome = failure, f"failed. {failure}"
        self.say(f"[{self.done}/{self.total}] {_name(job)}: {outcome}")

    def tick(self) -> None:
        """After a silence, say how far the runs in progress have come."""
        if time.monotonic() - self._last_line >= SECONDS_BETWEEN_LINES:
            shares = (f"{_name(job)} at {self._share(job):.0%}" for job in self._running)
            self.say(f"[{self.done}/{self.total}] {', '.join(shares) or 'waiting for the cluster'}")

    def say(self, line: str) -> None:
        self._last_line = time.monotonic()
        if not self.quiet:
            print(line, file=sys.stderr, flush=True)

    def warn(self, line: str) -> None:
        print(line, file=sys.stderr, flush=True)

    def _share(self, job: Job) -> float:
        with suppress(UsageError, IndexError):
            return min(RunFolder(job.path).read_metrics()[-1]["steps"] / self.steps, 1)
        return 0


def _name(job: Job) -> str:
    return f"{job.variant}/{Path(job.path).name}"

"""Doing jobs on this machine, in worker processes."""

import signal
import time
from collections.abc import Sequence
from dataclasses import dataclass

from polymode.errors import whole_number
from polymode.machine import available_bytes, core_count, core_numbers
from polymode.processes import Pulse, Worker, WorkerError, ready
from polymode.runs.consent import TRUSTING
from polymode.training.resuming import Resumer
from polymode.training.signals import Interrupted, deferred_signals
from polymode.training.workers.jobs import Job, MoreJobs, do_job
from polymode.training.workers.progress import Tracker
from polymode.training.workers.schedule import Schedule
from polymode.user_code import claim_process

# JAX, a compiled program and a run of the default size.
WORKER_BYTES = 10**9
# Long enough to end a compilation and write a checkpoint.
SECONDS_TO_STOP = 60
MAX_JOBS = 1024


class JobServer:
    """What a worker holds."""

    def __init__(self, pulse: Pulse) -> None:
        # Only a run that can write its checkpoint listens to this signal.
        signal.signal(signal.SIGTERM, lambda *_: None)
        claim_process()
        # The parent planned these runs, from the code that its caller named.
        self._resumer = Resumer(consent=TRUSTING)

    def do(self, job: Job) -> str | None:
        return do_job(job, self._resumer)

    def close(self) -> None:
        """Every run is saved by the time that its job is answered."""


@dataclass
class _Assignment:
    job: Job
    cores: list[int]
    # None while the worker is starting.
    began: float | None = None


def checked_workers(jobs: int | None) -> int:
    return default_workers() if jobs is None else whole_number("jobs", jobs, 1, MAX_JOBS)


def default_workers() -> int:
    return max(min(core_count(), available_bytes() // WORKER_BYTES), 1)


def run_in_workers(
    jobs: Sequence[Job], count: int, tracker: Tracker, more: MoreJobs, pinned: bool = True
) -> None:
    """Every worker has ended by the time this returns or raises. `pinned` shares out the cores."""
    schedule, cores = Schedule(jobs), core_numbers()
    busy: dict[Worker, _Assignment] = {}

    def next_job(compiled: str | None, free: Worker | None = None) -> Job | None:
        others = [own.job.variant for worker, own in busy.items() if worker is not free]
        job = schedule.take(compiled, others) or more()
        if job:
            tracker.started(job)
        return job

    def hire(own_cores: list[int]) -> None:
        if job := next_job(None):
            busy[Worker("The run", JobServer, cores=own_cores)] = _Assignment(job, own_cores)

    def hear(worker: Worker) -> None:
        done = busy[worker]
        try:
            failure = worker.receive()
        except WorkerError as error:
            advice = " If memory ran out, lower --jobs." * (
                worker.process.poll() == -signal.SIGKILL
            )
            worker.close()
            del busy[worker]
            tracker.ended(done.job, f"{error}{advice}")
            return hire(done.cores)
        job: Job | None = done.job
        if done.began is not None:
            schedule.timed(done.job, time.monotonic() - done.began)
            tracker.ended(done.job, failure)
            job = next_job(done.job.variant, worker)
        if job is None:
            del busy[worker]
            return worker.close()
        busy[worker] = _Assignment(job, done.cores, time.monotonic())
        worker.send("do", job)

    with deferred_signals() as signals:
        try:
            for index in range(count):
                share = cores[index * len(cores) // count : (index + 1) * len(cores) // count]
                hire(share if pinned and count <= len(cores) else [])
            while busy and not signals:
                for worker in ready(list(busy), 0.2):
                    # A scheduler signals every process, and that is no failure.
                    if not signals:
                        hear(worker)
                tracker.tick()
            if signals:
                tracker.say("Stopping, once the runs in progress are saved.")
                _let_save([worker for worker, own in busy.items() if own.began is not None])
        finally:
            for worker in busy:
                worker.close()
    if signals:
        raise Interrupted("Stopped.", signals[0])


def _let_save(workers: list[Worker]) -> None:
    """Keep asking, since a run that is still opening does not listen yet."""
    deadline = time.monotonic() + SECONDS_TO_STOP
    while workers and time.monotonic() < deadline:
        for worker in workers:
            worker.process.send_signal(signal.SIGTERM)
        stopped = ready(workers)
        workers = [worker for worker in workers if worker not in stopped]

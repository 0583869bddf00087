"""Doing jobs on this machine, in worker processes that each have cores of their own."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import IO

import msgspec

from polymode.experiments.jobs import Job
from polymode.experiments.progress import Tracker
from polymode.experiments.schedule import Schedule
from polymode.training.memory import available_bytes
from polymode.training.signals import Interrupted, deferred_signals

# JAX, a compiled program and a run of the default size.
WORKER_BYTES = 10**9
# Long enough to end a compilation and write a checkpoint.
SECONDS_TO_STOP = 60
_CONTAINER_QUOTA = Path("/sys/fs/cgroup/cpu.max")


def default_workers() -> int:
    limits = [len(_cores()) or os.cpu_count() or 1, available_bytes() // WORKER_BYTES]
    with suppress(OSError, ValueError):
        quota, period = map(int, _CONTAINER_QUOTA.read_text().split())
        limits.append(-(-quota // period))
    return max(min(limits), 1)


def run_in_workers(jobs: Sequence[Job], count: int, tracker: Tracker) -> None:
    """Every worker has ended by the time this returns or raises."""
    schedule, count, cores = Schedule(jobs), min(count, len(jobs)), _cores()
    answers: SimpleQueue[tuple[_Worker, bytes]] = SimpleQueue()
    workers: list[_Worker] = []

    def give_work(worker: _Worker) -> None:
        busy = [other.job.variant for other in workers if other.job]
        if job := schedule.take(worker.compiled, busy):
            tracker.started(job)
            worker.begin(job)
        else:
            worker.ask_to_stop()

    def hire(own_cores: list[int]) -> None:
        workers.append(_Worker(own_cores, answers))
        give_work(workers[-1])

    with deferred_signals() as signals:
        try:
            for index in range(count):
                size = len(cores)
                share = cores[index * size // count : (index + 1) * size // count]
                hire(share if count <= size else [])
            while not signals and any(worker.job for worker in workers):
                try:
                    worker, answer = answers.get(timeout=0.2)
                except Empty:
                    tracker.tick()
                    continue
                job, worker.job = worker.job, None
                if job and answer:
                    schedule.timed(job, time.monotonic() - worker.began)
                    tracker.ended(job, json.loads(answer))
                    give_work(worker)
                elif job and not signals:
                    workers.remove(worker)
                    tracker.ended(job, _cause_of_death(worker.end()))
                    if schedule.waiting:
                        hire(worker.cores)
            if signals:
                tracker.say("Stopping, once the runs in progress are saved.")
            for worker in workers:
                worker.ask_to_stop()
            for worker in workers:
                with suppress(subprocess.TimeoutExpired):
                    worker.process.wait(SECONDS_TO_STOP)
        finally:
            for worker in workers:
                worker.end()
    if signals:
        raise Interrupted("Stopped.", signals[0])


class _Worker:
    def __init__(self, cores: list[int], answers: SimpleQueue[tuple["_Worker", bytes]]) -> None:
        self.cores = cores
        self.job: Job | None = None
        self.compiled: str | None = None
        self.began = 0.0
        # A fresh interpreter finds what this one finds, and never runs the user's script again.
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "polymode.experiments.worker", *map(str, cores)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(str(p) or "." for p in sys.path)},
            # Ctrl-C reaches the parent alone, which passes it on in good order.
            start_new_session=True,
        )
        assert self.process.stdin and self.process.stdout
        self._orders = self.process.stdin
        threading.Thread(
            target=self._relay, args=(self.process.stdout, answers), daemon=True
        ).start()

    def begin(self, job: Job) -> None:
        self.job, self.compiled, self.began = job, job.variant, time.monotonic()
        self._send(json.dumps(msgspec.structs.asdict(job)))

    def ask_to_stop(self) -> None:
        self._send("")

    def end(self) -> int:
        """End the process and any that it started. Returns its exit status."""
        with suppress(OSError):
            if hasattr(os, "killpg"):
                os.killpg(self.process.pid, signal.SIGKILL)
        self.process.kill()
        with suppress(OSError):
            self._orders.close()
        return self.process.wait()

    def _send(self, line: str) -> None:
        # A worker that has died is noticed by the end of its output.
        with suppress(OSError):
            self._orders.write(f"{line}\n".encode())
            self._orders.flush()

    def _relay(self, output: IO[bytes], answers: SimpleQueue[tuple["_Worker", bytes]]) -> None:
        with output:
            for line in output:
                answers.put((self, line))
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(5)
        answers.put((self, b""))


def _cores() -> list[int]:
    """Those that this process may use. Empty where a process cannot be tied to cores."""
    return sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []


def _cause_of_death(status: int) -> str:
    if status >= 0:
        return f"Its process ended early, with status {status}."
    advice = " If memory ran out, lower --jobs." * (-status == signal.SIGKILL)
    return f"Its process was ended by signal {-status} ({signal.strsignal(-status)}).{advice}"

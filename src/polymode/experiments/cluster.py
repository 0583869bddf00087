"""Doing jobs on a Ray cluster. A run's files travel with its task, so no disk is shared."""

import logging
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from tempfile import TemporaryDirectory
from threading import Event, Thread
from typing import Any

import jax
import msgspec

from polymode.envs.family import CODE
from polymode.errors import RunError, UsageError
from polymode.experiments.shipping import Parcel, Unpacked, pack
from polymode.extras import require
from polymode.runs.consent import TRUSTING, Consent
from polymode.runs.folder import CHECKPOINT, FILES, RunFolder
from polymode.training.resuming import Resumer
from polymode.training.signals import Interrupted, deferred_signals
from polymode.training.workers.jobs import Job, MoreJobs, do_job
from polymode.training.workers.progress import Tracker
from polymode.user_code import Code

# How often a run is resumed after its process or machine was lost.
RETRIES = 3
SECONDS_BETWEEN_LOOKS = 0.5
Files = dict[str, bytes]
# In a worker: the code of its last run, that run's task, and what finished it.
_kept: tuple[Unpacked, str | None, Resumer] | None = None


@dataclass(frozen=True)
class Cluster:
    """Where a cluster is, and what each run asks of it."""

    address: str
    cpus: int
    gpus: float


def checked_cluster(address: str, cpus: int, gpus: Any) -> Cluster:
    require("ray", "Training on a cluster")
    try:
        share = float(gpus)
    except (TypeError, ValueError):
        share = -1
    if not 0 <= share <= 1:
        raise UsageError(f"gpus must be a share of one GPU, from 0 to 1, not {gpus!r}.")
    return Cluster(address, cpus, share)


def run_on_cluster(jobs: Sequence[Job], cluster: Cluster, tracker: Tracker, more: MoreJobs) -> None:
    import ray

    ours = not ray.is_initialized()
    try:
        if ours:
            os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
            ray.init(cluster.address, logging_level=logging.ERROR)
    except (ConnectionError, ValueError, RuntimeError) as error:
        raise UsageError(f"Cannot reach a Ray cluster at {cluster.address}: {error}") from None
    try:
        # Not an error, since a cluster may grow on demand.
        if not _room(ray.nodes(), cluster):
            tracker.warn(
                f"Waiting for a machine with {cluster.cpus} CPUs and {cluster.gpus:g} GPUs."
            )
        _share_out(jobs, cluster, tracker, more)
    finally:
        if ours:
            ray.shutdown()


def _room(nodes: list[dict[str, Any]], cluster: Cluster) -> int:
    """How many runs fit at once."""
    asked = {"CPU": cluster.cpus} | ({"GPU": cluster.gpus} if cluster.gpus else {})
    offers = [node["Resources"] for node in nodes if node["Alive"]]
    return sum(
        min(int(offer.get(name, 0) / each) for name, each in asked.items()) for offer in offers
    )


def _share_out(jobs: Sequence[Job], cluster: Cluster, tracker: Tracker, more: MoreJobs) -> None:
    import ray

    # A worker that is kept keeps its compiled program, but also a GPU that Ray counts as free.
    task = ray.remote(
        num_cpus=cluster.cpus, num_gpus=cluster.gpus, max_calls=int(cluster.gpus > 0), max_retries=0
    )(_finish_elsewhere)
    mailbox: Any = ray.remote(num_cpus=0, max_restarts=-1)(_Mailbox).remote()
    pending: dict[Any, Job] = {}
    losses: Counter[str] = Counter()

    def send(job: Job) -> None:
        folder = RunFolder(job.path)
        pending[task.remote(job, _read(folder), _parcel(folder), cluster, mailbox)] = job
        tracker.sent(job)

    def fill_up() -> None:
        room = max(_room(ray.nodes(), cluster), 1)
        while len(pending) < room and (job := more()):
            send(job)

    def collect() -> None:
        with suppress(ray.exceptions.RayError):
            arrived: Any = ray.get(mailbox.take.remote())
            for job in pending.values():
                # A full disk is reported when the run ends.
                with suppress(RunError):
                    _write(RunFolder(job.path), arrived.get(job.path, {}))

    def hear(done: Any) -> None:
        job = pending.pop(done)
        try:
            failure, files = ray.get(done)
            _write(RunFolder(job.path), files)
        except (ray.exceptions.RayError, RunError) as error:
            raised = RunError, ray.exceptions.RayTaskError, ray.exceptions.TaskCancelledError
            losses[job.path] += 1
            if not isinstance(error, raised) and losses[job.path] <= RETRIES:
                # Ray's own retry would send the files that the run began with.
                return send(job)
            failure = str(error).strip().splitlines()[-1]
        tracker.ended(job, failure)

    with deferred_signals() as signals:
        try:
            for job in jobs:
                send(job)
            fill_up()
            while pending and not signals:
                ended = ray.wait(list(pending), timeout=SECONDS_BETWEEN_LOOKS)[0]
                collect()
                for done in ended:
                    hear(done)
                    fill_up()
                tracker.tick()
        finally:
            for unfinished in pending:
                ray.cancel(unfinished, force=True)
            ray.kill(mailbox)
    if signals:
        raise Interrupted("Stopped.", signals[0])


class _Mailbox:
    """Holds the newest files of each run in progress, until the caller takes them."""

    def __init__(self) -> None:
        self._files: dict[str, Files] = {}

    def put(self, run: str, files: Files) -> None:
        self._files[run] = files

    def take(self) -> dict[str, Files]:
        taken, self._files = self._files, {}
        return taken


def _finish_elsewhere(
    job: Job, files: Files, parcel: Parcel, cluster: Cluster, mailbox: Any
) -> tuple[str | None, Files]:
    # Read when JAX first computes: its threads, and the share of a GPU that it claims.
    os.environ["PJRT_NPROC"] = str(cluster.cpus)
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if not cluster.gpus:
        jax.config.update("jax_platforms", "cpu")
    with TemporaryDirectory(prefix="polymode-") as path:
        folder = RunFolder(path)
        _write(folder, files)
        definition = folder.read_config().environment
        task = definition.data["target"] if definition.family == CODE else None
        try:
            resumer = _resumer(parcel, task)
        except UsageError as error:
            return str(error), {}
        # Under another name, an environment does not inherit the run's options.
        options = definition.options | job.options if task else job.options
        with _sending_checkpoints(folder, job.path, mailbox):
            failure = do_job(msgspec.structs.replace(job, path=path, options=options), resumer)
        return failure, _read(folder)


@contextmanager
def _sending_checkpoints(folder: RunFolder, run: str, mailbox: Any) -> Iterator[None]:
    import ray

    def watch() -> None:
        sent = None
        while not ended.wait(SECONDS_BETWEEN_LOOKS):
            with suppress(OSError, ray.exceptions.RayError):
                if (saved := (folder.path / CHECKPOINT).stat().st_mtime_ns) != sent:
                    ray.get(mailbox.put.remote(run, _read(folder)))
                    sent = saved

    ended, watcher = Event(), Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        ended.set()
        watcher.join()


def _resumer(parcel: Parcel, task: str | None) -> Resumer:
    """The worker's last one if the code is the same, so that a variant's seeds compile once."""
    global _kept
    if _kept and (_kept[0].parcel, _kept[1]) == (parcel, task):
        return _kept[2]
    if _kept:
        _kept[0].close()
    _kept, code = None, Unpacked(parcel)
    try:
        named = [Code(name) for name in parcel.named if name != task]
        classes = [name.holding(code.here(name).imported().value) for name in named]
    except UsageError:
        code.close()
        raise
    env = str(code.here(task)) if task else None
    _kept = code, task, Resumer(env, consent=Consent(classes, trust=True))
    return _kept[2]


def _parcel(folder: RunFolder) -> Parcel:
    config = folder.open(TRUSTING)
    task = [Code(config.environment.data["target"])] if config.environment.family == CODE else []
    return pack(task + config.code)


def _read(folder: RunFolder) -> Files:
    return {name: (folder.path / name).read_bytes() for name in FILES if folder.has(name)}


def _write(folder: RunFolder, files: Files) -> None:
    # The result goes last, since it marks the run as finished.
    for name in reversed(FILES):
        if name in files:
            folder.write(name, files[name])

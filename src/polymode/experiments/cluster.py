"""Doing jobs on a Ray cluster. A run's files travel with its task, so no disk is shared."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import jax
import msgspec

from polymode.envs.registry import CODE
from polymode.errors import RunError, UsageError
from polymode.experiments.jobs import Job, do_job
from polymode.experiments.progress import Tracker
from polymode.extras import require
from polymode.training.folder import FILES, RunFolder
from polymode.training.runs import Finisher
from polymode.training.signals import Interrupted, deferred_signals

# How often a run is started again after its process or machine was lost.
RETRIES = 3
Files = dict[str, bytes]


@dataclass(frozen=True)
class Cluster:
    """Where a cluster is, and what each run asks of it."""

    address: str
    cpus: int
    gpus: float


class Script(NamedTuple):
    """The file behind `file.py:factory`."""

    name: str
    text: bytes
    factory: str


def checked_cluster(address: str, cpus: int, gpus: Any) -> Cluster:
    require("ray", "A comparison on a cluster")
    try:
        share = float(gpus)
    except (TypeError, ValueError):
        share = -1
    if not 0 <= share <= 1:
        raise UsageError(f"gpus must be a share of one GPU, from 0 to 1, not {gpus!r}.")
    return Cluster(address, cpus, share)


def run_on_cluster(jobs: Sequence[Job], cluster: Cluster, tracker: Tracker) -> None:
    import ray

    ours = not ray.is_initialized()
    try:
        if ours:
            os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
            ray.init(cluster.address, logging_level=logging.ERROR)
    except (ConnectionError, ValueError, RuntimeError) as error:
        raise UsageError(f"Cannot reach a Ray cluster at {cluster.address}: {error}") from None
    try:
        _warn_if_none_fits(ray.nodes(), cluster, tracker)
        _share_out(jobs, cluster, tracker)
    finally:
        if ours:
            ray.shutdown()


def _warn_if_none_fits(nodes: list[dict[str, Any]], cluster: Cluster, tracker: Tracker) -> None:
    """Not an error, since a cluster may grow on demand."""
    offers = [node["Resources"] for node in nodes if node["Alive"]]
    if not any(o.get("CPU", 0) >= cluster.cpus and o.get("GPU", 0) >= cluster.gpus for o in offers):
        tracker.warn(f"Waiting for a machine with {cluster.cpus} CPUs and {cluster.gpus:g} GPUs.")


def _share_out(jobs: Sequence[Job], cluster: Cluster, tracker: Tracker) -> None:
    import ray

    # Ray gives a GPU task a new process each time unless told to keep it, and its compiled program.
    remote = ray.remote(
        num_cpus=cluster.cpus, num_gpus=cluster.gpus, max_calls=0, max_retries=RETRIES
    )
    task = remote(_finish_elsewhere)
    pending = {}
    for job in jobs:
        folder = RunFolder(job.path)
        pending[task.remote(job, _read(folder), _script(folder), cluster)] = job
        tracker.sent(job)
    with deferred_signals() as signals:
        try:
            while pending and not signals:
                for done in ray.wait(list(pending), timeout=0.5)[0]:
                    job = pending.pop(done)
                    try:
                        failure, files = ray.get(done)
                        _write(RunFolder(job.path), files)
                    except (ray.exceptions.RayError, RunError) as error:
                        failure = str(error).strip().splitlines()[-1]
                    tracker.ended(job, failure)
                tracker.tick()
        finally:
            for unfinished in pending:
                ray.cancel(unfinished, force=True)
    if signals:
        raise Interrupted("Stopped.", signals[0])


def _finish_elsewhere(
    job: Job, files: Files, script: Script | None, cluster: Cluster
) -> tuple[str | None, Files]:
    finisher, _ = _finisher(script, cluster)
    with TemporaryDirectory(prefix="polymode-") as path:
        folder = RunFolder(path)
        _write(folder, files)
        # Under another name, an environment does not inherit the run's options.
        options = folder.read_config().environment.options | job.options if script else job.options
        failure = do_job(msgspec.structs.replace(job, path=path, options=options), finisher)
        return failure, _read(folder)


@cache
def _finisher(
    script: Script | None, cluster: Cluster
) -> tuple[Finisher, TemporaryDirectory | None]:
    """One for the life of a worker, so that it compiles once for the seeds of a variant."""
    # Read when JAX first computes: its threads, and the share of a GPU that it claims.
    os.environ["PJRT_NPROC"] = str(cluster.cpus)
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if not cluster.gpus:
        jax.config.update("jax_platforms", "cpu")
    if script is None:
        return Finisher(), None
    home = TemporaryDirectory(prefix="polymode-task-")
    Path(home.name, script.name).write_bytes(script.text)
    return Finisher(f"{Path(home.name, script.name)}:{script.factory}"), home


def _script(folder: RunFolder) -> Script | None:
    definition = folder.read_config().environment
    source, _, factory = definition.data.get("target", "").rpartition(":")
    if definition.family != CODE or not source.endswith(".py"):
        return None
    return Script(Path(source).name, Path(source).read_bytes(), factory)


def _read(folder: RunFolder) -> Files:
    return {name: (folder.path / name).read_bytes() for name in FILES if folder.has(name)}


def _write(folder: RunFolder, files: Files) -> None:
    # The result goes last, since it marks the run as finished.
    for name in reversed(FILES):
        if name in files:
            folder.write(name, files[name])

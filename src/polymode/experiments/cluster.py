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

from polymode.envs.family import CODE
from polymode.errors import RunError, UsageError
from polymode.experiments.jobs import Job, do_job
from polymode.experiments.progress import Tracker
from polymode.extras import require
from polymode.runs.consent import TRUSTING, Consent
from polymode.runs.folder import FILES, RunFolder
from polymode.training.launch import Resumer
from polymode.training.signals import Interrupted, deferred_signals
from polymode.user_code import Code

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
    """The file behind a `file.py:name` of the run, and its text."""

    code: str
    text: bytes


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
        pending[task.remote(job, _read(folder), _scripts(folder), cluster)] = job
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
    job: Job, files: Files, scripts: tuple[Script, ...], cluster: Cluster
) -> tuple[str | None, Files]:
    with TemporaryDirectory(prefix="polymode-") as path:
        folder = RunFolder(path)
        _write(folder, files)
        definition = folder.read_config().environment
        task = definition.data["target"] if definition.family == CODE else None
        resumer, _ = _resumer(scripts, task, cluster)
        # Under another name, an environment does not inherit the run's options.
        options = definition.options | job.options if task else job.options
        failure = do_job(msgspec.structs.replace(job, path=path, options=options), resumer)
        return failure, _read(folder)


@cache
def _resumer(
    scripts: tuple[Script, ...], task: str | None, cluster: Cluster
) -> tuple[Resumer, TemporaryDirectory]:
    """One for the life of a worker, so that it compiles once for the seeds of a variant."""
    # Read when JAX first computes: its threads, and the share of a GPU that it claims.
    os.environ["PJRT_NPROC"] = str(cluster.cpus)
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if not cluster.gpus:
        jax.config.update("jax_platforms", "cpu")
    home, here = TemporaryDirectory(prefix="polymode-task-"), {}
    for named, text in scripts:
        path = Path(home.name, Path(Code(named).source).name)
        path.write_bytes(text)
        here[named] = f"{path}:{Code(named).name}"
    consent = Consent([code for named, code in here.items() if named != task], trust=True)
    return Resumer(here.get(task, task) if task else None, consent=consent), home


def _scripts(folder: RunFolder) -> tuple[Script, ...]:
    config = folder.open(TRUSTING)
    task = [Code(config.environment.data["target"])] if config.environment.family == CODE else []
    named = config.code + task
    return tuple(Script(str(code), code.file.read_bytes()) for code in named if code.file)


def _read(folder: RunFolder) -> Files:
    return {name: (folder.path / name).read_bytes() for name in FILES if folder.has(name)}


def _write(folder: RunFolder, files: Files) -> None:
    # The result goes last, since it marks the run as finished.
    for name in reversed(FILES):
        if name in files:
            folder.write(name, files[name])

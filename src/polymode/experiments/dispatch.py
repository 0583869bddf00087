"""Where jobs are done: on a cluster, in worker processes or in this process."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from signal import SIGINT
from typing import Any

import jax

from polymode import processes
from polymode.envs.family import CUSTOM
from polymode.envs.options import WORKER_OPTIONS
from polymode.envs.registry import Env
from polymode.errors import UsageError, whole_number
from polymode.experiments.cluster import Cluster, checked_cluster, run_on_cluster
from polymode.runs.config import RunConfig
from polymode.runs.consent import Consent
from polymode.runs.options import split_options
from polymode.training.resuming import Resumer
from polymode.training.signals import Interrupted
from polymode.training.workers.jobs import Job, MoreJobs, do_job, no_more
from polymode.training.workers.local import MAX_JOBS, checked_workers, run_in_workers
from polymode.training.workers.progress import Tracker


@dataclass(frozen=True)
class Resources:
    # Runs at once on this machine.
    workers: int
    cluster: Cluster | None


def checked_resources(jobs: int | None, ray: str | None, cpus: int, gpus: float) -> Resources:
    workers = checked_workers(jobs)
    cpus = whole_number("cpus", cpus, 1, MAX_JOBS)
    cluster = None if ray is None else checked_cluster(ray, cpus, gpus)
    if cluster is None and (cpus != 1 or gpus):
        raise UsageError("cpus and gpus are requests to a cluster. Give its address with --ray.")
    if cluster and jobs is not None:
        raise UsageError("A cluster runs as many jobs as fit. Leave out jobs, and set cpus.")
    # One process holds an accelerator's memory, so there the runs take turns.
    return Resources(workers if jax.default_backend() == "cpu" else 1, cluster)


class Dispatcher:
    """Does the jobs of runs on one environment. `configs` hold every class that they name."""

    def __init__(
        self,
        resources: Resources,
        env: Env,
        configs: Iterable[RunConfig],
        options: Mapping[str, Any],
    ) -> None:
        first, *_ = configs = list(configs)
        code, cluster = [code for config in configs for code in config.code], resources.cluster
        self.own_env = env if first.environment.family == CUSTOM else None
        self.consent = Consent(code, trust=True)
        # Whether another process can find everything by its name.
        self.named = self.own_env is None and all(own.importable for own in code)
        # For each job's `options`.
        self.overrides = {k: v for k, v in split_options(options)[0].items() if k in WORKER_OPTIONS}
        if cluster and not self.named:
            raise UsageError(
                "A cluster needs an environment and classes that have names, "
                "such as file.py:factory."
            )
        if cluster and "workers" in first.environment.options:
            self.overrides = {"workers": cluster.cpus} | self.overrides
        self.in_workers = self.named and processes.SUPPORTED and jax.default_backend() == "cpu"
        self._resources, self._resumer = resources, Resumer(self.own_env, consent=self.consent)

    def run(self, jobs: Sequence[Job], tracker: Tracker, more: MoreJobs = no_more) -> None:
        if cluster := self._resources.cluster:
            run_on_cluster(jobs, cluster, tracker, more)
        elif self.in_workers:
            count = min(self._resources.workers, tracker.total - tracker.done)
            run_in_workers(jobs, count, tracker, more)
        else:
            for job in chain(jobs, iter(more, None)):
                tracker.started(job)
                tracker.ended(job, do_job(job, self._resumer))


@contextmanager
def repeatable(tracker: Tracker, what: str, overwrite: bool) -> Iterator[None]:
    """Says, on Ctrl-C, how to go on."""
    try:
        yield
    except KeyboardInterrupt as stop:
        again = "Repeat the command" + " without --overwrite" * overwrite
        message = f"Stopped after {tracker.done} of {tracker.total} {what}. {again} to go on."
        raise Interrupted(message, getattr(stop, "signal_number", SIGINT)) from None

"""Which job a free worker takes, so that variants are compiled as seldom as pays."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from polymode.training.workers.jobs import Job


class Schedule:
    def __init__(self, jobs: Iterable[Job]) -> None:
        self.waiting = list(jobs)
        self._seconds: dict[str, list[float]] = defaultdict(list)

    def take(self, compiled: str | None, busy: Iterable[str]) -> Job | None:
        """One of the variant that it has compiled; else of a free one; else it helps another."""
        left, workers = Counter(job.variant for job in self.waiting), Counter(busy)

        def pays(variant: str) -> bool:
            if variant == compiled or not workers[variant] or not self._seconds[variant]:
                return True
            # The slowest run had to compile, as this one would. The others might be done by then.
            times = self._seconds[variant]
            return (left[variant] / workers[variant] + 0.5) * min(times) > max(times)

        variant = min(
            filter(pays, left), key=lambda v: (v != compiled, workers[v], -left[v]), default=None
        )
        job = next((job for job in self.waiting if job.variant == variant), None)
        if job is not None:
            self.waiting.remove(job)
        return job

    def timed(self, job: Job, seconds: float) -> None:
        self._seconds[job.variant].append(seconds)

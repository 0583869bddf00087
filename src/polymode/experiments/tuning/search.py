"""A search in progress. It hands out one stage of a trial at a time, and hears how that ended."""

from pathlib import Path
from typing import Any

from polymode.analysis.records import choices, setting_text
from polymode.errors import UsageError
from polymode.experiments.plan import write_plan
from polymode.experiments.tuning.sampler import suggest
from polymode.experiments.tuning.space import Choices, Configure, Space, as_json
from polymode.experiments.tuning.trials import (
    STAGE_PERCENTS,
    Score,
    Trial,
    falls_behind,
    read_trials,
    write_trials,
)
from polymode.runs.config import RunConfig
from polymode.runs.folder import RESULT, RunFolder
from polymode.training.workers.jobs import Job, note_outcome
from polymode.training.workers.progress import Tracker

TRIALS = "trials"
# In the cause of a run that met a NaN.
_DIVERGED = "is not finite"


class Search(Tracker):
    """`options` are those of each job. Call with the root's lock held."""

    def __init__(
        self,
        root: RunFolder,
        space: Space,
        configure: Configure,
        count: int,
        options: dict[str, Any],
        quiet: bool,
    ) -> None:
        self._root, self._space, self._configure, self._options = root, space, configure, options
        self._defaults = defaults = configure({})
        self.trials = read_trials(root, space)
        # Refuses a folder that holds a search with other steps or settings.
        write_plan(root.path, {Path(TRIALS, "trial-0"): defaults}, overwrite=False)
        if not self.trials:
            self.trials.append(Trial(0, {key: as_json(choices(defaults)[key]) for key in space}))
        self._waiting = [trial for trial in self.trials if trial.state in ("running", "failed")]
        for trial in self._waiting:
            trial.state, trial.cause = "running", None
        self._save()
        done = len(self.trials) - len(self._waiting)
        super().__init__(max(count, len(self.trials)), done, defaults.steps, quiet)

    def config_of(self, trial: Trial) -> RunConfig:
        if not trial.number:
            return self._defaults
        values = dict(trial.settings)
        for key, dimension in self._space.items():
            if isinstance(dimension, Choices):
                values[key] = dimension.values[dimension.index(values[key])]
        return self._configure(values)

    def next_job(self) -> Job | None:
        while trial := self._waiting.pop(0) if self._waiting else self._new_trial():
            try:
                config = self.config_of(trial)
            except UsageError as error:
                self._close(trial, str(error))
                continue
            write_plan(self._root.path, {Path(TRIALS, trial.name): config}, overwrite=False)
            path = self._root.path / TRIALS / trial.name
            return Job(str(path), TRIALS, self._options, self._stage_end(len(trial.scores)))
        return None

    def ended(self, job: Job, failure: str | None) -> None:
        self._running = [other for other in self._running if other != job]
        note_outcome(job, failure)
        trial = next(trial for trial in self.trials if trial.name == Path(job.path).name)
        if failure is None:
            self._judge(trial, RunFolder(job.path))
        if failure is None and trial.state == "running":
            self._waiting.insert(0, trial)
            self._save()
        else:
            self._close(trial, failure)

    def _new_trial(self) -> Trial | None:
        if len(self.trials) >= self.total:
            return None
        settings = suggest(self._space, self.trials, self._defaults.seed)
        if settings is None:
            self.total = len(self.trials)
            self.say(f"The space is used up after {self.total} trials.")
            return None
        self.trials.append(Trial(len(self.trials), settings))
        self._save()
        return self.trials[-1]

    def _stage_end(self, stage: int) -> int:
        return self.steps * STAGE_PERCENTS[stage] // 100

    def _judge(self, trial: Trial, folder: RunFolder) -> None:
        rows, finished = [r for r in folder.read_metrics() if "eval" in r], folder.has(RESULT)
        # With few evaluations, a run may reach its end within an earlier stage.
        for stage in range(len(trial.scores), len(STAGE_PERCENTS)):
            row = next(row for row in rows if row["steps"] >= self._stage_end(stage))
            scores = row["eval"]
            trial.scores.append(Score(row["steps"], scores["return"], scores.get("win_rate")))
            if not finished:
                break
        if finished:
            trial.state = "finished"
        elif falls_behind(trial, self.trials):
            trial.state = "stopped"

    def _close(self, trial: Trial, failure: str | None) -> None:
        if failure is None:
            last = trial.scores[-1]
            outcome = f"{last}" + f", stopped at step {last.steps:,}" * (trial.state == "stopped")
        else:
            trial.state, trial.cause = "diverged" if _DIVERGED in failure else "failed", failure
            outcome = f"{trial.state}. {failure}"
        self._save()
        self.done += 1
        settings = " ".join(setting_text(key, value) for key, value in trial.settings.items())
        self.say(f"[{self.done}/{self.total}] {trial.name} ({settings}): {outcome}")

    def _save(self) -> None:
        write_trials(self._root, self._space, self.trials)

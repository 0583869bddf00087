"""The run loop: plain Python over compiled chunks, with logs, evaluations and checkpoints."""

import json
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any

import jax
import numpy as np

from polymode.errors import RunError, UsageError
from polymode.play.episodes import PlayInterruptedError
from polymode.play.scores import merit, summarise
from polymode.processes import WorkerError
from polymode.runs import tensors
from polymode.runs.config import RunConfig
from polymode.runs.consent import remember
from polymode.runs.folder import BEST, CHECKPOINT, INIT, METRICS, POLICY, RESULT, RunFolder
from polymode.training.callbacks import Callback, Watcher
from polymode.training.distributed.devices import describe, machine
from polymode.training.eval_budget import episodes_to_play
from polymode.training.memory import sizing
from polymode.training.pace import Pace, stopwatch
from polymode.training.program import TROUBLE, Program, TrainState
from polymode.training.progress import ProgressDisplay
from polymode.training.reviews import reviewed, rounds_of
from polymode.training.signals import Interrupted, deferred_signals
from polymode.training.tracking.session import Tracking
from polymode.training.warm_start import with_weights

# Short enough for Ctrl-C to feel prompt, long enough for Python's share to vanish.
CHUNK_SECONDS = 0.5
# The default of `eval`, so that it repeats the last logged evaluation.
EVAL_SEED = 0
_METRICS = "state.metrics."


@dataclass
class History:
    """The part of a checkpoint that is not arrays."""

    rows: list[dict[str, Any]] = field(default_factory=list)
    best_row: int | None = None
    seconds: float = 0.0
    cpu_seconds: float = 0.0


class Trainer:
    """Takes the run in a locked folder from its checkpoint, or from its seed, to its end."""

    def __init__(
        self,
        folder: RunFolder,
        config: RunConfig,
        program: Program,
        callback: Callback | None = None,
    ) -> None:
        self.folder, self.config, self.program = folder, config, program
        self._clocks = time.monotonic(), program.cpu_seconds()
        if folder.has(CHECKPOINT):
            self.state, self.best, self.history = self._read_checkpoint()
        elif folder.has(METRICS):
            raise UsageError(f"The run folder is damaged: {folder.path / CHECKPOINT} is missing.")
        else:
            self.state, self.history = program.init(config.seed), History()
            if config.init is not None:
                learner = with_weights(program, self.state.learner, folder.path / INIT)
                self.state = self.state._replace(learner=learner)
            self.best = self._actor_copy()
        self._pace = Pace(config.settings.batch_steps)
        self._tracking, self._watcher = Tracking(folder, config), Watcher(callback, folder)
        self._signals: list[int] = []

    @property
    def steps(self) -> int:
        return self.program.steps(self.state)

    @property
    def updates(self) -> int:
        return int(self.state.position.updates)

    def finish(self, quiet: bool) -> None:
        config = self.config
        title = (
            f"{config.environment.name} {config.method} seed {config.seed} "
            f"on {describe(self.program.devices)} -> {self.folder.path}"
        )
        with (
            self._tracking,
            deferred_signals() as self._signals,
            ProgressDisplay(title, config.steps, quiet) as display,
        ):
            self.folder.upgrade()
            remember(config.environment, config.code)
            self._save()
            self._tracking.send(self.history.rows)
            try:
                # An evaluation that is cut short is played again when the run goes on.
                with self.program.running(), suppress(PlayInterruptedError):
                    self._train(display)
            except WorkerError:
                self._save()
                raise
            self._save()
            last = self.history.rows[-1] if self.history.rows else {}
            if "eval" in last and last["steps"] >= config.steps:
                self._write_result()
            self._watcher.raise_its_error()
        if self._signals:
            raise Interrupted(f"Stopped at step {self.steps:,}.", self._signals[0])

    def _train(self, display: ProgressDisplay) -> None:
        # A worker may have failed between an update and its evaluation.
        self._log_if_due()
        while self.steps < self.config.steps and not (self._signals or self._watcher.stopped):
            if time.monotonic() - self._saved_at >= self.config.settings.checkpoint_seconds:
                self._save()
            self._run_chunk()
            self._log_if_due()
            display.show(self.steps, self._score(), self._pace.speed, self._evaluating())

    @property
    def _counts(self) -> tuple[int, ...]:
        return (
            self.config.settings.logs,
            self.config.settings.evals,
            rounds_of(self.program, self.config.steps),
        )

    def _marks(self, steps: int) -> tuple[int, ...]:
        """How many of the run's logs, evaluations and rounds fall at or before `steps`."""
        return tuple(steps * count // self.config.steps for count in self._counts)

    def _run_chunk(self) -> None:
        """Chunks end at the first update past each mark, so logs do not depend on the clock."""
        settings, total = self.config.settings, self.config.steps
        passed = zip(self._marks(self.steps), self._counts, strict=True)
        mark = min(-(-(done + 1) * total // count) for done, count in passed if count)
        to_mark = -(-(mark - self.steps) // settings.batch_steps)
        in_time = int(CHUNK_SECONDS / (self._pace.seconds_per_update or CHUNK_SECONDS))
        updates = max(min(to_mark, in_time), 1)

        before = self.updates
        with stopwatch() as lap:
            self.state = self.program.run(self.state, np.int32(updates), np.float32(total))
            trouble = int(self.state.trouble)
        if trouble:
            raise RunError(
                f"Training stopped near step {self.steps:,}: {TROUBLE[trouble]} is not finite "
                f"(NaN or infinity). {self.folder.path} keeps the last good checkpoint, "
                f"from step {self._saved_steps:,}."
            )
        self._pace.trained(self.updates - before, lap.seconds)

    def _log_if_due(self) -> None:
        logged = self.history.rows[-1]["steps"] if self.history.rows else 0
        before, now = self._marks(logged), self._marks(self.steps)
        history = self.history
        if now == before:
            # The budget was cut to exactly the steps of the last row.
            if logged >= self.config.steps and "eval" not in history.rows[-1]:
                self._add_evaluation(history.rows[-1], len(history.rows) - 1)
            return
        row, unreviewed = self._window(), self.state
        try:
            if now[2] > before[2]:
                self._review(row)
            if now[1] > before[1]:
                self._add_evaluation(row, len(history.rows))
        except (PlayInterruptedError, WorkerError):
            # The row is not logged, so both happen again when the run goes on.
            self.state = unreviewed
            raise
        history.rows.append(row)
        self.state = self.program.start_window(self.state)
        self.folder.write_metrics(history.rows)
        self._tracking.send(history.rows)
        self._watcher.show(row)

    def _review(self, row: dict[str, Any]) -> None:
        self.state, distinct = reviewed(
            self.program, self.state, self.config, lambda: bool(self._signals)
        )
        if distinct is not None:
            row["distinct"] = distinct

    def _add_evaluation(self, row: dict[str, Any], number: int) -> None:
        config, history = self.config, self.history
        rows = [*history.rows[:number], row]
        if not (
            count := episodes_to_play(config.settings, config.steps, config.spec.max_steps, rows)
        ):
            return
        row["eval"] = self._evaluate(count)
        best = None if history.best_row is None else history.rows[history.best_row]["eval"]
        if best is None or merit(row["eval"]) >= merit(best):
            history.best_row, self.best = number, self._actor_copy()

    def _window(self) -> dict[str, Any]:
        """Metrics over the updates since the last row, and over nothing older."""
        self._tick()
        tally, sums = jax.device_get((self.state.tally, self.state.metrics))
        rows, updates, episodes = self.history.rows, self.updates, int(tally.episodes)
        row: dict[str, Any] = {
            "steps": self.steps,
            "updates": updates,
            "seconds": round(self.history.seconds, 3),
            "cpu_seconds": round(self.history.cpu_seconds, 3),
            "episodes": episodes,
            "return": float(tally.returns) / episodes if episodes else None,
        }
        if self.config.spec.has_wins:
            row["win_rate"] = int(tally.wins) / episodes if episodes else None
        in_window = updates - (rows[-1]["updates"] if rows else 0)
        return row | {name: float(total) / in_window for name, total in sums.items()}

    def _evaluate(self, count: int) -> dict[str, Any]:
        greedy = self.config.settings.eval_greedy
        with stopwatch() as lap:
            episodes = self.program.evaluate(
                self.state, count, EVAL_SEED, greedy, lambda: bool(self._signals)
            )
        self._pace.seconds_per_evaluation = lap.seconds
        return summarise(episodes) | {"seed": EVAL_SEED, "greedy": greedy}

    def _read_checkpoint(self) -> tuple[TrainState, Any, History]:
        path = self.folder.path / CHECKPOINT
        arrays, notes = tensors.read_arrays(path, self.config)
        # Whichever metrics it holds: the method may have gained or lost some since.
        names = [name.removeprefix(_METRICS) for name in arrays if name.startswith(_METRICS)]
        state = self.program.shapes._replace(metrics=dict.fromkeys(names, np.float32(0)))  # type: ignore[arg-type]
        like = {"state": state, "best": jax.eval_shape(self.program.actor, state)}
        saved = tensors.rebuild(arrays, like, partial(tensors.damaged, path))
        return saved["state"], saved["best"], History(**notes)

    def _save(self) -> None:
        self._tick()
        history, write = self.history, self.folder.write
        write(CHECKPOINT, tensors.encode({"state": self.state, "best": self.best}, asdict(history)))
        write(POLICY, tensors.encode(self.program.actor(self.state), {"steps": self.steps}))
        write(BEST, tensors.encode(self.best, {"steps": self._best_steps()}))
        self.folder.write_metrics(history.rows)
        self._saved_at, self._saved_steps = time.monotonic(), self.steps

    def _write_result(self) -> None:
        last = self.history.rows[-1]
        result = {name: last[name] for name in ("steps", "updates", "seconds", "cpu_seconds")}
        result |= {"eval": last["eval"], "best_steps": self._best_steps(), "machine": machine()}
        result |= {name: last[name] for name in ["distinct"] if name in last}
        if getattr(self.program.player.rules, "offers_shaping", False):
            result["offers_shaping"] = True
        self.folder.write(RESULT, (json.dumps(result, indent=2) + "\n").encode())

    def _best_steps(self) -> int:
        row = self.history.best_row
        return 0 if row is None else self.history.rows[row]["steps"]

    def _actor_copy(self) -> Any:
        # The next chunk reuses the state's buffers.
        return jax.tree.map(lambda x: jax.device_put(np.array(x)), self.program.actor(self.state))

    def _tick(self) -> None:
        clocks = time.monotonic(), self.program.cpu_seconds()
        self.history.seconds += clocks[0] - self._clocks[0]
        self.history.cpu_seconds += clocks[1] - self._clocks[1]
        self._clocks = clocks

    def _score(self) -> float | None:
        returns = (row["return"] for row in reversed(self.history.rows))
        return next((value for value in returns if value is not None), None)

    def _evaluating(self) -> float:
        """The seconds that the evaluations still to come will take."""
        settings, steps = self.config.settings, self.steps
        updates = -(-(self.config.steps - steps) // settings.batch_steps)
        count = max(min(settings.evals - self._marks(steps)[1], updates), 0)
        ended = sum(row["episodes"] for row in self.history.rows) + int(self.state.tally.episodes)
        # Until one has ended, episodes are at least as long as those in progress.
        length = min(steps / (ended or settings.num_envs), self.config.spec.max_steps)
        each = settings.eval_episodes * length
        if settings.eval_share:
            each = min(each, settings.eval_share * self.config.steps / settings.evals)
        return self._pace.evaluating(count, each)


def finish_run(
    folder: RunFolder,
    config: RunConfig,
    program: Program,
    root: RunFolder,
    quiet: bool,
    callback: Callback | None = None,
) -> None:
    """`root` is what the user should resume, which may be a folder of seeds."""
    try:
        Trainer(folder, config, program, callback).finish(quiet)
    except Interrupted as stop:
        message = f"{stop} Go on with `polymode resume {root.path}`."
        raise Interrupted(message, stop.signal_number) from None
    except WorkerError as error:
        advice = f"The checkpoint is saved. Go on with `polymode resume {root.path}`."
        raise RunError(f"{error}\n{advice}") from None
    except jax.errors.JaxRuntimeError as error:
        if "RESOURCE_EXHAUSTED" not in str(error) and "Out of memory" not in str(error):
            raise
        raise RunError(f"Training ran out of memory. Lower {sizing(config.settings)}.") from error

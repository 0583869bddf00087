"""Copying a run's metrics to TensorBoard and Weights & Biases."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, Protocol, Self

from polymode.errors import UsageError, unknown
from polymode.extras import require
from polymode.runs.config import RunConfig
from polymode.runs.folder import RunFolder
from polymode.training.tracking.trackers import TensorBoard, WeightsAndBiases

Row = dict[str, Any]


class Tracker(Protocol):
    def log(self, step: int, scalars: dict[str, float], age: float) -> None:
        """Every session begins again at the run's first row, which is `age` seconds old."""

    def close(self, failed: bool) -> None: ...


TRACKERS: dict[str, Callable[[RunFolder, RunConfig], Tracker]] = {
    "tensorboard": TensorBoard,
    "wandb": WeightsAndBiases,
}
_CLOCKS = "updates", "seconds", "cpu_seconds"


def checked_trackers(track: str | Iterable[str] | None) -> tuple[str, ...]:
    """The names, once each, if they are known and installed."""
    given = [track] if isinstance(track, str) else track or ()
    if not isinstance(given, Iterable):
        raise UsageError(f"track takes names ({', '.join(TRACKERS)}), not {track!r}.")
    names = tuple(dict.fromkeys(str(name).strip().lower() for name in given))
    for name in names:
        _check(name)
    return names


def _check(name: str) -> None:
    if name not in TRACKERS:
        raise unknown("tracker", name, TRACKERS)
    require(name, "Tracking")


def scalars_of(row: Row) -> dict[str, float]:
    """A row's numbers, grouped as `train/`, `time/` and `eval/`."""
    named = {f"{'time' if key in _CLOCKS else 'train'}/{key}": value for key, value in row.items()}
    named |= {f"eval/{key}": value for key, value in row.get("eval", {}).items()}
    for label in "train/steps", "eval/seed", "eval/greedy":
        named.pop(label, None)
    return {name: value for name, value in named.items() if isinstance(value, int | float)}


class Tracking:
    """A run's trackers. One that fails is dropped with a warning, and the run goes on."""

    def __init__(self, folder: RunFolder, config: RunConfig) -> None:
        self._folder, self._config = folder, config
        self._trackers: dict[str, Tracker] = {}
        self._sent = 0

    def __enter__(self) -> Self:
        for name in self._config.track:
            with self._surviving(name):
                _check(name)
                self._trackers[name] = TRACKERS[name](self._folder, self._config)
        return self

    def send(self, rows: Sequence[Row]) -> None:
        """Pass on whichever of the run's rows are new to this session."""
        for row in rows[self._sent :]:
            for name, tracker in list(self._trackers.items()):
                with self._surviving(name):
                    tracker.log(row["steps"], scalars_of(row), rows[-1]["seconds"] - row["seconds"])
        self._sent = len(rows)

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        for name in list(self._trackers):
            with self._surviving(name):
                self._trackers.pop(name).close(failed=error is not None)

    @contextmanager
    def _surviving(self, name: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            cause = " ".join(str(error).split()).rstrip(".") or type(error).__name__
            print(
                f"polymode: warning: {name} failed, and the run goes on without it: {cause}.",
                file=sys.stderr,
            )
            if name in self._trackers:
                with suppress(Exception):
                    self._trackers.pop(name).close(failed=True)

"""A run folder as users hold it."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from polymode.play.advice import advice_for
from polymode.play.frames import curve_cells, frame, score_cells
from polymode.play.policy import Policy, load
from polymode.runs.consent import GivenCode, classes_trained_here
from polymode.runs.folder import METRICS, RESULT, RunFolder

if TYPE_CHECKING:
    from pandas import DataFrame

Location = str | PathLike[str]


class Run:
    """A run folder. It can be passed wherever a path can."""

    def __init__(self, path: Location) -> None:
        self._folder = RunFolder(path)
        config = self._folder.read_config()
        self.path: Path = self._folder.path
        self.env: str = config.environment.name
        self.method: str = config.method
        self.seed: int = config.seed

    @property
    def metrics(self) -> list[dict[str, Any]]:
        """The rows of `metrics.jsonl` so far."""
        return self._folder.read_metrics()

    @property
    def result(self) -> dict[str, Any] | None:
        """Steps, time and the final evaluation. None until the run has finished."""
        return self._folder.read_result() if self._folder.has(RESULT) else None

    @property
    def advice(self) -> dict[str, str]:
        """What to try, under the key "no_reward", "still_rising", "one_mode" or "full"."""
        if (result := self.result) is None or not self._folder.has(METRICS):
            return {}
        config = self._folder.read_config()
        return advice_for(self.path, config, self.metrics, result.get("offers_shaping", False))

    def curves(self) -> "DataFrame":
        """The metrics as a pandas table, with evaluations as `eval_return` and so on."""
        rows = self.metrics if self._folder.has(METRICS) else []
        return frame(((self._names, curve_cells(row)) for row in rows), [*self._names, "steps"])

    def scores(self) -> "DataFrame":
        """The final evaluation as a pandas table: one row, or none until the run has finished."""
        lines = [(self._names, score_cells(result))] if (result := self.result) else []
        return frame(lines, [*self._names, "steps", "return"])

    @property
    def _names(self) -> dict[str, Any]:
        return {"env": self.env, "method": self.method, "seed": self.seed}

    def policy(self, best: bool = False, code: GivenCode = None) -> Policy:
        """As `load`, which is given the classes that this process has trained with."""
        return load(self.path, best=best, code=classes_trained_here() if code is None else code)

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

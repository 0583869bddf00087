"""A run folder as users hold it."""

from os import PathLike
from pathlib import Path
from typing import Any

from polymode.play.policy import Policy, load
from polymode.runs.consent import GivenCode, classes_trained_here
from polymode.runs.folder import RESULT, RunFolder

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
        return self._folder.read_metrics()

    @property
    def result(self) -> dict[str, Any] | None:
        """Steps, time and the final evaluation. None until the run has finished."""
        return self._folder.read_result() if self._folder.has(RESULT) else None

    def policy(self, best: bool = False, code: GivenCode = None) -> Policy:
        """As `load`, which is given the classes that this process has trained with."""
        return load(self.path, best=best, code=classes_trained_here() if code is None else code)

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

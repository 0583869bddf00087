"""What `find_modes` returns."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from polymode.analysis.estimates import Measure
from polymode.envs.matrix.table import PayoffTable

Verdict = Literal["incompatible", "compatible", "unequal", "unclear"]


@dataclass(frozen=True, eq=False)
class Strategy:
    """How one run plays with its own teammates."""

    # `return`; `win_rate` where there are wins; `modes_covered` and `effective_modes` in one step.
    scores: dict[str, Measure]
    # One-step games: in nats, for each place in the order of choosing.
    entropies: tuple[Measure, ...] = ()
    # One-step games: the exact chance of every joint action, unless there are too many to keep.
    joint: NDArray[np.float64] | None = None
    shares: dict[str, Measure] = field(default_factory=dict)
    behaviour: dict[str, Measure] = field(default_factory=dict)

    def as_dict(self) -> dict[str, Any]:
        return {
            **_plain(self.scores),
            "entropies": [entropy.as_dict() for entropy in self.entropies],
            "joint": None if self.joint is None else self.joint.tolist(),
            "shares": _plain(self.shares),
            "behaviour": _plain(self.behaviour),
        }


@dataclass(frozen=True, eq=False)
class CrossPlay:
    """Entry `[i, j]` is for teams with agent 0 from run i, and some of the others from run j."""

    returns: NDArray[np.float64]
    # Half the width of each return's 95% interval; None where the matrix is exact.
    margins: NDArray[np.float64] | None
    win_rates: NDArray[np.float64] | None
    verdict: Verdict
    explanation: str

    @property
    def exact(self) -> bool:
        return self.margins is None

    def as_dict(self) -> dict[str, Any]:
        matrices = {"returns": self.returns, "margins": self.margins, "win_rates": self.win_rates}
        return {
            **{name: None if x is None else x.tolist() for name, x in matrices.items()},
            "exact": self.exact,
            "verdict": self.verdict,
            "explanation": self.explanation,
        }


@dataclass(frozen=True, eq=False)
class Modes:
    """The strategies of some runs on one task. `names`, `paths` and `strategies` run in step."""

    env: str
    names: tuple[str, ...]
    paths: tuple[Path, ...]
    strategies: tuple[Strategy, ...]
    # Among the first runs, if there are very many. None for one run, or for a team of one.
    cross_play: CrossPlay | None
    # One-step games: the number of optimal joint actions, and the payoff if it can be listed.
    optima: int | None
    table: PayoffTable | None
    # Behind each estimate; None if everything is exact.
    episodes: int | None
    greedy: bool

    @property
    def incompatible(self) -> bool:
        """Whether cross-play showed that the task has incompatible modes."""
        return self.cross_play is not None and self.cross_play.verdict == "incompatible"

    def as_dict(self) -> dict[str, Any]:
        """What `polymode modes --json` prints."""
        runs = zip(self.names, self.paths, self.strategies, strict=True)
        return {
            "env": self.env,
            "optima": self.optima,
            "episodes": self.episodes,
            "greedy": self.greedy,
            "runs": [
                {"name": name, "path": str(path), **own.as_dict()} for name, path, own in runs
            ],
            "cross_play": self.cross_play and self.cross_play.as_dict(),
            "incompatible": self.incompatible,
        }


def _plain(measures: dict[str, Measure]) -> dict[str, Any]:
    return {name: measure.as_dict() for name, measure in measures.items()}

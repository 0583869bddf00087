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
class Mode:
    # Who plays it: a run's number and, if that holds several, the number of its strategy.
    members: tuple[tuple[int, int | None], ...]
    # Of all that was grouped, the weak included.
    share: float
    # The return of its best member.
    score: float
    # Where it lies on a map on which similar modes are near.
    place: tuple[float, float]

    def as_dict(self) -> dict[str, Any]:
        members = [{"run": run, "strategy": strategy} for run, strategy in self.members]
        return {"members": members, "share": self.share, "return": self.score, "place": self.place}


@dataclass(frozen=True, eq=False)
class Groups:
    """The different good ways of playing, found without labels."""

    # What was grouped, and how many. Joint actions are the optimal ones of a one-step game.
    unit: Literal["strategies", "runs", "episodes", "joint actions"]
    count: int
    # Empty if nothing clearly beats random play.
    modes: tuple[Mode, ...]
    # How far below the best a return may be.
    margin: float
    # As in `CrossPlay.returns`, among the first modes if there are very many.
    cross_play: NDArray[np.float64] | None

    @property
    def mixed_return(self) -> float | None:
        """The mean over teams whose agents come from two modes."""
        matrix = self.cross_play
        return None if matrix is None else float(matrix[~np.eye(len(matrix), dtype=bool)].mean())

    @property
    def clash(self) -> bool:
        """Whether mixing some two modes, both ways round, costs more than the margin."""
        if (matrix := self.cross_play) is None:
            return False
        weaker = np.minimum.outer(matrix.diagonal(), matrix.diagonal())
        return bool(((matrix + matrix.T) / 2 < weaker - self.margin).any())

    def of_run(self, run: int) -> dict[str, Any]:
        """How many of the modes it plays and, if it holds strategies, the first for each."""
        held = [[own for at, own in mode.members if at == run] for mode in self.modes]
        firsts: list[Any] = [own[0] for own in held if own]
        numbered = self.unit == "strategies" and None not in firsts
        return {"distinct": len(firsts), "kept": sorted(firsts) if numbered else None}

    def as_dict(self) -> dict[str, Any]:
        return {
            "unit": self.unit,
            "count": self.count,
            "margin": self.margin,
            "modes": [mode.as_dict() for mode in self.modes],
            "cross_play": None if self.cross_play is None else self.cross_play.tolist(),
        }


@dataclass(frozen=True, eq=False)
class Modes:
    """The strategies of some runs on one task. `names`, `paths` and `strategies` run in step."""

    env: str
    names: tuple[str, ...]
    paths: tuple[Path, ...]
    strategies: tuple[Strategy, ...]
    #: Among the first runs, if there are very many. None for one run, or for a team of one.
    cross_play: CrossPlay | None
    #: One-step games: the number of optimal joint actions, and the payoff if it can be listed.
    optima: int | None
    table: PayoffTable | None
    #: Behind each estimate; None if everything is exact.
    episodes: int | None
    greedy: bool
    #: None if they were not asked for, or if there is no telling how many modes there are.
    groups: Groups | None = None

    @property
    def distinct(self) -> int | None:
        """How many different good modes the runs play between them."""
        return None if self.groups is None else len(self.groups.modes)

    @property
    def kept(self) -> list[int] | None:
        """For one `discover` run: the number of a strategy for each of its modes."""
        return self._of_run(0)["kept"] if len(self.names) == 1 else None

    def _of_run(self, run: int) -> dict[str, Any]:
        return self.groups.of_run(run) if self.groups else {"distinct": None, "kept": None}

    @property
    def incompatible(self) -> bool:
        """Whether cross-play showed that the task has incompatible modes."""
        return self.cross_play is not None and self.cross_play.verdict == "incompatible"

    def as_dict(self) -> dict[str, Any]:
        """What `polymode modes --json` prints."""
        runs = enumerate(zip(self.names, self.paths, self.strategies, strict=True))
        return {
            "env": self.env,
            "optima": self.optima,
            "episodes": self.episodes,
            "greedy": self.greedy,
            "runs": [
                {"name": name, "path": str(path), **own.as_dict(), **self._of_run(run)}
                for run, (name, path, own) in runs
            ],
            "cross_play": self.cross_play and self.cross_play.as_dict(),
            "incompatible": self.incompatible,
            "distinct": self.distinct,
            "kept": self.kept,
            "groups": self.groups and self.groups.as_dict(),
        }


def _plain(measures: dict[str, Measure]) -> dict[str, Any]:
    return {name: measure.as_dict() for name, measure in measures.items()}

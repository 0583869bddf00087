"""The parts of an analysis."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Table = NDArray[np.float64]
JointAction = tuple[int, ...]


@dataclass(frozen=True)
class Bounds:
    """A figure that lies between two values, and is exact when they are equal."""

    lower: float
    upper: float

    @property
    def exact(self) -> float | None:
        return self.lower if self.lower == self.upper else None


@dataclass(frozen=True)
class Greedy:
    """The true payoff of the joint actions that tie as a fit's greedy choice."""

    worst: float
    mean: float
    best: float
    choices: int
    always_optimal: bool


@dataclass(frozen=True, eq=False)
class Fit:
    """`values` has the error `sse.upper`. `greedy` is known only when the error is exact."""

    values: Table
    sse: Bounds
    greedy: Greedy | None

    @property
    def acts_optimally(self) -> bool:
        return self.greedy is not None and self.greedy.always_optimal


@dataclass(frozen=True, eq=False)
class SharedPolicy:
    """What one distribution for all agents can earn. `policies[agent]` earn `value.lower`."""

    value: Bounds
    policies: tuple[Table, ...]
    reaches_optimum: bool


@dataclass(frozen=True)
class Counterexample:
    """Two modes, and a mix of their actions that is not one."""

    first: JointAction
    second: JointAction
    mix: JointAction

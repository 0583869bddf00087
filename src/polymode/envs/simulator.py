"""What a hosted simulator provides: one game, in NumPy."""

from abc import ABC, abstractmethod
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from polymode.spec import Spec

# The time limit of a simulator that states none. The check refuses one that reaches it.
ASSUMED_LIMIT = 10_000


class Sight(NamedTuple):
    """`obs` is `[agent, feature]`, `legal` is `[agent, action]` and `state` is `[feature]`."""

    obs: ArrayLike
    legal: ArrayLike
    state: ArrayLike


class Bounds(NamedTuple):
    """The lowest and the highest value of each entry, `[2, feature]`, where they are known."""

    obs: ArrayLike | None = None
    state: ArrayLike | None = None


class Result(NamedTuple):
    """What a step of a `Simulator` earned the team, and whether it ended the episode."""

    reward: float
    terminated: bool = False
    truncated: bool = False
    won: bool = False
    #: The simulator lost the episode. It counts neither in learning nor in statistics.
    broken: bool = False
    #: A reward that training may learn from, and that no score counts.
    shaping: float | None = None


class Simulator(ABC):
    """One game in any Python, which worker processes play.

    An agent with no legal action sits the step out, and its action means nothing.
    """

    spec: Spec

    @abstractmethod
    def reset(self, seed: int) -> None:
        """Begin an episode, whose chance depends only on `seed`."""

    @abstractmethod
    def step(self, actions: NDArray) -> Result:
        """Play one action for each agent."""

    @abstractmethod
    def observe(self) -> Sight:
        """Called after each reset and step, unless the step terminated the episode."""

    def last_sight(self) -> Sight | None:
        """Where a terminated episode ended, which tells modes apart. None if that is unknown."""
        # `observe` was never promised to work here.
        with suppress(Exception):
            return self.observe()
        return None

    def input_bounds(self) -> Bounds:
        """They only guide the scaling of inputs, and may be infinite or loose."""
        return Bounds()

    def behaviour(self) -> dict[str, tuple[float, float]]:
        """For the episode that has just ended: each figure's numerator and denominator."""
        return {}

    def draw(self) -> NDArray[np.uint8] | None:
        """A picture, `[height, width, 3]`, if the simulator can make one."""
        return None

    def _keep_state_size(self, size: int) -> None:  # noqa: B027
        """An adapter that can choose its global state takes the one that a run recorded."""

    def close(self) -> None:  # noqa: B027
        """Free whatever the simulator holds."""

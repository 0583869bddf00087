"""What every trained team has in common."""

from abc import abstractmethod
from typing import NamedTuple

import equinox as eqx
from jaxtyping import Array, Float, PRNGKeyArray, Shaped

from polymode.types import View


class Noise(NamedTuple):
    """All the chance in one step of play. None or zeros give the most likely actions."""

    actions: Float[Array, "env seat action"] | None = None
    # Sorting it gives each seat's place in the order of choosing.
    order: Float[Array, "env seat"] | None = None


class Lineup(eqx.Module):
    """Whatever can play every seat of a game."""

    @property
    @abstractmethod
    def memory_size(self) -> int:
        """Numbers that each seat carries from step to step. All zeros is a blank memory."""

    @abstractmethod
    def play(
        self, view: View, memory: Array, key: PRNGKeyArray, greedy: bool
    ) -> tuple[Array, Array]: ...


class Actor(Lineup):
    """The weights that are saved as a policy, and how they play once training is over."""

    @abstractmethod
    def play_given(
        self, view: View, memory: Float[Array, "env seat memory"], noise: Noise
    ) -> tuple[Shaped[Array, "env seat *part"], Float[Array, "env seat memory"]]: ...

    def draw(self, view: View, key: PRNGKeyArray) -> Noise:
        return Noise()

    def play(
        self, view: View, memory: Array, key: PRNGKeyArray, greedy: bool
    ) -> tuple[Array, Array]:
        return self.play_given(view, memory, Noise() if greedy else self.draw(view, key))

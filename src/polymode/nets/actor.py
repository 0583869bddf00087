"""What every trained team has in common."""

from abc import abstractmethod

import equinox as eqx
from jaxtyping import Array, Float, PRNGKeyArray, Shaped

from polymode.types import View


class Actor(eqx.Module):
    """The weights that are saved as a policy, and how they play once training is over."""

    @property
    @abstractmethod
    def memory_size(self) -> int:
        """Numbers that each seat carries from step to step. All zeros is a blank memory."""

    @abstractmethod
    def play(
        self, view: View, memory: Float[Array, "env seat memory"], key: PRNGKeyArray, greedy: bool
    ) -> tuple[Shaped[Array, "env seat *part"], Float[Array, "env seat memory"]]: ...

"""A one-step game's payoff, written out in full."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

MAX_CELLS = 1_000_000

# Payoffs closer than this share of the table's range are a tie: 0.1 + 0.2 ties with 0.3.
TIE = 1e-9


@dataclass(frozen=True, eq=False)
class PayoffTable:
    """`payoff[a1, ..., aN]` is the team's reward; `actions[i][a]` names agent i's action a."""

    payoff: NDArray[np.float64]
    agents: tuple[str, ...]
    actions: tuple[tuple[str, ...], ...]

    @classmethod
    def unlabelled(cls, payoff: NDArray) -> "PayoffTable":
        return cls(
            np.asarray(payoff, np.float64),
            tuple(f"agent {index}" for index in range(payoff.ndim)),
            tuple(tuple(map(str, range(count))) for count in payoff.shape),
        )

    @property
    def optimal(self) -> NDArray[np.bool_]:
        """Which joint actions are modes."""
        return self.payoff >= self.payoff.max() - TIE * np.ptp(self.payoff)

"""One-step games as compiled environments. A win is an optimal joint action."""

from abc import abstractmethod
from math import factorial, prod

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, PRNGKeyArray

from polymode.envs.base import Environment, ending
from polymode.envs.matrix.table import MAX_CELLS, PayoffTable
from polymode.errors import UsageError
from polymode.types import Observation, Outcome, Spec

MAX_PLAYERS = 16
# Training is in float32, and sums a batch of rewards.
PAYOFF_RANGE = 1e-25, 1e30


class OneStepGame(Environment[Array]):
    """Nothing is there to see, so every observation is the constant 1."""

    def __init__(self, action_counts: tuple[int, ...]) -> None:
        self.spec = Spec(action_counts, obs_size=1, state_size=1, max_steps=1, has_wins=True)

    @abstractmethod
    def table(self) -> PayoffTable: ...

    def count_modes(self) -> int:
        return int(self.table().optimal.sum())

    def reset(self, key: PRNGKeyArray, games: int) -> Array:
        return jnp.zeros(games, bool)

    def observe(self, state: Array) -> Observation:
        games = len(state)
        legal = np.arange(self.spec.actions) < np.array(self.spec.action_counts)[:, None]
        obs = jnp.ones((games, self.spec.agents, 1), bool)
        return Observation(obs, jnp.broadcast_to(legal, (games, *legal.shape)), obs[:, 0])

    def _all_legal(self, actions: Int[Array, "env agent"]) -> Array:
        return ((actions >= 0) & (actions < np.array(self.spec.action_counts))).all(-1)


class Permutation(OneStepGame):
    """N players with N actions each earn 1 if all their actions differ. Two players make XOR."""

    def __init__(self, players: int) -> None:
        if not 2 <= players <= MAX_PLAYERS:
            raise UsageError(f"The permutation game has 2 to {MAX_PLAYERS} players, not {players}.")
        super().__init__((players,) * players)

    def step(self, state: Array, actions: Array, key: PRNGKeyArray) -> tuple[Array, Outcome]:
        won = (actions[:, :, None] == jnp.arange(self.spec.actions)).any(1).all(-1)
        return state, ending(won, True, won)

    def count_modes(self) -> int:
        return factorial(self.spec.agents)

    def table(self) -> PayoffTable:
        counts = self.spec.action_counts
        if prod(counts) > MAX_CELLS:
            raise UsageError(
                f"permutation:{len(counts)} has {prod(counts):,} joint actions, "
                f"and a payoff table holds at most {MAX_CELLS:,}."
            )
        taken = np.bitwise_or.reduce(1 << np.indices(counts, np.int16), axis=0)
        return PayoffTable.unlabelled(taken == (1 << len(counts)) - 1)


class TableGame(OneStepGame):
    """A payoff table. An action out of range earns the table's lowest payoff."""

    def __init__(self, table: PayoffTable) -> None:
        _check_fits_float32(table)
        super().__init__(table.payoff.shape)
        self._table = table

    def step(self, state: Array, actions: Array, key: PRNGKeyArray) -> tuple[Array, Outcome]:
        payoff = self._table.payoff
        cell = jnp.ravel_multi_index(tuple(actions.T), payoff.shape, mode="clip")
        legal = self._all_legal(actions)
        reward = jnp.where(legal, jnp.asarray(payoff.ravel(), jnp.float32)[cell], payoff.min())
        return state, ending(reward, True, legal & jnp.asarray(self._table.optimal.ravel())[cell])

    def table(self) -> PayoffTable:
        return self._table


def _check_fits_float32(table: PayoffTable) -> None:
    payoff, (smallest, largest) = table.payoff, PAYOFF_RANGE
    size = np.abs(payoff).max()
    if size > largest or 0 < size < smallest:
        raise UsageError(
            f"The largest payoff has size {size:g}, and training needs one between {smallest:g} "
            f"and {largest:g}. Multiply the table by a constant; that keeps its best strategies."
        )
    others = payoff[~table.optimal]
    if others.size and np.float32(others.max()) == np.float32(payoff.max()):
        raise UsageError(
            f"The best payoff ({float(payoff.max())!r}) and the next ({float(others.max())!r}) are "
            "equal in the 7 digits that training keeps. Subtract the best payoff from every cell "
            "to tell them apart, or round the table if they are meant to tie."
        )

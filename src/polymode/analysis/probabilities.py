"""Asking a policy for its action probabilities in a one-step game."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from numpy.typing import NDArray

from polymode.envs.matrix.games import OneStepGame
from polymode.nets.actors.base import Actor
from polymode.nets.distributions import Categorical
from polymode.play.preprocessing import Preprocessor
from polymode.randomness import new_key
from polymode.types import Outcome

ROWS_AT_ONCE = 4096
UNCHOSEN = -1


class ActionProbabilities:
    """Serves all runs that share a preprocessor, and compiles once for each shape of network."""

    def __init__(
        self, rules: OneStepGame, preprocessor: Preprocessor, greedy: bool = False
    ) -> None:
        self.rules, self.preprocessor, self.greedy = rules, preprocessor, greedy
        self._conditionals = jax.jit(self._of_each_row)
        self.outcomes = jax.jit(self._outcomes)

    def shuffles(self, actor: Actor) -> bool:
        """Whether the agents choose in a random order."""
        return actor.random_order and not self.greedy

    def given(self, actor: Actor, seats: NDArray, heard: NDArray) -> NDArray[np.float64]:
        """`[row, action]` for agent `seats[row]`, once the team has chosen `heard[row, agent]`."""
        if not actor.autoregressive:
            agents = np.arange(self.rules.spec.agents)
            silence = np.full((len(agents), len(agents)), UNCHOSEN)
            return self._sharpened(self._conditionals(actor, agents, silence))[seats]
        rows, size = len(seats), min(len(seats), ROWS_AT_ONCE)
        # The last batch is filled up with earlier rows, so that all have one shape.
        batches = (np.arange(-(-rows // size) * size) % rows).reshape(-1, size)
        parts = [self._conditionals(actor, seats[batch], heard[batch]) for batch in batches]
        return self._sharpened(np.concatenate(parts)[:rows])

    def along(self, actor: Actor, actions: NDArray, orders: NDArray) -> NDArray[np.float64]:
        """The chance of each row of `actions`, if the agents choose in that row of `orders`."""
        rows, heard = np.arange(len(actions)), np.full_like(actions, UNCHOSEN)
        chance = np.ones(len(rows))
        for seats in orders.T:
            chance *= self.given(actor, seats, heard)[rows, actions[rows, seats]]
            heard[rows, seats] = actions[rows, seats]
        return chance

    def _sharpened(self, chances: NDArray | Array) -> NDArray[np.float64]:
        chances = np.asarray(chances, np.float64)
        if self.greedy:
            return np.eye(chances.shape[-1])[chances.argmax(-1)]
        return chances / chances.sum(-1, keepdims=True)

    def _outcomes(self, actions: Array) -> Outcome:
        key = new_key(0)
        return self.rules.step(self.rules.reset(key, len(actions)), actions, key)[1]

    def _of_each_row(self, actor: Actor, seats: Array, heard: Array) -> Array:
        view = self.preprocessor.look(
            self.rules, self.rules.reset(new_key(0), 1), jnp.ones(1, bool)
        )
        once = view, actor.encode(view, actor.blank_memory(1))[0]
        view, encoding = jax.tree.map(lambda x: jnp.repeat(x, len(seats), 0), once)
        policy = actor.conditional(view, encoding, seats, heard)
        assert isinstance(policy, Categorical)
        return policy.probs[:, 0]

"""Asking a policy for its action probabilities in a one-step game."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from numpy.typing import NDArray

from polymode.envs.matrix.games import OneStepGame
from polymode.nets.actor import Actor
from polymode.nets.distributions import Categorical
from polymode.nets.policies import AutoRegressiveActor, IndependentActor
from polymode.randomness import new_key
from polymode.training.seating import Seating
from polymode.types import Outcome, View

ROWS_AT_ONCE = 4096
UNCHOSEN = -1


class Chances:
    """One serves any number of runs, and compiles once for each shape of network."""

    def __init__(self, rules: OneStepGame, greedy: bool = False) -> None:
        self.rules, self.greedy = rules, greedy
        self._alone, self._hearing = jax.jit(self._of_each_seat), jax.jit(self._of_each_row)
        self.outcomes = jax.jit(self._outcomes)

    def shuffles(self, actor: Actor) -> bool:
        """Whether the agents choose in a random order."""
        return isinstance(actor, AutoRegressiveActor) and actor.random_order and not self.greedy

    def alone(self, actor: Actor) -> NDArray[np.float64]:
        """`[agent, action]`, for an actor whose agents do not hear each other."""
        return self._sharpened(self._alone(actor))

    def given(self, actor: Actor, seats: NDArray, heard: NDArray) -> NDArray[np.float64]:
        """`[row, action]` for agent `seats[row]`, once the team has chosen `heard[row, agent]`."""
        if not isinstance(actor, AutoRegressiveActor):
            return self.alone(actor)[seats]
        rows, size = len(seats), min(len(seats), ROWS_AT_ONCE)
        # The last batch is filled up with earlier rows, so that all have one shape.
        batches = (np.arange(-(-rows // size) * size) % rows).reshape(-1, size)
        parts = [self._hearing(actor, seats[batch], heard[batch]) for batch in batches]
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

    def _start(self, actor: Actor, games: int) -> tuple[View, Array]:
        seating = Seating(self.rules.spec, None, None, mover_only=False)
        view = seating.look(self.rules, self.rules.reset(new_key(0), games), jnp.ones(games, bool))
        return view, seating.blank_memory(games, actor.memory_size)

    def _of_each_seat(self, actor: Actor) -> Array:
        view, memory = self._start(actor, 1)
        if not isinstance(actor, IndependentActor):
            actions = actor.play(view, memory, new_key(0), True)[0]
            return jax.nn.one_hot(actions[0], self.rules.spec.actions)
        logits = actor.head(actor.torso.step(view, memory)[0], view.agent)
        return Categorical.from_logits(logits, view.legal).probs[0]

    def _of_each_row(self, actor: AutoRegressiveActor, seats: Array, heard: Array) -> Array:
        view, memory = self._start(actor, 1)
        once = view, actor.torso.step(view, memory)[0]
        view, encoding = jax.tree.map(lambda x: jnp.repeat(x, len(seats), 0), once)
        policy = actor.hearing(view, encoding, seats, heard)
        assert isinstance(policy, Categorical)
        return policy.probs[:, 0]

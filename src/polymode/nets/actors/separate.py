"""A network for each strategy, so that what one learns first does not decide for the others."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

from polymode.nets.actors.stochastic import IndependentActor, StochasticActor
from polymode.nets.torso import Torso
from polymode.stored import stored_as
from polymode.types import View

# A block of games passes through one network. Smaller ones waste fewer rows, but run slower.
BLOCKS_A_STRATEGY, LEAST_BLOCK = 4, 16


@stored_as(networks="networks")
class SeparateStrategies(StochasticActor):
    """Each game passes through its own strategy's network alone."""

    # Every weight has the strategies on a first axis.
    networks: IndependentActor

    def __init__(self, networks: IndependentActor) -> None:
        self.networks = networks

    def network(self, strategy: Array | int) -> IndependentActor:
        return jax.tree.map(lambda x: x[strategy], self.networks)

    @property  # type: ignore[misc]
    def torso(self) -> Torso:  # type: ignore[override]
        return self.networks.torso

    def blank_memory(self, games: int) -> Any:
        return None if self.torso.memory is None else self.network(0).blank_memory(games)

    @property
    def codes(self) -> np.ndarray:
        """Equal only for a strategy and its copies."""
        return np.asarray(jax.tree.leaves(self.networks.head)[0])

    draw, decide = IndependentActor.draw, IndependentActor.decide
    conditional, distributions = IndependentActor.conditional, IndependentActor.distributions

    def logits(self, views: View, memory: Any) -> Array:
        return jax.lax.scan(lambda own, view: self.encode(view, own)[::-1], memory, views)[1]

    def encode(self, view: View, memory: Any) -> tuple[Array, Any]:
        assert view.latent is not None
        strategy, inputs = view.latent.argmax(-1), (view._replace(latent=None), memory)
        if len(strategy) == 1:
            return self.network(strategy[0]).encode(*inputs)
        owners, members, places = _blocks(strategy, view.latent.shape[-1])
        blocks = owners, jax.tree.map(lambda x: x[members], inputs)
        outputs = jax.lax.map(lambda block: self.network(block[0]).encode(*block[1]), blocks)
        return jax.tree.map(lambda x: x.reshape(members.size, *x.shape[2:])[places], outputs)


def _blocks(strategy: Int[Array, " env"], strategies: int) -> tuple[Array, Array, Array]:
    """Each block's strategy and games, padded with game 0; and each game's place among them."""
    games = len(strategy)
    size = max(games // (BLOCKS_A_STRATEGY * strategies), min(LEAST_BLOCK, games // strategies), 1)
    count = (games + strategies * (size - 1)) // size
    ranks = jnp.cumsum(strategy[:, None] == jnp.arange(strategies), 0)
    ends = jnp.cumsum(needed := -(-ranks[-1] // size))
    places = size * (ends - needed)[strategy] + ranks[jnp.arange(games), strategy] - 1
    members = jnp.zeros(count * size, jnp.int32).at[places].set(jnp.arange(games))
    owners = (jnp.arange(count)[:, None] >= ends[:-1]).sum(-1)
    return owners, members.reshape(count, size), places

"""Sending each game through the one network, of several alike, that its strategy owns."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int

# A block of games passes through one network. Smaller ones waste fewer rows, but run slower.
BLOCKS_A_STRATEGY, LEAST_BLOCK = 4, 16


def routed(apply: Callable, networks: Sequence, strategy: Int[Array, " env"], *inputs: Any) -> Any:
    """`apply(network, *inputs)`, where inputs and outputs have the games on their first axis."""
    stacked = jax.tree.map(lambda *each: jnp.stack(each), *networks)

    def through(number: Array, inputs: tuple) -> Any:
        return apply(jax.tree.map(lambda x: x[number], stacked), *inputs)

    if len(strategy) == 1:
        return through(strategy[0], inputs)
    owners, members, places = _blocks(strategy, len(networks))
    blocks = owners, jax.tree.map(lambda x: x[members], inputs)
    outputs = jax.lax.map(lambda block: through(*block), blocks)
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

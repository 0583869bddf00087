"""Operations over the short unit axis, spelled out row by row.

On a CPU, XLA turns these into one vectorised loop over games. Its own reductions, gathers and
scatters over a leading axis are several times slower.
"""

import functools
import operator

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray


def total(rows: Array) -> Array:
    return functools.reduce(operator.add, list(rows))


def any_of(rows: Array) -> Array:
    return functools.reduce(operator.or_, list(rows))


def pick(rows: Array, index: Int[Array, "*shape env"], otherwise: float) -> Array:
    """`rows[index]` in each game, and `otherwise` where the index names no row."""
    picked = jnp.full(index.shape, otherwise, rows.dtype)
    for number, row in enumerate(rows):
        picked = jnp.where(index == number, row, picked)
    return picked


def lowest(rows: Array) -> Int[Array, "*shape"]:
    """The number of the lowest row: the last of equals, and -1 where all are infinite."""
    best = jnp.full(rows.shape[1:], jnp.finfo(rows.dtype).max)
    index = jnp.full(rows.shape[1:], -1)
    for number, row in enumerate(rows):
        index = jnp.where(row <= best, number, index)
        best = jnp.minimum(row, best)
    return index


def uniform_pair(
    key: PRNGKeyArray, rows: int, games: int
) -> tuple[Float[Array, "row env"], Float[Array, "row env"]]:
    """Two draws from (0, 1) for the price of one: each takes 16 bits of a random word."""
    words = jax.random.bits(key, (rows * games,), jnp.uint32).reshape(rows, games)
    high, low = (((half.astype(jnp.int32)) + 0.5) / 2**16 for half in (words >> 16, words & 0xFFFF))
    return high, low

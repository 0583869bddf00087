"""Sets and small records held in 32-bit words."""

from collections.abc import Sequence
from functools import reduce
from operator import or_
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax.lax import population_count
from jaxtyping import Array, Bool, UInt32

from polymode.fusion import apart

WORD = 32

Tree = TypeVar("Tree")

# A value and the number of low bits that it takes.
Field = tuple[UInt32[Array, "*batch"], int]


def word(value: Array | int) -> Array:
    return jnp.asarray(value).astype(jnp.uint32)


def bit(place: Array) -> Array:
    """The word with only this bit set, or 0 if the place lies outside the word."""
    return word(1) << word(place)


def lowest(count: Array) -> Array:
    """The word with its `count` lowest bits set."""
    return bit(count) - 1


def has(words: Array, place: Array) -> Array:
    return (words & bit(place)) != 0


def place_of(single_bit: Array) -> Array:
    return population_count(single_bit - 1)


def nth_set_bit(words: Array, n: Array) -> Array:
    """The place of the set bit that has n set bits below it, by bisection."""
    place = jnp.zeros_like(words)
    for stride in (16, 8, 4, 2, 1):
        place += word(population_count(words & lowest(place + stride)) <= n) * stride
    return place


def stored(words: Tree) -> Tree:
    """The same words, computed once and kept in memory.

    XLA's CPU compiler copies a chain of cheap operations into each of its readers, even across an
    `optimization_barrier`, but never across a loop. This loop inverts every bit twice.
    """

    def through_loop(tree: Tree) -> Tree:
        return jax.lax.fori_loop(0, 2, lambda _, tree: jax.tree.map(jnp.invert, tree), tree)

    return jax.lax.platform_dependent(words, cpu=through_loop, default=lambda tree: tree)


def expand(fields: Sequence[Field], by_column: bool = False) -> Bool[Array, "*batch bit"]:
    """The fields' bits end to end, lowest first.

    Fields are first packed into whole words, so that one broadcast writes the whole result. It is
    written `by_column` for a reader that transposes it, and XLA then drops both transpositions.
    """
    size = sum(width for _, width in fields)
    parts: list[list[Array]] = [[] for _ in range(-(-size // WORD))]
    start = 0
    for value, width in fields:
        index, shift = divmod(start, WORD)
        parts[index].append(value << shift)
        if shift + width > WORD:
            parts[index + 1].append(value >> (WORD - shift))
        start += width
    words = jnp.broadcast_arrays(*(reduce(or_, part) for part in parts))
    # Shifts, not masks: inside a loop, masks become a table that XLA reads many times slower.
    shifts, batch = jnp.arange(WORD, dtype=jnp.uint32), words[0].shape
    if by_column:
        packed = jnp.stack(words).reshape(len(words), 1, -1)
        bits = apart(lambda: ((packed >> shifts[:, None]) & 1) != 0)
        return bits.reshape(len(words) * WORD, -1)[:size].T.reshape(*batch, size)
    bits = stored(jnp.stack(words, axis=-1))[..., None] >> shifts
    return ((bits & 1) != 0).reshape(*batch, len(words) * WORD)[..., :size]

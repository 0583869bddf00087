"""Reading a standard observation, and counting the cards that it shows.

Observations come as columns, so that every operation runs along many of them at once. A *tally* is
one integer whose base-64 digits count all cards and those of each kind in `KINDS`, so that one sum
over faces gives every count.
"""

from functools import reduce
from itertools import accumulate
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Int, Shaped

from polymode.envs.hanabi.sizes import COLOURS, COPIES, FACES, KNOWLEDGE_SIZE, RANKS, Sizes

# The three statuses, and a card that one more play would make playable.
KINDS = "playable", "dead", "last copy", "next"
# More than there are cards.
BASE = 64

_RANK = np.arange(RANKS, dtype=np.int32)[:, None]


class Counts(NamedTuple):
    # The cards played in each colour, and the most that it can still reach.
    heights: Int[Array, "colour row"]
    reach: Int[Array, "colour row"]
    # The tally of one card of each face.
    tallies: Int[Array, "colour rank row"]
    # The tally of the copies that a card's holder cannot account for, as far as the observer knows.
    unseen: Int[Array, "player colour rank row"]
    # Counted from 1, with 0 for an empty slot.
    colours: Int[Array, "teammate slot row"]
    ranks: Int[Array, "teammate slot row"]


def sections(sizes: Sizes, obs: Shaped[Array, "feature row"]) -> dict[str, Array]:
    widths = sizes.sections
    return {
        name: obs[end - width : end]
        for (name, width), end in zip(widths.items(), accumulate(widths.values()), strict=True)
    }


def knowledge(sizes: Sizes, part: dict[str, Array]) -> tuple[Array, Array, Array]:
    """For `[player, slot]`: the faces that the card may have, and its named colour and rank."""
    known = part["knowledge"].reshape(sizes.players, sizes.hand, KNOWLEDGE_SIZE, -1)
    possible = known[:, :, :FACES].reshape(sizes.players, sizes.hand, COLOURS, RANKS, -1)
    return possible, known[:, :, FACES:-RANKS], known[:, :, -RANKS:]


def count(sizes: Sizes, part: dict[str, Array]) -> Counts:
    tops = whole(part["fireworks"]).reshape(COLOURS, RANKS, -1)
    heights = jnp.sum(tops * (_RANK + 1), 1)
    pile = whole(part["discards"]).reshape(COLOURS, sum(COPIES), -1)
    spans = zip(COPIES, accumulate(COPIES), strict=True)
    kept = jnp.stack([size - jnp.sum(pile[:, end - size : end], 1) for size, end in spans], 1)
    reach = reduce(jnp.minimum, [jnp.where(kept[:, r] > 0, RANKS, r) for r in range(RANKS)])

    away = _RANK - heights[:, None]
    left = kept - (away < 0)
    dead = (away < 0) | (reach[:, None] <= _RANK)
    kinds = away == 0, dead, ~dead & (left == 1), ~dead & (away == 1)
    places = enumerate(kinds, 1)
    tallies = reduce(jnp.add, [BASE**place * whole(kind) for place, kind in places]) + 1

    cards = whole(part["teammates"]).reshape(sizes.players - 1, sizes.hand, COLOURS, RANKS, -1)
    held = jnp.sum(cards, 1)
    # A teammate cannot see its own hand, so those cards are candidates again.
    unseen = left - jnp.sum(held, 0) + jnp.concatenate([jnp.zeros_like(held[:1]), held])
    colours = jnp.sum(jnp.sum(cards, 3) * (_RANK + 1), 2)
    ranks = jnp.sum(jnp.sum(cards, 2) * (_RANK + 1), 2)
    return Counts(heights, reach, tallies, unseen * tallies, colours, ranks)


def digits(tallies: Array) -> list[Array]:
    """The count of all cards, then of each kind."""
    shifted = [lax.div(tallies, BASE**place) for place in range(1 + len(KINDS))]
    return [lax.rem(value, BASE) for value in shifted]


def whole(values: ArrayLike) -> Array:
    return jnp.asarray(values, jnp.int32)

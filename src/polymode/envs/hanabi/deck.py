"""Piles of cards as sets, so that nothing is ever shuffled.

The 50 cards are numbered by colour, then rank, then copy. A pile is two words with a bit for each
card: three colours in the first word and two in the second.
"""

import jax.numpy as jnp
from jax.lax import population_count
from jaxtyping import Array, UInt32

from polymode.envs.hanabi.bits import bit, nth_set_bit, word
from polymode.envs.hanabi.sizes import CARDS, CARDS_PER_COLOUR

SPLIT = 3 * CARDS_PER_COLOUR
WIDTHS = (SPLIT, CARDS - SPLIT)

Pile = UInt32[Array, "2 env"]
Cards = UInt32[Array, " env"]


def full(games: int) -> Pile:
    return jnp.stack([jnp.full(games, 2**width - 1, jnp.uint32) for width in WIDTHS])


def count(pile: Pile) -> UInt32[Array, " env"]:
    return population_count(pile[0]) + population_count(pile[1])


def only(card: Cards) -> Pile:
    starts = jnp.arange(2, dtype=jnp.uint32)[:, None] * SPLIT
    return bit(card - starts) & (2**SPLIT - 1)


def pick(pile: Pile, noise: UInt32[Array, " env"]) -> Cards:
    """A uniform choice from the pile, made with 32 random bits."""
    # 26 bits times a count below 64 cannot overflow.
    n = ((noise >> 6) * count(pile)) >> 26
    in_first = population_count(pile[0])
    second = n >= in_first
    place = nth_set_bit(jnp.where(second, pile[1], pile[0]), jnp.where(second, n - in_first, n))
    return place + word(second) * SPLIT


def colour_and_rank(card: Cards) -> tuple[Array, Array]:
    return card // CARDS_PER_COLOUR, (jnp.maximum(card % CARDS_PER_COLOUR, 1) - 1) // 2


def first_copy(rank: Array) -> Array:
    """Where a rank's copies start among the ten cards of a colour."""
    return 2 * rank + word(rank > 0)


def with_next_copy(pile: Pile, colour: Array, rank: Array) -> Pile:
    """Add the lowest copy of a face that the pile lacks: the carry of a sum finds it."""
    return pile | (pile + only(colour * CARDS_PER_COLOUR + first_copy(rank)))


def of_colour(pile: Pile, colour: Array) -> Array:
    """The ten bits of one colour."""
    start = colour * CARDS_PER_COLOUR
    bits = jnp.where(start < SPLIT, pile[0] >> start, pile[1] >> (start - SPLIT))
    return bits & (2**CARDS_PER_COLOUR - 1)

"""Hands and what hints have said about them, packed so that one operation covers a whole hand."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, UInt32

from polymode.envs.hanabi import deck
from polymode.envs.hanabi.bits import bit, lowest, word
from polymode.stored import stored_as

SLOT_BITS = 5
ANY = 2**SLOT_BITS - 1
# The lowest bit of each of five slots.
SLOT_STARTS = 0b00001_00001_00001_00001_00001


@stored_as(
    colours="colours",
    ranks="ranks",
    possible_colours="possible_colours",
    possible_ranks="possible_ranks",
    named_colours="named_colours",
    named_ranks="named_ranks",
)
class Hands(NamedTuple):
    """Each word holds a set of colours or of ranks for every slot, oldest card lowest.

    An empty slot is all zeros.
    """

    colours: UInt32[Array, "*seat env"]
    ranks: UInt32[Array, "*seat env"]
    possible_colours: UInt32[Array, "*seat env"]
    possible_ranks: UInt32[Array, "*seat env"]
    named_colours: UInt32[Array, "*seat env"]
    named_ranks: UInt32[Array, "*seat env"]

    def seat(self, index: int | slice) -> "Hands":
        return Hands(*(words[index] for words in self))

    def slot(self, index: Array | int) -> "Hands":
        """One card of each hand, as a hand of its own."""
        return Hands(*((words >> (SLOT_BITS * index)) & ANY for words in self))


def unhinted(card: Array, slot: Array | int) -> Hands:
    """A hand that holds only this card."""
    colour, rank = deck.colour_and_rank(card)
    anything, nothing = jnp.full_like(card, ANY), jnp.zeros_like(card)
    sets = (bit(colour), bit(rank), anything, anything, nothing, nothing)
    return Hands(*(members << (SLOT_BITS * slot) for members in sets))


def joined(first: Hands, second: Hands) -> Hands:
    return jax.tree.map(jnp.bitwise_or, first, second)


def without(hand: Hands, slot: Array) -> Hands:
    """Take a card out; the newer ones move down."""
    older = lowest(SLOT_BITS * slot)
    return Hands(*((words & older) | ((words >> SLOT_BITS) & ~older) for words in hand))


def hinted(hands: Hands, colour: Array, rank: Array) -> Hands:
    """Name a colour or a rank, given as a one-bit set. An empty set says nothing."""

    def told(truth: Array, possible: Array, named: Array, value: Array) -> tuple[Array, Array]:
        everywhere = value * SLOT_STARTS
        matches = truth & everywhere
        touched = _occupied(matches) * ANY
        return (possible & ~everywhere & ~touched) | matches, named | matches

    colours = told(hands.colours, hands.possible_colours, hands.named_colours, colour)
    ranks = told(hands.ranks, hands.possible_ranks, hands.named_ranks, rank)
    return Hands(hands.colours, hands.ranks, colours[0], ranks[0], colours[1], ranks[1])


def touched_slots(hands: Hands, colour: Array, rank: Array) -> Array:
    """A bit for each slot that a hint points at."""
    matches = (hands.colours & colour * SLOT_STARTS) | (hands.ranks & rank * SLOT_STARTS)
    # The product moves bit 5k to bit 16 + k, and no two of its terms collide.
    return ((_occupied(matches) * 0x11111) >> 16) & ANY


def union(words: Array) -> Array:
    """The colours or ranks that occur anywhere in a hand."""
    words |= words >> (3 * SLOT_BITS)
    return (words | (words >> SLOT_BITS) | (words >> (2 * SLOT_BITS))) & ANY


def faces(colours: Array, ranks: Array) -> Array:
    """The 25-bit set of the faces that have one of these colours and one of these ranks."""
    # Bit c goes to bit 5c. The fifth colour moves apart, as it would collide in the product.
    spread = (((colours & 0b1111) * 0x1111) & SLOT_STARTS) | ((colours & 0b10000) << 16)
    return spread * ranks


def _occupied(words: Array) -> Array:
    """The lowest bit of each slot that is not empty, for slots of at most one set bit."""
    # Adding 15 carries any lower bit into the slot's highest, and never beyond it.
    return ((words + word(SLOT_STARTS * 0b1111)) >> (SLOT_BITS - 1)) & SLOT_STARTS

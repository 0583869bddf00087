"""What a player can work out from one standard observation by counting cards.

Every feature counts cards by status. A *tally* is one integer whose base-64 digits count all
cards, playable ones, dead ones and last copies, so that one sum over faces gives all four counts.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import accumulate

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int, Shaped

from polymode.envs.hanabi.sizes import (
    COLOURS,
    COPIES,
    FACES,
    KNOWLEDGE_SIZE,
    RANKS,
    STATUSES,
    Sizes,
)
from polymode.types import Cue

# More than there are cards, and small enough for four digits to be exact in float32.
BASE = 64
POINTERS = 4

_COLOUR, _RANK = np.divmod(np.arange(FACES), RANKS)
_FACE_COPIES = np.tile(COPIES, COLOURS)
_CARD_FACE = np.repeat(np.arange(FACES), _FACE_COPIES)
_IS_FINAL_COPY = np.diff(_CARD_FACE, append=FACES) > 0
_OUTRANKS = (_COLOUR[:, None] == _COLOUR) & (_RANK[:, None] > _RANK)

# Each table maps its first name to its second: a row for each source, a column for each result.
TOP_TO_PLAYED = _OUTRANKS | np.eye(FACES, dtype=bool)
TOP_TO_NEXT = _OUTRANKS.T & (_RANK[:, None] + 1 == _RANK)
DISCARD_TO_FACE = _CARD_FACE[:, None] == np.arange(FACES)
DISCARD_TO_CUT_OFF = _OUTRANKS.T[_CARD_FACE] & _IS_FINAL_COPY[:, None]
FACE_TO_HINT = np.hstack([np.eye(COLOURS)[_COLOUR], np.eye(RANKS)[_RANK]])


@dataclass(frozen=True)
class CardFeatures:
    """Six blocks, where a status is playable, dead or last copy, and hints are in action order.

    - `[status, teammate, slot]`: the status of each visible card.
    - `[status, player, slot]`: its probability for the card's holder, the observer first.
    - `[playable or dead, player, slot]`: that probability is 1.
    - `[status, hint]`: the cards with the status that the hint touches, as a share of a hand.
    - `[status, hint]`: the status of the newest card that the hint touches.
    - `[pointer, slot]`: the observer's cards that the last move's hint touched; the newest of them,
      for a colour and for a rank; and the newest of them that may be playable.
    """

    sizes: Sizes
    obs_scale: float = 0.3
    central: bool = True

    @property
    def size(self) -> int:
        cards = self.sizes.players * self.sizes.hand
        visible = cards - self.sizes.hand
        return (
            STATUSES * (visible + cards + 2 * self.sizes.hints)
            + 2 * cards
            + POINTERS * self.sizes.hand
        )

    @property
    def cues(self) -> tuple[Cue, ...]:
        """What is known of a card bears on playing or discarding it, and a hint's effect on it."""
        players, hand, hints = self.sizes.players, self.sizes.hand, self.sizes.hints
        beliefs = STATUSES * (players - 1) * hand
        by_hint = beliefs + (STATUSES + 2) * players * hand
        pointers = by_hint + 2 * STATUSES * hints
        of_card = [*range(beliefs, by_hint, players * hand), *range(pointers, self.size, hand)]
        of_hint = range(by_hint, pointers, hints)
        # For discards, plays and both kinds of hint: first action, count, and first features.
        kinds = [
            (0, hand, of_card),
            (hand, hand, of_card),
            (2 * hand, hints // 2, of_hint),
            (2 * hand + hints // 2, hints // 2, [start + hints // 2 for start in of_hint]),
        ]
        roles = [(first, count, start) for first, count, starts in kinds for start in starts]
        return tuple(
            Cue(first + offset, start + offset, role)
            for role, (first, count, start) in enumerate(roles)
            for offset in range(count)
        )

    def __call__(self, obs: Shaped[Array, "*batch feature"]) -> Float[Array, "*batch derived"]:
        players, hand, sections = self.sizes.players, self.sizes.hand, self.sizes.sections
        rows = jnp.reshape(obs, (-1, self.sizes.observation))
        ends = accumulate(sections.values())
        part = {
            name: rows[:, end - width : end].astype(jnp.int32)
            for (name, width), end in zip(sections.items(), ends, strict=True)
        }
        cards = part["teammates"].reshape(-1, players - 1, hand, FACES)
        possible = part["knowledge"].reshape(-1, players, hand, KNOWLEDGE_SIZE)[..., :FACES]

        left, tally = _faces(part["fireworks"], part["discards"])
        held = _total([cards[:, :, slot] for slot in range(hand)])
        _, *visible = _digits(_product("rtsf,rf->rts", cards, tally))
        _, *touched = _digits(_by_hint(held * tally[:, None]))
        beliefs = _beliefs(possible, held, left, tally)
        blocks = [
            *visible,
            *beliefs,
            *(count / hand for count in touched),
            *_newest_touched(cards, tally),
            *_pointers(part["last_move"], beliefs[0][:, :hand] > 0, players),
        ]
        derived = jnp.concatenate([block.astype(jnp.float32) for block in blocks], axis=-1)
        return jnp.clip(derived, 0, 1).reshape(*obs.shape[:-1], self.size)


def _faces(tops: Array, discards: Array) -> tuple[Int[Array, "row face"], Int[Array, "row face"]]:
    """For each face: the copies in hands or in the deck, and the tally of one such card."""
    played = _mapped(tops, TOP_TO_PLAYED)
    left = _FACE_COPIES - played - _mapped(discards, DISCARD_TO_FACE)
    playable = jnp.where(_RANK == 0, 1 - played, _mapped(tops, TOP_TO_NEXT))
    dead = played + _mapped(discards, DISCARD_TO_CUT_OFF) > 0
    last_copy = ~dead & (left == 1)
    return left, 1 + BASE * playable + BASE**2 * dead + BASE**3 * last_copy


def _beliefs(possible: Array, held: Array, left: Array, tally: Array) -> list[Array]:
    """The chance of each status for every card, then whether it is surely playable or dead."""
    unseen = (left - _total([held[:, teammate] for teammate in range(held.shape[1])]))[:, None]
    # A teammate cannot see its own hand, so those cards are candidates again.
    candidates = jnp.concatenate([unseen, unseen + held], axis=1) * tally[:, None]
    total, *counts = _digits(_product("rpsf,rpf->rps", possible, candidates))
    total = jnp.maximum(total, 1)
    return [*(count / total for count in counts), *(count == total for count in counts[:2])]


def _newest_touched(cards: Array, tally: Array) -> list[Array]:
    # With weights that double, the newest card outweighs all the older ones together.
    weights = _total([cards[:, :, slot] * 2**slot for slot in range(cards.shape[2])])
    total, *by_status = _digits(_by_hint(weights * tally[:, None]))
    return [2 * weight > total for weight in by_status]


def _pointers(last_move: Array, may_be_playable: Array, players: int) -> list[Array]:
    hand = may_be_playable.shape[1]
    # The section begins with the mover, four kinds of move, the target, the colour and the rank.
    by_colour, by_rank, at_observer = (last_move[:, players + at, None] for at in (2, 3, 4))
    start = 2 * players + 4 + COLOURS + RANKS
    touched = last_move[:, start : start + hand] * at_observer

    def newest(marks: Array) -> Array:
        return marks * (_mapped(marks, np.tri(hand, k=-1)) == 0)

    focus = newest(touched)
    return [touched, focus * by_colour, focus * by_rank, newest(touched * may_be_playable)]


def _by_hint(by_face: Int[Array, "row teammate face"]) -> Int[Array, "row kind teammate value"]:
    sums = _mapped(by_face.reshape(-1, FACES), FACE_TO_HINT)
    return sums.reshape(*by_face.shape[:2], 2, RANKS).swapaxes(1, 2)


def _digits(tallies: Int[Array, "row ..."]) -> list[Int[Array, "row item"]]:
    flat = lax.collapse(tallies, 1)
    return [lax.rem(lax.div(flat, BASE**place), BASE) for place in range(1 + STATUSES)]


def _mapped(counts: Array, table: np.ndarray) -> Array:
    return _product("rs,st->rt", counts, table)


def _product(subscripts: str, *operands: Array | np.ndarray) -> Array:
    """An exact `einsum` of integers, done in floats because only those are fast."""
    floats = (operand.astype(np.float32) for operand in operands)
    return jnp.einsum(subscripts, *floats, precision="highest").astype(jnp.int32)


def _total(terms: Sequence[Array]) -> Array:
    """A sum written out, which a CPU does faster than a reduction over a short middle axis."""
    return reduce(jnp.add, terms)

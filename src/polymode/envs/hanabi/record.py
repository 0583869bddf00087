"""A record of what every player has seen happen. An observation shows the last move alone."""

from dataclasses import dataclass, field
from math import prod

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, UInt8

from polymode.envs.features import Record
from polymode.envs.hanabi.sizes import RANKS, Sizes
from polymode.fusion import apart
from polymode.types import Cue

Blocks = dict[str, Array]

MARKS = (
    "age",
    "recency",
    "first touch",
    "latest colour",
    "latest rank",
    "pointed at by colour",
    "pointed at by rank",
)
# A card's age stops growing after this many of its holder's moves.
_OLDEST = 8
_YES, _NO = np.uint8(255), np.uint8(0)


@dataclass(frozen=True)
class TableRecord(Record):
    """Marks on every card, and each player's latest move. Seats count from the observer."""

    sizes: Sizes
    # Where each block of the features stands.
    places: dict[str, np.ndarray] = field(compare=False)

    @property
    def shapes(self) -> tuple[tuple[int, ...], ...]:
        players, hand = self.sizes.players, self.sizes.hand
        return (len(MARKS), players, hand), (4 + players - 1 + 2 * RANKS + hand + 1, players)

    @property
    def size(self) -> int:  # type: ignore[override]
        return sum(map(prod, self.shapes))

    def cues(self) -> tuple[Cue, ...]:
        """How a card was hinted bears on discarding it and on playing it."""
        hand = self.sizes.hand
        own = np.arange(prod(self.shapes[0])).reshape(self.shapes[0])[:, 0]
        return tuple(
            Cue(kind * hand + slot, int(own[mark, slot]), kind * len(MARKS) + mark)
            for kind, mark, slot in np.ndindex(2, *own.shape)
        )

    def after(
        self, record: UInt8[Array, "row size"], derived: UInt8[Array, "row derived"], passed: bool
    ) -> UInt8[Array, "row size"]:
        def block(name: str) -> Array:
            entries = self.places[name]
            return derived[:, entries.min() : entries.max() + 1].T.reshape(*entries.shape, -1) > 0

        seen = apart(lambda: {name: block(name) for name in _PUBLIC})
        parts = jnp.split(apart(lambda: record.T), [prod(self.shapes[0])])
        marks, moves = (
            jnp.roll(part.reshape(*shape, -1), -passed, 1)
            for part, shape in zip(parts, self.shapes, strict=True)
        )
        later = apart(lambda: (_marked(marks, seen), _with_last_move(moves, seen)))
        return jnp.concatenate([part.reshape(-1, len(record)) for part in later]).T


# The features that the record is kept from. Every player has the same, but for the order of seats.
_PUBLIC = (
    "touched",
    "pointed at",
    *(f"last {name}" for name in ("mover", "kind", "rank", "slot", "effects")),
    "last colour's height",
    "last card's rank",
)


def _bytes(flags: Array) -> Array:
    return jnp.where(flags, _YES, _NO)


def _marked(marks: UInt8[Array, "mark player slot row"], seen: Blocks) -> Array:
    touched, pointed, moved = seen["touched"], seen["pointed at"], seen["last mover"][:, None]
    *_, colour, rank = seen["last kind"]
    age, recency, *latest, by_colour, by_rank = marks
    year = _YES // _OLDEST
    news = touched & (recency == 0), touched & colour, touched & rank
    hinted = touched.any(1, keepdims=True)
    marks = jnp.stack(
        [
            jnp.where(moved & (age < year * _OLDEST), age + year, age),
            # Halving rounds up, so that only a card that was never touched has none.
            jnp.where(touched, _YES, jnp.where(moved, recency - recency // 2, recency)),
            *(jnp.where(hinted, _bytes(new), old) for new, old in zip(news, latest, strict=True)),
            by_colour | _bytes(pointed & colour),
            by_rank | _bytes(pointed & rank),
        ]
    )
    # A card that leaves takes its marks along, and the newer ones move down.
    hand = len(seen["last slot"])
    moves_down = jnp.stack([seen["last slot"][: slot + 1].any(0) for slot in range(hand)])
    closed_up = jnp.concatenate([marks[:, :, 1:], jnp.zeros_like(marks[:, :, :1])], 2)
    return jnp.where(moved & moves_down, closed_up, marks)


def _with_last_move(moves: UInt8[Array, "fact player row"], seen: Blocks) -> Array:
    mover, target = seen["last mover"], seen["touched"].any(1)
    distance = [(mover & jnp.roll(target, -seats, 0)).any(0) for seats in range(1, len(mover))]
    facts = [
        seen["last kind"],
        jnp.stack(distance),
        seen["last rank"] | seen["last card's rank"],
        seen["last colour's height"],
        seen["last slot"] | seen["pointed at"].any(0),
        seen["last effects"][:1],
    ]
    return jnp.where(mover, _bytes(jnp.concatenate(facts))[:, None], moves)

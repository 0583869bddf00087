"""What a player can work out from one standard observation by counting cards.

Inside, the batch is the last axis and sums over short axes are written out, which lets a CPU work
on many rows with one instruction.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from itertools import accumulate

import jax.numpy as jnp
from jaxtyping import Array, Float, Shaped

from polymode.envs.hanabi.sizes import COLOURS, COPIES, FACES, RANKS, STATUSES, Sizes


@dataclass(frozen=True)
class CardFeatures:
    """Five blocks, where a status is playable, dead or last copy, and hints are in action order.

    - `[status, teammate, slot]`: the status of each visible card.
    - `[status, player, slot]`: its probability for the card's holder, the observer first.
    - `[playable or dead, player, slot]`: that probability is 1.
    - `[status, hint]`: the cards with the status that the hint touches, as a share of a hand.
    - `[status, hint]`: the status of the newest card that the hint touches.
    """

    sizes: Sizes
    obs_scale: float = 0.3

    @property
    def size(self) -> int:
        cards = self.sizes.players * self.sizes.hand
        visible = cards - self.sizes.hand
        return STATUSES * (visible + cards + 2 * self.sizes.hints) + 2 * cards

    def __call__(self, obs: Shaped[Array, "*batch feature"]) -> Float[Array, "*batch derived"]:
        players, hand = self.sizes.players, self.sizes.hand
        columns = jnp.asarray(obs).reshape(-1, obs.shape[-1]).T.astype(jnp.float32)
        rows = columns.shape[-1]
        sections = self.sizes.sections
        starts = list(accumulate(sections.values()))[:-1]
        part = dict(zip(sections, jnp.split(columns, starts), strict=True))
        cards = part["teammates"].reshape(players - 1, hand, FACES, rows)
        possible = part["knowledge"].reshape(players, hand, -1, rows)[:, :, :FACES]

        left, status = _faces(part["fireworks"], part["discards"])
        visible = (cards * status[:, None, None]).sum(-2)
        blocks = [visible, *_beliefs(cards, possible, left, status), *_hints(cards, visible)]
        derived = jnp.concatenate([block.reshape(-1, rows) for block in blocks])
        return derived.T.reshape(*obs.shape[:-1], self.size)


def _total(terms: Iterable[Array]) -> Array:
    return reduce(jnp.add, terms)


def _faces(fireworks: Array, discards: Array) -> tuple[Array, Array]:
    rows = fireworks.shape[-1]
    tops = fireworks.reshape(COLOURS, RANKS, rows)
    piles = discards.reshape(COLOURS, -1, rows)
    left, statuses = [], []
    reached, cut_off = jnp.ones((COLOURS, rows)), jnp.zeros((COLOURS, rows))
    for rank, (copies, end) in enumerate(zip(COPIES, accumulate(COPIES), strict=True)):
        played = _total(tops[:, higher] for higher in range(rank, RANKS))
        remaining = copies - played - _total(piles[:, copy] for copy in range(end - copies, end))
        dead = jnp.maximum(played, cut_off)
        left.append(remaining)
        statuses.append(jnp.stack([reached - played, dead, (1 - dead) * (remaining == 1)]))
        reached, cut_off = played, jnp.maximum(cut_off, piles[:, end - 1])
    return (
        jnp.stack(left, 1).reshape(FACES, rows),
        jnp.stack(statuses, 2).reshape(STATUSES, FACES, rows),
    )


def _beliefs(cards: Array, possible: Array, left: Array, status: Array) -> tuple[Array, Array]:
    held = cards.sum(1)
    unseen = left - held.sum(0)
    weights = possible * jnp.concatenate([unseen[None], unseen + held])[:, None]
    total = jnp.maximum(weights.sum(-2), 1)
    matching = (weights * status[:, None, None]).sum(-2)
    return jnp.minimum(matching / total, 1), (matching[:2] == total).astype(jnp.float32)


def _hints(cards: Array, visible: Array) -> tuple[Array, Array]:
    teammates, hand, _, rows = cards.shape
    grid = cards.reshape(teammates, hand, COLOURS, RANKS, rows)
    touches = jnp.stack([grid.sum(3), grid.sum(2)])
    count = newest = jnp.zeros(())
    for slot in range(hand):
        touched, status = touches[:, :, slot], visible[:, None, :, slot, None]
        count = count + touched * status
        newest = jnp.where(touched > 0, status, newest)
    return count / hand, newest

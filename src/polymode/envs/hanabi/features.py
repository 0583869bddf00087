"""What a player can work out from one standard observation, told without naming a colour.

Games that differ only by a permutation of the colours then look alike, so a lesson from one holds
for all 120. To keep it so, a network names a hint by the newest card that it touches.
"""

from collections import OrderedDict
from dataclasses import dataclass
from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Shaped

from polymode.envs.features import Features
from polymode.envs.hanabi import counting
from polymode.envs.hanabi.counting import Counts, digits, whole
from polymode.envs.hanabi.record import TableRecord
from polymode.envs.hanabi.sizes import COLOURS, FACES, PERFECT_SCORE, RANKS, Sizes
from polymode.fusion import apart, written
from polymode.types import Cue

# Each block has the observations on its last axis.
Blocks = dict[str, Array]

_FROM_ONE = np.arange(1, RANKS + 1, dtype=np.int32)[:, None]
# The deck's last cards get an input each, since they decide who has another turn.
ENDGAME = 6
_OWN_CUES = "playable", "surely playable", "dead", "last copy", "pointed at", "pointed at, playable"
_HINT_CUES = "is playable", "is dead", "is last copy"


@dataclass(frozen=True)
class CardFeatures(Features):
    """docs/hanabi.md lists the blocks. A change to them needs a new `version`."""

    sizes: Sizes
    obs_scale = 0.3
    central = True
    standalone = True
    points = True

    @property
    def places(self) -> dict[str, np.ndarray]:
        """Where each block's entries stand, in the block's shape."""
        return _places(self.sizes)

    @property
    def size(self) -> int:  # type: ignore[override]
        return sum(block.size for block in self.places.values())

    @property
    def cues(self) -> tuple[Cue, ...]:  # type: ignore[override]
        """What is known of a card bears on playing it, on discarding it and on pointing at it."""
        places, hand = self.places, self.sizes.hand
        visible = (self.sizes.players - 1) * hand
        own = [places[name][0] for name in _OWN_CUES]
        shown = [places[name] for name in _HINT_CUES] + [places["playable"][1:]]
        roles = [(first, block) for first in (0, hand) for block in own]
        for kind in range(2):
            effects = [places[name][kind] for name in ("playable after", "touches playable")]
            roles += [(2 * hand + kind * visible, block) for block in shown + effects]
        return tuple(
            Cue(first + offset, int(feature), role)
            for role, (first, block) in enumerate(roles)
            for offset, feature in enumerate(block.ravel())
        )

    def record(self) -> TableRecord:
        return TableRecord(self.sizes, self.places)

    def __call__(self, obs: Shaped[Array, "*batch feature"]) -> Float[Array, "*batch derived"]:
        columns = written(obs.reshape(-1, self.sizes.observation).astype(bool).T)
        blocks = _blocks(self.sizes, columns).values()
        flat = [block.reshape(-1, block.shape[-1]) for block in blocks]
        derived = apart(lambda: jnp.concatenate([block.astype(jnp.float32) for block in flat]))
        return jnp.clip(derived.T, 0, 1).reshape(*obs.shape[:-1], self.size)


@cache
def _places(sizes: Sizes) -> dict[str, np.ndarray]:
    places, start = {}, 0
    example = jax.ShapeDtypeStruct((sizes.observation, 1), bool)
    # JAX would sort a plain dictionary.
    shapes = jax.eval_shape(lambda obs: OrderedDict(_blocks(sizes, obs)), example)
    for name, block in shapes.items():
        places[name] = start + np.arange(block.size).reshape(block.shape[:-1])
        start += block.size
    return places


def _blocks(sizes: Sizes, obs: Shaped[Array, "feature row"]) -> Blocks:
    part = counting.sections(sizes, obs)
    counts = apart(lambda: counting.count(sizes, part))
    possible, named_colour, named_rank = counting.knowledge(sizes, part)
    candidates = jnp.where(possible, counts.unseen[:, None], 0)
    by_colour, by_rank = apart(lambda: (jnp.sum(candidates, 3), jnp.sum(candidates, 2)))
    move = _last_move(sizes, part["last_move"])

    known = _beliefs(by_rank) | {
        "colour named": named_colour.any(2),
        "rank named": named_rank.any(2),
        "colours left": jnp.sum(whole(possible.any(3)), 2) / COLOURS,
        "ranks left": jnp.sum(whole(possible.any(2)), 2) / RANKS,
    }
    named = known["colour named"] | known["rank named"]
    pointed = _pointed_at(sizes, move, known["may be playable"])
    visible = _visible(counts, named[1:])
    hints = _hints(counts, by_colour[1:], by_rank[1:], visible["is playable"], named[1:])
    table = _table(sizes, part, counts, move)
    return known | pointed | visible | hints | table | {"outputs": _outputs(sizes, counts)}


def _beliefs(by_rank: Array) -> Blocks:
    """`[player, slot]`: what the card's holder can tell from hints and from counting."""
    size, playable, dead, last_copy, following = digits(jnp.sum(by_rank, 2))
    size = jnp.maximum(size, 1)
    return {
        "playable": playable / size,
        "dead": dead / size,
        "last copy": last_copy / size,
        "next": following / size,
        "may be playable": playable > 0,
        "surely playable": playable == size,
        "surely dead": dead == size,
        "own rank": digits(by_rank[0])[0] / size[0, :, None],
    }


def _last_move(sizes: Sizes, move: Array) -> Blocks:
    widths = {
        "mover": sizes.players,
        "kind": 4,
        "target": sizes.players,
        "colour": COLOURS,
        "rank": RANKS,
        "touched": sizes.hand,
        "slot": sizes.hand,
        "face": FACES,
        "effects": 2,
    }
    return dict(zip(widths, jnp.split(move, np.cumsum(list(widths.values()))[:-1]), strict=True))


def _pointed_at(sizes: Sizes, move: Blocks, may_be_playable: Array) -> Blocks:
    """`[player, slot]`: the cards that the last move's hint touched."""
    touched = move["target"][:, None] & move["touched"]
    newer = np.triu(np.ones((sizes.hand, sizes.hand), bool), 1)[..., None]

    def newest(marks: Array) -> Array:
        return marks & ~(marks[:, None] & newer).any(2)

    return {
        "touched": touched,
        "pointed at": newest(touched),
        "pointed at, playable": newest(touched & may_be_playable),
    }


def _visible(counts: Counts, named: Array) -> Blocks:
    """`[teammate, slot]`: what the observer sees of a card."""
    colour, rank = (x[:, :, None] == _FROM_ONE for x in (counts.colours, counts.ranks))
    tallies = jnp.sum(
        jnp.sum(jnp.where(colour[:, :, :, None] & rank[:, :, None], counts.tallies, 0), 3), 2
    )
    _, playable, dead, last_copy, following = digits(apart(lambda: tallies))
    faces = (counts.colours * RANKS + counts.ranks).reshape(-1, tallies.shape[-1])
    others = ~np.eye(len(faces), dtype=bool)[..., None]
    twins = (faces[:, None] == faces) & (faces > 0) & others
    return {
        "is playable": playable,
        "is dead": dead,
        "is last copy": last_copy,
        "is next": following,
        "rank": rank,
        "twin": twins.any(1).reshape(tallies.shape),
        "twin named": (twins & named.reshape(faces.shape)).any(1).reshape(tallies.shape),
    }


def _hints(
    counts: Counts, by_colour: Array, by_rank: Array, playable: Array, named: Array
) -> Blocks:
    """`[colour or rank, teammate, slot]`: what naming that of the card would do."""
    values, hand = jnp.stack([counts.colours, counts.ranks]), counts.ranks.shape[1]
    alike = (values[:, :, :, None] == values[:, :, None]) & (values[:, :, None] > 0)
    chosen = values[:, :, :, None] == _FROM_ONE
    size, hits, *_ = digits(jnp.sum(jnp.where(chosen, jnp.stack([by_colour, by_rank]), 0), 3))
    pairs = [alike[:, :, slot, :slot] for slot in range(1, hand)]
    return {
        "playable after": hits / jnp.maximum(size, 1),
        "touches playable": jnp.sum(jnp.where(alike, playable[:, None], 0), 3) / 3,
        "touches unnamed": jnp.sum(whole(alike & ~named[:, None]), 3) / 3,
        "alike": jnp.concatenate(pairs, 2),
    }


def _table(sizes: Sizes, part: Blocks, counts: Counts, move: Blocks) -> Blocks:
    deck, score = jnp.sum(whole(part["deck"]), 0), jnp.sum(counts.heights, 0)
    reach = jnp.sum(counts.reach, 0)
    named_height = jnp.sum(jnp.where(move["colour"], counts.heights + 1, 0), 0)
    # How many more cards may be discarded before the best score slips out of reach.
    pace = deck + sizes.players - (reach - score)
    return {
        "short hands": part["short_hands"],
        "endgame": part["deck"][:ENDGAME],
        "tokens": part["tokens"],
        "lives": part["lives"][1:],
        "heights": jnp.sum(whole(counts.heights[:, None] >= _FROM_ONE), 0) / COLOURS,
        "progress": jnp.stack([deck / sizes.deck, score / PERFECT_SCORE, pace / 16]),
        "pace": pace >= _FROM_ONE - 1,
        "points lost": PERFECT_SCORE - reach >= _FROM_ONE,
        **{f"last {name}": move[name] for name in ("mover", "kind", "rank", "slot", "effects")},
        "last colour's height": named_height == _FROM_ONE,
        "last card's rank": move["face"].reshape(COLOURS, RANKS, -1).any(0),
    }


def _outputs(sizes: Sizes, counts: Counts) -> Array:
    """`[action]`: the output that scores it. For hints, `[colour or rank, teammate, slot]`."""
    values, hand = jnp.stack([counts.colours, counts.ranks]), sizes.hand
    slots = np.arange(hand, dtype=np.int32)[:, None, None]
    newest = jnp.where(values[:, :, :, None] == _FROM_ONE, slots, 0).max(2)
    firsts = hand * np.arange(2, 2 * sizes.players, dtype=np.int32).reshape(2, -1, 1, 1)
    hints = (firsts + newest).reshape(sizes.hints, -1)
    own = jnp.broadcast_to(
        np.arange(2 * hand, dtype=np.int32)[:, None], (2 * hand, hints.shape[-1])
    )
    return jnp.concatenate([own, hints]) / 255

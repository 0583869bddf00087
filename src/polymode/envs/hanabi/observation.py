"""What players see, bit for bit as the Hanabi Learning Environment encodes it.

`seat` is an `[env, observer]` array that says where each observer sits, counted from the mover.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, UInt32

from polymode.envs.hanabi import deck, hands, rules
from polymode.envs.hanabi.bits import WORD, Field, bit, expand, lowest, stored, word
from polymode.envs.hanabi.hands import SLOT_STARTS, Hands
from polymode.envs.hanabi.rules import Game
from polymode.envs.hanabi.sizes import COLOURS, FACES, LIVES, RANKS, STATUSES, TOKENS, Sizes
from polymode.types import Observation

Seats = UInt32[Array, "env observer"]


def observe(sizes: Sizes, game: Game, seat: Seats | None) -> Observation:
    """The rows of the observers at `seat`, or of the mover alone if that is None."""
    game = jax.tree.map(lambda leaf: leaf[..., None], stored(game))
    mover = word(0)
    if seat is None:
        seat, view = mover, game
    else:
        view = game._replace(hands=_turned(sizes, game.hands, seat))
    state = [*_standard(sizes, game, mover), *_cards(sizes, game.hands.seat(0))]
    return Observation(
        obs=expand(_standard(sizes, view, seat), by_column=view is game),
        legal=_legal(sizes, game, seat),
        state=expand([*state, _own_statuses(sizes, game)])[:, 0],
        hidden=expand([_own_statuses(sizes, view)]),
    )


def _turned(sizes: Sizes, held: Hands, seat: Seats) -> Hands:
    """The hands counted from each observer."""
    seats = jnp.arange(sizes.players, dtype=jnp.uint32)[:, None, None]
    source = (seats + seat) % sizes.players

    def turn(words: Array) -> Array:
        return jax.lax.select_n(source, *(jnp.broadcast_to(hand, source.shape) for hand in words))

    return Hands(*map(turn, held))


def _legal(sizes: Sizes, game: Game, seat: Seats) -> Bool[Array, "env observer action"]:
    widths = (2 * sizes.hand, sizes.hints // 2, sizes.hints // 2)
    moves = (legal * word(seat == 0) for legal in rules.legal_moves(sizes, game))
    return expand(list(zip(moves, widths, strict=True)))


def _standard(sizes: Sizes, view: Game, seat: Seats) -> list[Field]:
    held = [view.hands.seat(index) for index in range(sizes.players)]
    return [
        *(field for hand in held[1:] for field in _cards(sizes, hand)),
        *((word(hand.slot(sizes.hand - 1).ranks == 0), 1) for hand in held),
        *_board(sizes, view),
        *_last_move(sizes, view.last_move, seat),
        *(field for hand in held for field in _knowledge(sizes, hand)),
    ]


def _cards(sizes: Sizes, hand: Hands) -> list[Field]:
    cards = map(hand.slot, range(sizes.hand))
    return [(hands.faces(card.colours, card.ranks), FACES) for card in cards]


def _board(sizes: Sizes, game: Game) -> list[Field]:
    undealt = deck.count(game.undealt)
    covered = (game.fireworks & ~word(SLOT_STARTS)) >> 1
    # The deck's thermometer can be longer than a word, so it comes in two parts.
    first_part = WORD // 2
    return [
        (lowest(jnp.minimum(undealt, first_part)), first_part),
        (lowest(jnp.maximum(undealt, first_part) - first_part), sizes.deck - first_part),
        (game.fireworks & ~covered, FACES),
        (lowest(game.tokens), TOKENS),
        (lowest(game.lives), LIVES),
        *zip(game.discards, deck.WIDTHS, strict=True),
    ]


def _last_move(sizes: Sizes, move: rules.Move, seat: Seats) -> list[Field]:
    players = sizes.players
    actor = players - 1 - seat
    target = move.target << actor
    return [
        (bit(actor) * word(move.kind != 0), players),
        (move.kind, 4),
        ((target | target >> players) & (2**players - 1), players),
        (move.colour, COLOURS),
        (move.rank, RANKS),
        (move.touched, sizes.hand),
        (move.slot, sizes.hand),
        (move.face, FACES),
        (move.effects, 2),
    ]


def _knowledge(sizes: Sizes, hand: Hands) -> list[Field]:
    fields = []
    for card in map(hand.slot, range(sizes.hand)):
        possible = hands.faces(card.possible_colours, card.possible_ranks)
        fields += [(possible, FACES), (card.named_colours, COLOURS), (card.named_ranks, RANKS)]
    return fields


def _own_statuses(sizes: Sizes, view: Game) -> Field:
    cards = map(view.hands.seat(0).slot, range(sizes.hand))
    flags = [flag for card in cards for flag in rules.statuses(view, card)]
    return word(sum(word(flag) << place for place, flag in enumerate(flags))), sizes.hand * STATUSES

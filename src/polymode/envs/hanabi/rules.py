"""The rules of Hanabi for a batch of games. Chance comes in as an argument: the cards drawn.

Seats count from the player to move, so the hands turn by one seat after every move.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.lax import population_count
from jaxtyping import Array, Bool, Int, UInt32

from polymode.envs.hanabi import deck, hands
from polymode.envs.hanabi.bits import bit, has, lowest, place_of, word
from polymode.envs.hanabi.hands import SLOT_STARTS, Hands
from polymode.envs.hanabi.sizes import COLOURS, LIVES, PERFECT_SCORE, RANKS, TOKENS, Sizes
from polymode.stored import stored_as

Words = UInt32[Array, " env"]
Flags = Bool[Array, " env"]

# Among the ten cards of a colour, the last copy of each rank.
FINAL_COPIES = 0b1_10_10_10_100


@stored_as(
    kind="kind",
    target="target",
    colour="colour",
    rank="rank",
    touched="touched",
    slot="slot",
    face="face",
    effects="effects",
)
class Move(NamedTuple):
    """A move as the players saw it. Every field is a set, empty where it does not apply."""

    # Play, discard, colour hint, rank hint.
    kind: Words
    # The seat that was given the hint, counted from the player who gave it.
    target: Words
    colour: Words
    rank: Words
    touched: Words
    slot: Words
    face: Words
    # The play scored; the play won back a token.
    effects: Words


@stored_as(
    hands="hands",
    undealt="undealt",
    discards="discards",
    fireworks="fireworks",
    tokens="tokens",
    lives="lives",
    turns_left="turns_left",
    mover="mover",
    forfeited="forfeited",
    last_move="last_move",
)
class Game(NamedTuple):
    hands: Hands
    undealt: deck.Pile
    discards: deck.Pile
    # The set of faces played so far.
    fireworks: Words
    tokens: Words
    lives: Words
    # Counts down once the deck is empty.
    turns_left: Words
    mover: Int[Array, " env"]
    forfeited: Flags
    last_move: Move


def deal(sizes: Sizes, cards: UInt32[Array, "card env"], undealt: deck.Pile) -> Game:
    """A new game in which `cards` fill the first player's hand, then the second's, and so on."""
    games = cards.shape[-1]
    cards = cards.reshape(sizes.players, sizes.hand, games)
    held = hands.unhinted(cards[:, 0], 0)
    for slot in range(1, sizes.hand):
        held = hands.joined(held, hands.unhinted(cards[:, slot], slot))
    zero = jnp.zeros(games, jnp.uint32)
    return Game(
        hands=held,
        undealt=undealt,
        discards=jnp.zeros_like(undealt),
        fireworks=zero,
        tokens=zero + TOKENS,
        lives=zero + LIVES,
        turns_left=zero + sizes.players,
        mover=jnp.zeros(games, jnp.int32),
        forfeited=jnp.zeros(games, bool),
        last_move=Move(*[zero] * len(Move._fields)),
    )


def score(game: Game) -> Int[Array, " env"]:
    lost = (game.lives == 0) | game.forfeited
    return jnp.where(lost, 0, population_count(game.fireworks).astype(jnp.int32))


def is_over(game: Game) -> Flags:
    perfect = game.fireworks == 2**PERFECT_SCORE - 1
    return (game.lives == 0) | game.forfeited | perfect | (game.turns_left == 0)


def playable_faces(game: Game) -> Words:
    return ((game.fireworks << 1) | SLOT_STARTS) & ~game.fireworks


def statuses(game: Game, card: Hands) -> tuple[Array, Array, Array]:
    """Whether a card is playable, dead, or the last copy of a face that is still needed."""
    face = hands.faces(card.colours, card.ranks)
    rank = place_of(card.ranks)
    discarded = deck.of_colour(game.discards, place_of(card.colours))
    cut_off = (discarded & FINAL_COPIES & lowest(deck.first_copy(rank))) != 0
    held = face != 0
    dead = held & (((face & game.fireworks) != 0) | cut_off)
    others_gone = (rank == RANKS - 1) | has(discarded, 2 * rank + 1)
    return (face & playable_faces(game)) != 0, dead, held & ~dead & others_gone


def legal_moves(sizes: Sizes, game: Game) -> tuple[Words, Words, Words]:
    """The sets of legal discards and plays, colour hints, and rank hints."""
    # A hand only runs short after its owner's final turn, so the mover's is always full.
    slots = 2**sizes.hand - 1
    cards = word(game.tokens < TOKENS) * slots | (slots << sizes.hand)

    def hints(held: Array) -> Words:
        present = hands.union(held)
        each = sum(present[seat] << (COLOURS * (seat - 1)) for seat in range(1, sizes.players))
        return jnp.where(game.tokens > 0, each, 0)

    return cards, hints(game.hands.colours), hints(game.hands.ranks)


def move(sizes: Sizes, game: Game, action: Int[Array, " env"], drawn: deck.Cards) -> Game:
    """Make the mover's move. `drawn` is the undealt card that replaces a card that leaves."""
    # Below its own range each index wraps to a huge number, which no set holds.
    slot = word(action)
    colour_hint = slot - 2 * sizes.hand
    rank_hint = colour_hint - sizes.hints // 2
    running = ~is_over(game)
    uses_card, names_colour, names_rank = (
        running & has(legal, index)
        for legal, index in zip(
            legal_moves(sizes, game), (slot, colour_hint, rank_hint), strict=True
        )
    )
    plays, discards = uses_card & (slot >= sizes.hand), uses_card & (slot < sizes.hand)
    moved = uses_card | names_colour | names_rank

    kind = word(plays) | word(discards) << 1 | word(names_colour) << 2 | word(names_rank) << 3
    game = game._replace(
        forfeited=game.forfeited | (running & ~moved),
        turns_left=game.turns_left - word(moved & (deck.count(game.undealt) == 0)),
        last_move=game.last_move._replace(kind=kind),
    )
    hint = jnp.where(names_colour, colour_hint, rank_hint)
    game = _give_hint(sizes, game, hint, names_colour, names_rank)
    game = _use_card(game, jnp.where(plays, slot - sizes.hand, slot), plays, discards)
    draws = uses_card & (deck.count(game.undealt) > 0) & ~is_over(game)
    return _pass_turn(sizes, _draw(sizes, game, drawn, draws))


def _give_hint(
    sizes: Sizes, game: Game, hint: Words, names_colour: Flags, names_rank: Flags
) -> Game:
    hints = names_colour | names_rank
    seat, value = hint // COLOURS + 1, bit(hint % COLOURS)
    colour, rank = value * word(names_colour), value * word(names_rank)
    addressed = word(jnp.arange(sizes.players, dtype=jnp.uint32)[:, None] == seat)
    touched = hands.touched_slots(game.hands, colour * addressed, rank * addressed)
    return game._replace(
        hands=hands.hinted(game.hands, colour * addressed, rank * addressed),
        tokens=game.tokens - word(hints),
        last_move=game.last_move._replace(
            target=bit(seat) * word(hints), colour=colour, rank=rank, touched=word(sum(touched))
        ),
    )


def _use_card(game: Game, slot: Words, plays: Flags, discards: Flags) -> Game:
    leaves = plays | discards
    own = game.hands.seat(0)
    card = own.slot(slot)
    face = hands.faces(card.colours, card.ranks) * word(leaves)
    colour, rank = place_of(card.colours), place_of(card.ranks)
    scores = plays & ((face & playable_faces(game)) != 0)
    wins_token = scores & (rank == RANKS - 1) & (game.tokens < TOKENS)
    with_card = deck.with_next_copy(game.discards, colour, rank)
    return game._replace(
        hands=_with_own_hand(game.hands, hands.without(own, slot), leaves),
        discards=jnp.where(leaves & ~scores, with_card, game.discards),
        fireworks=game.fireworks | face * word(scores),
        tokens=game.tokens + word(discards | wins_token),
        lives=game.lives - word(plays & ~scores),
        last_move=game.last_move._replace(
            slot=bit(slot) * word(leaves), face=face, effects=word(scores) | word(wins_token) << 1
        ),
    )


def _draw(sizes: Sizes, game: Game, card: deck.Cards, draws: Flags) -> Game:
    refilled = hands.joined(game.hands.seat(0), hands.unhinted(card, sizes.hand - 1))
    return game._replace(
        hands=_with_own_hand(game.hands, refilled, draws),
        undealt=jnp.where(draws, game.undealt & ~deck.only(card), game.undealt),
    )


def _with_own_hand(held: Hands, own: Hands, where: Flags) -> Hands:
    changes = (jnp.arange(len(held.colours))[:, None] == 0) & where
    return jax.tree.map(lambda new, old: jnp.where(changes, new, old), own, held)


def _pass_turn(sizes: Sizes, game: Game) -> Game:
    return game._replace(
        hands=Hands(*(jnp.roll(words, -1, axis=0) for words in game.hands)),
        mover=(game.mover + 1) % sizes.players,
    )

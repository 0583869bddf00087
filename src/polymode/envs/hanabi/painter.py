"""The Hanabi table with every hand face up. Under each card is what hints have left possible."""

from typing import Any

import jax
import numpy as np
from PIL.Image import Image

from polymode.envs.canvas import BLUE, GREEN, GREY, INK, PALE, PAPER, RED, YELLOW, Canvas, Point
from polymode.envs.hanabi import deck
from polymode.envs.hanabi.rules import Game
from polymode.envs.hanabi.sizes import CARDS_PER_COLOUR, COLOURS, COPIES, LIVES, RANKS, TOKENS
from polymode.envs.painting import Painter

NAMES = "red", "yellow", "green", "white", "blue"
FILLS, INKS = (RED, YELLOW, GREEN, PAPER, BLUE), (PAPER, INK, PAPER, INK, PAPER)
PLAY, DISCARD, COLOUR_HINT, RANK_HINT = range(4)
RANK_OF_COPY = np.repeat(np.arange(RANKS), COPIES)
CARD = 58, 44
WIDTH, LEFT, PITCH, FIRST_HAND, HAND_HEIGHT = 480, 110, 72, 150, 86
FELT = "#f3f0e8"


class HanabiPainter(Painter):
    fps = 1

    def paint(self, state: Game) -> Image:
        players, game = self.env.sizes.players, jax.tree.map(lambda leaf: leaf.tolist(), state)
        bottom = FIRST_HAND + players * HAND_HEIGHT
        canvas = Canvas(WIDTH, bottom + 24, FELT)
        _table(canvas, game)
        for player in range(players):
            _hand(canvas, game, player, (player - game.mover) % players, self.env.sizes.hand)
        canvas.text((12, bottom + 8), describe_move(game, players), 14, left=True)
        return canvas.picture()


def describe_move(game: Any, players: int) -> str:
    """The last move of one game, whose arrays are given as Python numbers."""
    move, player = game.last_move, (game.mover - 1) % players
    if not move.kind:
        return ""
    kind = _only(move.kind)
    if kind in (COLOUR_HINT, RANK_HINT):
        named = NAMES[_only(move.colour)] if kind == COLOUR_HINT else _only(move.rank) + 1
        return f"Player {player} hints {named} to player {(player + _only(move.target)) % players}"
    colour, rank = divmod(_only(move.face), RANKS)
    verb = "discards" if kind == DISCARD else "plays" if move.effects & 1 else "misplays"
    return f"Player {player} {verb} {NAMES[colour]} {rank + 1}"


def _table(canvas: Canvas, game: Any) -> None:
    canvas.text((12, 34), "fireworks", 14, left=True)
    canvas.text((12, 76), "discards", 14, left=True)
    discards = game.discards[0] | game.discards[1] << deck.SPLIT
    for colour in range(COLOURS):
        x, height = LEFT + colour * PITCH, (game.fireworks >> colour * RANKS & 31).bit_count()
        if height:
            _card(canvas, (x, 12), colour, height - 1)
        else:
            canvas.box((x, 12), CARD, None, GREY)
            canvas.text((x + CARD[0] / 2, 34), NAMES[colour], 12, GREY)
        gone = _members(discards >> colour * CARDS_PER_COLOUR, CARDS_PER_COLOUR)
        for at, copy in enumerate(gone):
            corner = x + at % 5 * 12, 63 + at // 5 * 15
            _chip(canvas, corner, str(RANK_OF_COPY[copy] + 1), FILLS[colour], INKS[colour])
    for name, x, count, most, fill in (
        ("hints", 12, game.tokens, TOKENS, BLUE),
        ("lives", 215, game.lives, LIVES, RED),
    ):
        canvas.text((x, 118), name, 14, left=True)
        for token in range(most):
            canvas.disc((x + 50 + 17 * token, 118), 6, fill if token < count else None, GREY)
    cards = sum(word.bit_count() for word in game.undealt)
    canvas.text((LEFT + 4 * PITCH, 118), f"deck {cards}", 14, left=True)
    canvas.line((12, 136), (WIDTH - 12, 136), PALE)


def _hand(canvas: Canvas, game: Any, player: int, seat: int, size: int) -> None:
    y, move = FIRST_HAND + player * HAND_HEIGHT, game.last_move
    canvas.text((12, y + 16), f"player {player}", 14, left=True)
    if seat == 0:
        canvas.text((12, y + 34), "to move", 12, BLUE, left=True)
    # The hint's target is counted from its giver, who sat one seat before the mover.
    touched = move.touched if move.target and _only(move.target) - 1 == seat else 0
    hand = game.hands.seat(seat)
    for slot in range(size):
        card, x = hand.slot(slot), LEFT + slot * PITCH
        if not card.colours:
            continue
        _card(canvas, (x, y), _only(card.colours), _only(card.ranks))
        if touched >> slot & 1:
            canvas.box((x - 4, y - 4), (CARD[0] + 8, CARD[1] + 8), None, INK, 2.5)
        for colour in _members(card.possible_colours, COLOURS):
            letter = NAMES[colour][0].upper()
            _chip(canvas, (x + 12 * colour, y + 50), letter, FILLS[colour], INKS[colour])
        for rank in _members(card.possible_ranks, RANKS):
            canvas.text((x + 12 * rank + 5, y + 71), str(rank + 1), 11)


def _card(canvas: Canvas, corner: Point, colour: int, rank: int) -> None:
    canvas.box(corner, CARD, FILLS[colour], GREY)
    centre = corner[0] + CARD[0] / 2, corner[1] + CARD[1] / 2
    canvas.text(centre, f"{NAMES[colour][0].upper()}{rank + 1}", 22, INKS[colour])


def _chip(canvas: Canvas, corner: Point, text: str, fill: str, ink: str) -> None:
    canvas.box(corner, (10, 12), fill)
    canvas.text((corner[0] + 5, corner[1] + 6), text, 9, ink)


def _only(members: int) -> int:
    return members.bit_length() - 1


def _members(members: int, size: int) -> list[int]:
    return [index for index in range(size) if members >> index & 1]

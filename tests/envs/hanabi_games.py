"""Games of Hanabi, played move for move in OpenSpiel and here."""

from functools import cache
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pyspiel

from polymode.envs.hanabi import Hanabi, deck, rules

PLAYERS = [2, 3, 4, 5]
COPIES = [3, 2, 2, 2, 1]
FACE_OF_CARD = np.repeat(np.arange(25), COPIES * 5)
STYLES = ["peek"] * 4 + ["sloppy"] * 4 + ["random"] * 3 + ["stall"]
GAMES = len(STYLES)


class Table(NamedTuple):
    """A position as plain lists, read from the text that OpenSpiel prints."""

    hands: list
    heights: list
    discards: list

    @classmethod
    def read(cls, state):
        def face(text):
            return "RYGWB".index(text[0]) * 5 + int(text[1]) - 1

        hands = [[]]
        for line in str(state).splitlines():
            if line.startswith("Fireworks:"):
                heights = [int(text[1]) for text in line.split()[1:]]
            elif line.startswith("Discards:"):
                discards = [face(text) for text in line.split()[1:]]
            elif line.startswith("-----"):
                hands.append([])
            elif "||" in line:
                hands[-1].append(face(line))
        return cls(hands, heights, discards)

    def left(self, face):
        colour, rank = divmod(face, 5)
        return COPIES[rank] - self.discards.count(face) - (rank < self.heights[colour])

    def status(self, face):
        colour, rank = divmod(face, 5)
        height = self.heights[colour]
        dead = rank < height or any(self.left(colour * 5 + r) == 0 for r in range(height, rank))
        return [rank == height, dead, not dead and self.left(face) == 1]


def scripted_move(style, state, hand_size, rng):
    legal = state.legal_actions()
    hints = [action for action in legal if action >= 2 * hand_size]
    if style == "random" or (style == "sloppy" and rng.random() < 0.15):
        return rng.choice(legal)
    if style == "stall":
        return rng.choice(hints) if hints else rng.integers(hand_size)
    table = Table.read(state)
    statuses = [table.status(face) for face in table.hands[state.current_player()]]
    for slot, (playable, _, _) in enumerate(statuses):
        if playable:
            return hand_size + slot
    cheapest = min(range(hand_size), key=lambda slot: statuses[slot][2] - statuses[slot][1])
    can_discard = cheapest in legal
    return cheapest if can_discard and (statuses[cheapest][1] or not hints) else rng.choice(hints)


class Position(NamedTuple):
    table: Table
    obs: np.ndarray
    legal: np.ndarray
    score: float
    over: bool
    mover: int


def referee_game(players, style, order, rng):
    """Play in OpenSpiel with a stacked deck: positions, and each action with the next card."""
    game = pyspiel.load_game("hanabi", {"players": players})
    state, dealt, positions, moves = game.new_initial_state(), 0, [], []
    while True:
        while state.is_chance_node():
            state.apply_action(FACE_OF_CARD[order[dealt]])
            dealt += 1
        obs = np.array([state.observation_tensor(player) for player in range(players)], bool)
        legal = np.zeros((players, game.num_distinct_actions()), bool)
        mover, over = len(moves) % players, state.is_terminal()
        legal[mover, state.legal_actions()] = True
        positions.append(Position(Table.read(state), obs, legal, state.returns()[0], over, mover))
        if over:
            return positions, moves
        action = scripted_move(style, state, 5 if players < 4 else 4, rng)
        moves.append((action, order[min(dealt, 49)]))
        state.apply_action(action)


def stacked_deal(env, orders):
    dealt = jnp.asarray(orders.T[: env.sizes.players * env.sizes.hand], jnp.uint32)
    undealt = deck.full(len(orders)) - jax.vmap(deck.only)(dealt).sum(0)
    return rules.deal(env.sizes, dealt, undealt)


@cache
def replayed(players):
    """OpenSpiel's games, and ours after the same moves as arrays of `[time, game, ...]`."""
    env, rng = Hanabi(players), np.random.default_rng(players)
    orders = np.stack([rng.permutation(50) for _ in STYLES])
    games = [referee_game(players, *pair, rng) for pair in zip(STYLES, orders, strict=True)]
    script = np.zeros((env.spec.max_steps + 1, 2, GAMES), np.int32)
    for index, (_, moves) in enumerate(games):
        script[: len(moves), :, index] = moves

    def turn(game, move):
        record = {
            "seen": env.observe(game),
            "mover": env.observe_mover(game),
            "score": rules.score(game),
            "over": rules.is_over(game),
            "behaviour": env.behaviour(game),
        }
        return rules.move(env.sizes, game, move[0], move[1].astype(jnp.uint32)), record

    ours = jax.jit(lambda: jax.lax.scan(turn, stacked_deal(env, orders), script)[1])()
    return env, [positions for positions, _ in games], jax.device_get(ours)


def every_position(games):
    for index, positions in enumerate(games):
        for time, position in enumerate(positions):
            yield (time, index), position

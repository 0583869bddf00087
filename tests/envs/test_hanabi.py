from functools import cache
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pyspiel
import pytest
from scipy.stats import chisquare

from polymode.envs.base import select_mover
from polymode.envs.hanabi import Hanabi, deck, rules
from polymode.errors import UsageError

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


@pytest.mark.parametrize("players", PLAYERS)
def test_every_move_matches_openspiel(players):
    env, games, ours = replayed(players)
    for at, position in every_position(games):
        assert np.array_equal(ours["seen"].obs[at], position.obs), at
        assert (ours["score"][at], ours["over"][at]) == (position.score, position.over), at
        assert position.over or np.array_equal(ours["seen"].legal[at], position.legal), at
    assert ours["seen"].obs.shape[2:] == (env.spec.agents, env.spec.obs_size)
    assert ours["seen"].legal.shape[-1] == env.spec.actions


@pytest.mark.parametrize("players", PLAYERS)
def test_the_replayed_games_end_in_every_way_and_behaviour_says_how(players):
    env, games, ours = replayed(players)
    endings = set()
    for index, positions in enumerate(games):
        final, at = positions[-1], (len(positions) - 1, index)
        bombed = final.score == 0 and sum(final.table.heights) > 0
        endings.add("perfect" if final.score == 25 else "bomb" if bombed else "deck")
        lives = final.obs[0, section(env, "lives")].sum()
        figures = {name: top[at] / bottom[at] for name, (top, bottom) in ours["behaviour"].items()}
        assert figures == {"perfect_share": final.score == 25, "bomb_share": lives == 0}
    assert endings == {"perfect", "bomb", "deck"}


@pytest.mark.parametrize("players", PLAYERS)
def test_the_slowest_play_takes_exactly_max_steps(players):
    env, games, _ = replayed(players)
    assert len(games[STYLES.index("stall")]) - 1 == env.spec.max_steps


@pytest.mark.parametrize("players", PLAYERS)
def test_observe_mover_is_the_movers_row(players):
    _, _, ours = replayed(players)
    seen, mover = jax.tree.map(np.concatenate, (ours["seen"], ours["mover"]))
    for direct, selected in zip(*map(jax.tree.leaves, (mover, select_mover(seen))), strict=True):
        assert np.array_equal(direct, selected)


@pytest.mark.parametrize("players", PLAYERS)
def test_hidden_and_state_hold_the_players_own_cards(players):
    env, games, ours = replayed(players)
    for at, position in every_position(games):
        hidden = np.zeros((players, env.sizes.hand, 3), bool)
        cards = np.zeros((players, env.sizes.hand, 25), bool)
        for player, hand in enumerate(position.table.hands):
            for slot, face in enumerate(hand):
                hidden[player, slot] = position.table.status(face)
                cards[player, slot, face] = True
        state = np.concatenate([x[position.mover].ravel() for x in (position.obs, cards, hidden)])
        assert np.array_equal(ours["seen"].hidden[at], hidden.reshape(players, -1)), at
        assert np.array_equal(ours["seen"].state[at], state), at
    assert (len(state), hidden[0].size) == (env.spec.state_size, env.spec.hidden_size)


def section(env, name):
    names, widths = list(env.sizes.sections), list(env.sizes.sections.values())
    start = sum(widths[: names.index(name)])
    return slice(start, start + env.sizes.sections[name])


def slow_features(env, position, observer):
    table, players, hand_size = position.table, env.spec.agents, env.sizes.hand
    hands = table.hands[observer:] + table.hands[:observer]
    knowledge = position.obs[observer, section(env, "knowledge")].reshape(players, hand_size, 35)
    status = np.array([table.status(face) for face in range(25)])
    visible, chance = np.zeros((2, 3, players, hand_size))
    touched, newest = np.zeros((2, 3, 2, players, 5))
    for seat, hand in enumerate(hands):
        in_view = [face for other in range(1, players) if other != seat for face in hands[other]]
        unseen = [face for face in range(25) for _ in range(table.left(face) - in_view.count(face))]
        for slot, face in enumerate(hand):
            candidates = [other for other in unseen if knowledge[seat, slot, other]]
            chance[:, seat, slot] = status[candidates].mean(0)
            visible[:, seat, slot] = status[face]
            for kind, value in enumerate(divmod(face, 5)):
                touched[:, kind, seat, value] += status[face] / hand_size
                newest[:, kind, seat, value] = status[face]
    blocks = visible[:, 1:], chance, chance[:2] == 1, touched[:, :, 1:], newest[:, :, 1:]
    last_move = position.obs[observer, section(env, "last_move")]
    kind, target = last_move[players : players + 4], last_move[players + 4 :]
    hinted = np.flatnonzero(target[players + 10 :][:hand_size]) if target[0] else []
    pointers = np.zeros((4, hand_size))
    for slot in hinted:
        pointers[0, slot] = 1
        pointers[1:3, slot] = kind[2:] * (slot == max(hinted))
        pointers[3, slot] = slot == max((s for s in hinted if chance[0, 0, s] > 0), default=-1)
    return np.concatenate([block.ravel() for block in (*blocks, pointers)])


@pytest.mark.parametrize("players", PLAYERS)
def test_cues_tie_each_move_to_its_own_card_or_hint(players):
    env, games, _ = replayed(players)
    hand, cues = env.sizes.hand, env.features.cues
    by_action = [
        [cue for cue in cues if cue.action == action] for action in range(env.spec.actions)
    ]
    for _, position in list(every_position(games))[::7]:
        derived = slow_features(env, position, position.mover)
        hands = position.table.hands[position.mover :] + position.table.hands[: position.mover]
        for slot, face in enumerate(hands[0]):
            # The fourth cue of a play says that the card is certainly playable.
            assert derived[by_action[hand + slot][3].feature] <= position.table.status(face)[0]
        for hint, (kind, seat, value) in enumerate(np.ndindex(2, players - 1, 5)):
            touched = [face for face in hands[1 + seat] if divmod(face, 5)[kind] == value]
            playable = sum(position.table.status(face)[0] for face in touched)
            assert derived[by_action[2 * hand + hint][0].feature] == pytest.approx(playable / hand)
    assert len({tuple(cue.role for cue in own) for own in by_action}) == 4


@pytest.mark.parametrize("players", PLAYERS)
def test_features_match_a_slow_count(players):
    env, games, _ = replayed(players)
    sample = [position for _, position in every_position(games)][::3]
    derived = jax.jit(env.features)(np.stack([position.obs for position in sample]))
    expected = [[slow_features(env, at, player) for player in range(players)] for at in sample]
    assert derived.shape == (len(sample), players, env.features.size)
    np.testing.assert_allclose(derived, expected, atol=1e-6)
    assert derived.min() == 0
    assert derived.max() == 1


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.float32])
def test_features_take_one_row_of_any_type(dtype):
    env, games, _ = replayed(2)
    position, features = games[0][20], jax.jit(env.features)
    derived = features(position.obs[0].astype(dtype))
    assert derived.dtype == np.float32
    np.testing.assert_allclose(derived, slow_features(env, position, 0), atol=1e-6)
    assert not features(np.zeros(env.spec.obs_size, dtype)).any()


@cache
def two_players():
    env = Hanabi(2)
    return env, jax.jit(lambda order: stacked_deal(env, order)), jax.jit(env.step)


def play_stacked(first_cards, turns):
    """Play two-player turns, each a pair of actions: the rewards, the endings and the game."""
    _, deal, step = two_players()
    order = np.array([first_cards + [card for card in range(50) if card not in first_cards]])
    game, rewards, endings = deal(order), [], []
    for actions in turns:
        game, outcome = step(game, jnp.array([actions]), jax.random.key(0))
        rewards.append(outcome.reward.item())
        endings.append(outcome.terminated.item())
    return rewards, endings, game


# R1 R3 Y5 R4 R4 and R2 G5 W5 G4 Y4: played oldest first, three cards score and three fail.
THREE_GOOD_CARDS = [0, 5, 19, 8, 7, 3, 29, 39, 28, 18]
DISCARD_OLDEST, PLAY_OLDEST, HINT_RED, HINT_BLUE, HINT_ONES = 0, 5, 10, 14, 15


def test_three_points_and_then_the_third_mistake_sum_to_zero():
    rewards, endings, _ = play_stacked(THREE_GOOD_CARDS, [[PLAY_OLDEST] * 2] * 6)
    assert rewards == [1, 1, 1, 0, 0, -3]
    assert endings == [False] * 5 + [True]


def test_the_waiting_players_action_is_ignored():
    turns = [[PLAY_OLDEST, -1], [2**31 - 1, PLAY_OLDEST], [PLAY_OLDEST, 0]]
    assert play_stacked(THREE_GOOD_CARDS, turns)[:2] == ([1, 1, 1], [False] * 3)


@pytest.mark.parametrize(
    ("hints_before", "action"),
    [(0, DISCARD_OLDEST), (8, HINT_RED), (1, HINT_BLUE), (1, HINT_ONES)]
    + [(1, out_of_range) for out_of_range in (20, 37, -1, -27, 2**31 - 1, -(2**31))],
)
def test_an_illegal_move_forfeits_and_later_moves_change_nothing(hints_before, action):
    moves = [PLAY_OLDEST, *[HINT_RED] * hints_before, action, PLAY_OLDEST]
    rewards, endings, game = play_stacked(THREE_GOOD_CARDS, [[move] * 2 for move in moves])
    assert rewards == [1, *[0] * hints_before, -1, 0]
    assert endings == [False] * (1 + hints_before) + [True, True]
    assert two_players()[0].behaviour(game)["bomb_share"][0] == 0


def test_each_draw_is_uniform_and_no_card_comes_twice():
    env, games = Hanabi(2), 5000

    def discard_or_hint(game, key):
        seen, _ = env.observe_mover(game)
        hint = HINT_RED + seen.legal[..., HINT_RED:].argmax(-1)
        action = jnp.where(seen.legal[..., DISCARD_OLDEST], DISCARD_OLDEST, hint)
        after, _ = env.step(game, action.repeat(2, axis=1), key)
        return after, after.hands.seat(1).slot(4)

    @jax.jit
    def faces_in_order(key):
        keys = jax.random.split(key, 81)
        game = env.reset(keys[0], games)
        dealt = [game.hands.seat(seat).slot(slot) for seat in range(2) for slot in range(5)]
        _, newest = jax.lax.scan(discard_or_hint, game, keys[1:])
        # Hints and discards alternate, so every second move draws.
        cards = jax.tree.map(lambda *x: jnp.vstack([*x[:-1], x[-1][1::2]]), *dealt, newest)
        return cards.colours, cards.ranks

    colours, ranks = np.log2(faces_in_order(jax.random.key(0))).round().astype(int)
    faces = colours * 5 + ranks
    assert (np.sort(faces, axis=0) == FACE_OF_CARD[:, None]).all()
    counts = np.stack([np.bincount(place, minlength=25) for place in faces])
    fit = chisquare(counts, np.array(COPIES * 5) * games / 50, axis=1)
    assert fit.pvalue.min() > 1e-4


@pytest.mark.parametrize("players", [1, 6, 2.0, "2"])
def test_other_player_counts_are_refused(players):
    with pytest.raises(UsageError, match="2 to 5 players"):
        Hanabi(players)

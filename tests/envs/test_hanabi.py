from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.stats import chisquare

from polymode.envs.base import select_mover
from polymode.envs.hanabi import Hanabi, counting
from polymode.errors import UsageError
from tests.envs.hanabi_games import (
    COPIES,
    FACE_OF_CARD,
    PLAYERS,
    STYLES,
    every_position,
    replayed,
    stacked_deal,
)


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
        lives = counting.sections(env.sizes, final.obs[0])["lives"].sum()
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

from itertools import product

import jax
import numpy as np
import pytest

import polymode
from polymode.envs.bridge import BEST_RETURN, Bridge
from polymode.envs.bridge.rules import BridgeState
from polymode.envs.matrix.games import Permutation
from polymode.randomness import new_key
from tests.tiny import table_game


def pay(env, actions):
    env = polymode.make(env, num_envs=len(actions))
    # Under jit nothing can refuse an action out of range.
    return jax.jit(env.step)(env.reset(0)[0], np.array(actions))[2]


@pytest.mark.parametrize("players", [2, 3, 4])
def test_permutation_pays_when_all_actions_differ(players):
    joint = list(product(range(players), repeat=players))
    expected = [len(set(actions)) == players for actions in joint]
    outcome = pay(f"permutation:{players}", joint)
    assert outcome.reward.tolist() == outcome.won.tolist() == expected
    assert Permutation(players).table().payoff.ravel().tolist() == expected


def test_a_table_pays_its_cells_and_only_the_best_win():
    payoff = np.random.default_rng(0).integers(-3, 3, (2, 4, 3))
    outcome = pay(table_game(payoff), [*np.ndindex(payoff.shape), (2, 0, 0)])
    assert outcome.reward.tolist() == [*payoff.ravel(), payoff.min()]
    assert outcome.won.tolist() == [*(payoff == payoff.max()).ravel(), False]


@pytest.mark.parametrize(
    ("payoff", "cause"), [([[1e9, 1e9 + 1]] * 2, "Subtract"), ([[0, 1e-40]] * 2, "Multiply")]
)
def test_a_table_that_float32_would_blur_is_refused(payoff, cause):
    with pytest.raises(polymode.UsageError, match=cause):
        table_game(payoff)


GRID = ["1.##..", "......", "..##.2"]
FREE = [(row, column) for row in range(3) for column in range(6) if GRID[row][column] != "#"]
GOALS = (2, 5), (0, 0)
STEPS = (0, 0), (-1, 0), (1, 0), (0, -1), (0, 1)


def bridge_by_hand(places, actions):
    """The rules in one frame. An agent on its goal has left."""
    here = [place != goal for place, goal in zip(places, GOALS, strict=True)]
    wanted = []
    for agent, sign in enumerate((1, -1)):
        target = tuple(np.add(places[agent], sign * np.array(STEPS[actions[agent]])).tolist())
        wanted.append(target if here[agent] and target in FREE else places[agent])
    if all(here):
        if wanted == list(places[::-1]):
            wanted = list(places)
        elif wanted[0] == wanted[1]:
            loser = 0 if wanted[1] == places[1] else 1
            wanted[loser] = places[loser]
    distances = [np.hypot(*np.subtract(*pair)) for pair in zip(wanted, GOALS, strict=True)]
    return tuple(wanted), -0.01 * sum(distances)


def cells(places):
    return [6 * places[0][0] + places[0][1], 17 - 6 * places[1][0] - places[1][1]]


PLACES = [pair for pair in product(FREE, FREE) if pair[0] != pair[1] or pair[0] in GOALS]
CASES = list(product(PLACES, product(range(5), repeat=2)))


def test_bridge_follows_its_rules_from_every_position():
    state = BridgeState(np.array([cells(places) for places, _ in CASES]).T, np.full(len(CASES), -1))
    actions = np.array([actions for _, actions in CASES])
    after, outcome = jax.jit(Bridge().step)(state, actions, new_key(0))
    expected = [bridge_by_hand(*case) for case in CASES]
    assert after.cells.T.tolist() == [cells(places) for places, _ in expected]
    np.testing.assert_allclose(outcome.reward, [reward for _, reward in expected], atol=1e-7)
    assert outcome.terminated.tolist() == [places == GOALS for places, _ in expected]


def test_bridge_optimum_is_the_stated_one_whoever_goes_first():
    moves = {case: bridge_by_hand(*case) for case in CASES}
    best, finishes = {(GOALS[::-1], None): 0.0}, {}
    for step in range(1, 15):
        reached = {}
        for (places, first), earned in best.items():
            for actions in product(range(5), repeat=2):
                after, reward = moves[places, actions]
                across = [agent for agent in (0, 1) if abs(after[agent][1] - GOALS[agent][1]) <= 1]
                key = after, across[0] if first is None and across else first
                reached[key] = max(reached.get(key, -np.inf), earned + reward)
        for first in 0, 1:
            finish = round(reached.pop((GOALS, first), -9), 4), -step
            finishes[first] = max(finishes.get(first, finish), finish)
        best = reached
    assert finishes == {0: (BEST_RETURN, -11), 1: (BEST_RETURN, -11)}
    assert BEST_RETURN == -0.4822


def test_both_bridge_agents_see_the_same_task_until_the_time_limit():
    env = polymode.make("bridge")
    state, seen = env.reset(0)
    for step, action in enumerate([2, 4] + [0] * 28):
        assert (seen.obs[0, 0] == seen.obs[0, 1]).all()
        state, seen, outcome = env.step(state, [[action, action]])
        assert (outcome.truncated[0], outcome.terminated[0]) == (step == 29, False)

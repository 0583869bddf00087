"""The model of SMAC's 2m_vs_1z: its rules, and which scripts win it."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from polymode.envs.smax import Smax, read_map
from polymode.envs.smax.state import EAST, FIRST_ATTACK, STOP, WEST

GAMES = 500
FIRE = FIRST_ATTACK
ZEALOT = 2
# Places in a marine's observation.
ALLY_NORTH, ZEALOT_HEALTH, OWN_X, OWN_COOLDOWN = 2, 13, 27, 29

ENV = Smax(read_map("2m_vs_1z"))
reset = jax.jit(functools.partial(ENV.reset, games=GAMES))
step, observe = jax.jit(ENV.step), jax.jit(ENV.observe)


def both_fire(obs):
    return np.ones(obs.shape[:2], bool)


def one_fires(obs):
    return obs[..., ALLY_NORTH] > 0


def fire_in_turn(obs):
    """The southern marine opens. From then on, each fires when its weapon is ready."""
    return (obs[..., OWN_COOLDOWN] == 0) & (one_fires(obs) | (obs[..., ZEALOT_HEALTH] < 1))


def pace(obs):
    """Once the fight is on, a step to one side of the starting point or the other."""
    sideways = np.where(obs[..., OWN_X] > 14 / 32, WEST, EAST)
    return np.where(obs[..., OWN_COOLDOWN] > 0, sideways, STOP)


def play(wants_to_fire, otherwise=lambda obs: STOP, discount=1):
    """Each game's return, win and behaviour."""
    state, playing = reset(jax.random.key(0)), np.ones(GAMES, bool)
    returns, wins, figures = np.zeros(GAMES), np.zeros(GAMES, bool), {}
    for number in range(ENV.spec.max_steps):
        seen = jax.device_get(observe(state))
        actions = np.where(
            wants_to_fire(seen.obs) & seen.legal[..., FIRE], FIRE, otherwise(seen.obs)
        )
        state, outcome = jax.device_get(step(state, actions, jax.random.key(number + 1)))
        returns += playing * outcome.reward * discount**number
        wins |= playing & outcome.won
        for name, parts in ENV.behaviour(state).items():
            figures[name] = np.where(playing, parts, figures.get(name, 0))
        playing &= ~outcome.terminated
        if not playing.any():
            break
    return returns, wins, {name: top.sum() / max(n.sum(), 1) for name, (top, n) in figures.items()}


def after(*orders, state=None):
    """The state after the same orders in every game."""
    state = reset(jax.random.key(0)) if state is None else state
    for number, order in enumerate(orders):
        state, _ = step(state, np.tile(order, (GAMES, 1)), jax.random.key(number))
    return state


def test_both_firing_from_the_start_loses():
    _, wins, figures = play(both_fire)
    assert wins.mean() <= 0.1
    assert figures["solo_fire_share"] < 0.5


def test_one_marine_alone_loses():
    _, wins, figures = play(one_fires)
    assert not wins.any()
    assert (figures["solo_fire_share"], figures["shooter_change_share"]) == (1, 0)


def test_standing_still_and_firing_in_turn_wins():
    returns, wins, figures = play(fire_in_turn)
    assert wins.mean() >= 0.9
    # All of the zealot's health and shields, and the win: nothing for the manner of it.
    np.testing.assert_allclose(returns[wins], 2, atol=1e-5)
    assert figures["solo_fire_share"] > 0.99
    assert figures["shooter_change_share"] > 0.99
    assert figures["distance_walked"] == 0


def test_walking_between_shots_costs_nothing():
    still, _, _ = play(fire_in_turn, discount=0.99)
    returns, wins, figures = play(fire_in_turn, pace, discount=0.99)
    assert wins.all()
    assert figures["distance_walked"] > 25
    np.testing.assert_allclose(returns, still)


@pytest.mark.parametrize(
    ("before", "orders", "left"),
    [
        (150, [FIRE, STOP], 144),  # Shields have no armour.
        (102, [FIRE, STOP], 97),  # Two on the shields, and four less one.
        (100, [FIRE, STOP], 95),
        (100, [FIRE, FIRE], 90),
        (106, [FIRE, FIRE], 95),
    ],
)
def test_shields_then_armour_take_the_shots(before, orders, left):
    state = after()
    health = state.units.health.at[ZEALOT].set(before)
    state = after(orders, state=state._replace(units=state.units._replace(health=health)))
    np.testing.assert_array_equal(state.units.health[ZEALOT], left)


def test_the_zealot_takes_16_a_swing():
    state, seen = after([FIRE, STOP]), set()
    for _ in range(12):
        state = after([STOP, STOP], state=state)
        seen |= set(np.asarray(state.units.health[0]).tolist())
    assert seen == {45, 29, 13, 0}


@pytest.mark.parametrize("last", [0, 1])
def test_the_zealot_turns_on_whoever_shot_it_last(last):
    shots = [[FIRE, STOP], [STOP, FIRE]]
    start = after(shots[1 - last], shots[last])
    end = after([STOP, STOP], state=start)

    def gap(state):
        x, y = state.units.x, state.units.y
        return jnp.hypot(x[ZEALOT] - x[last], y[ZEALOT] - y[last])

    np.testing.assert_allclose(gap(start) - gap(end), 3.15 * 8 / 22.4, atol=1e-3)


def test_a_marine_fires_on_every_second_step_at_most():
    state = after(*[[FIRE, STOP]] * 5)
    np.testing.assert_array_equal(state.units.health[ZEALOT], 150 - 3 * 6)


def test_distance_is_the_sum_over_the_marines():
    walked, episodes = ENV.behaviour(after([WEST, WEST], [WEST, STOP]))["distance_walked"]
    np.testing.assert_allclose(walked / episodes, 3 * 3.15 * 8 / 22.4, atol=1e-3)

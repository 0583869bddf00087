"""Crowding by how often something happens in an episode."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import polymode
from polymode.methods.ops.crowding import Signatures
from polymode.methods.ops.events import MOST, Events
from polymode.methods.policy_gradient.events_settings import EventsSettings
from polymode.nets.inputs import blank_view
from tests.methods.building import method_for

GAMES, STEPS = 64, 12


@pytest.fixture(scope="module")
def blank():
    method = method_for("bridge", "pg-ar", num_envs=GAMES, rollout=STEPS, events=1.0)
    view = blank_view(method.task, GAMES)
    state = jax.eval_shape(method.init, method.new_model(np.random.default_rng(0)), view)
    return method.blank_rollout(state, view)


def costs_of(blank, counts, quality=1.0, copies=1, unit=(0, 1)):
    """Each game plays one episode, whose flag is raised that often beside a feature that drifts."""
    rows = np.arange(STEPS + 1)[:, None]
    flag = np.where((rows % 2 == 1) & (rows < 2 * counts), *unit[::-1])
    drift = np.broadcast_to(rows / STEPS, flag.shape)
    state = np.float32(np.stack([*[flag] * copies, drift], -1))
    ended = np.broadcast_to(rows[1:] == STEPS, (STEPS, GAMES))
    views = blank.views._replace(state=state, first=np.broadcast_to(rows == 0, flag.shape))
    steps = blank._replace(views=views, played=ended | True, terminated=ended & False)
    empty = Events(jnp.zeros((GAMES, copies + 1), int), jnp.zeros((1, copies + 1, MOST + 1)), 0.0)
    events, cost = jax.jit(empty.costs)(steps, Signatures((), ended, ended * quality))
    return events, np.array(cost).sum(0)


@pytest.mark.parametrize("seed", range(3))
def test_an_episode_costs_more_the_commoner_its_count_whether_that_is_high_or_low(blank, seed):
    rng = np.random.default_rng(seed)
    common, rare = rng.permutation([1, 3, 6])[:2]
    counts = rng.permutation(np.repeat([common, rare], [56, 8]))
    events, cost = costs_of(blank, counts)
    np.testing.assert_array_equal(events.counts, np.c_[counts, 0 * counts])
    assert cost[counts == common].min() > cost[counts == rare].max() + 0.5


def test_the_cost_follows_the_quality_and_ignores_units_and_copies(blank):
    counts = np.repeat([1, 2], [56, 8])
    _, cost = costs_of(blank, counts)
    np.testing.assert_allclose(costs_of(blank, counts, quality=0.25)[1], cost / 4, atol=1e-5)
    np.testing.assert_allclose(costs_of(blank, counts, copies=3, unit=(-2, 7))[1], cost, atol=1e-5)


@pytest.mark.parametrize(("counts", "share"), [(1, 1), (2, 0.4), (4, 0.1), (8, 0.025)])
def test_the_final_cost_rises_as_the_counts_fall_short_of_their_variety(counts, share):
    settings = EventsSettings(events=2, events_final_share=0.1, events_variety=4)
    flags = np.float32([np.arange(MOST + 1) < 1, np.arange(MOST + 1) < counts])
    events = Events(None, flags[None], None)
    assert events.variety == pytest.approx(counts, 1e-4)
    assert settings.events_weight(events, 0.0) == 2
    assert settings.events_weight(events, 1.0) == pytest.approx(2 * share, 1e-4)


def test_strategies_are_unlike_by_their_counts():
    episodes = np.eye(MOST + 1)[[[1, 0], [1, 0], [4, 0], [1, 2], [4, 0]]]
    events = Events(None, episodes, np.arange(5))
    assert events.unlike([1, 0, 2, 3, 4]) == [1, 2, 3]
    assert events.reordered(np.array([2, 4, 0])).unlike(range(3)) == [0, 2]


class Bell(polymode.SingleGame):
    """The first agent rings it for nothing, or ends the game. The second must then be ready."""

    spec = polymode.Spec((4, 4), 2, 2, max_steps=24, has_wins=True)

    def reset_one(self, key):
        return jnp.zeros(2)

    def step_one(self, state, actions, key):
        rings, ends = (actions[0] == 1) & (state[0] == 0), actions[0] == 2
        won = ends & (actions[1] == 3)
        after = jnp.array([rings, state[1] + rings / 10])
        return after, polymode.Outcome(won - 0.02, ends, jnp.bool(False), won)

    def observe_one(self, state):
        return polymode.Observation(jnp.stack([state] * 2), jnp.ones((2, 4), bool), state)

    def behaviour(self, state):
        return {"rings": (10 * state[1], jnp.ones_like(state[1]))}


SMALL = {
    "steps": 100_000,
    "num_envs": 64,
    "width": 16,
    "depth": 1,
    "optimizer": "adam",
    "evals": 1,
    "crowding": 0.0,
    "quiet": True,
}


@pytest.mark.integration
def test_pg_ar_takes_longer_ways_to_the_prize_only_for_their_events():
    """The best return has no rings at all."""
    played = polymode.train(Bell(), "pg-ar", joint_entropy=0.0, events=2.0, **SMALL).result["eval"]
    assert played["rings"] > 0.6
    assert played["win_rate"] > 0.9


@pytest.mark.slow
@pytest.mark.parametrize("separate", [False, True])
def test_discover_keeps_strategies_that_differ_in_their_events(separate):
    settings = {"strategies": 4, "tolerance": 0.5, "separate": separate}
    settings |= {"events": 0.5, "events_final_share": 0.5}
    run = polymode.discover(Bell(), **settings, **SMALL)
    kept = range(run.result["distinct"])
    rings = [polymode.evaluate(run, env=Bell(), strategy=own, episodes=64)["rings"] for own in kept]
    assert max(rings) > min(rings) + 1.5

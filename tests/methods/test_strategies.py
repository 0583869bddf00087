"""The networks that hold several strategies."""

import jax
import numpy as np
import pytest

from polymode.errors import UsageError
from polymode.methods.ops.flows import cost_of_following
from polymode.nets.inputs import blank_view
from polymode.randomness import new_key
from tests.methods.building import method_for


@pytest.mark.parametrize(("games", "network"), [(1, "mlp"), (7, "gru"), (200, "mlp")])
def test_each_game_gets_what_its_own_strategys_network_gives(games, network):
    method = method_for(
        "bridge", "discover", strategies=3, separate=True, network=network, num_envs=12
    )
    rng = np.random.default_rng(games)
    actor, blank = method.new_model(rng)[0], blank_view(method.task, games)
    encode = jax.jit(lambda own, *inputs: own.encode(*inputs))
    view = blank._replace(obs=rng.random(blank.obs.shape) < 0.3)
    memory = jax.tree.map(lambda x: np.float32(rng.random(x.shape)), actor.blank_memory(games))
    each = [encode(actor.network(own), view._replace(latent=None), memory) for own in range(3)]
    for shares in [1, 0, 0], [0, 0, 1], *rng.dirichlet([1, 1, 1], 8):
        strategy = rng.choice(3, games, p=shares)
        found = encode(actor, view._replace(latent=np.eye(3, dtype="f")[strategy]), memory)
        for own, *all_three in zip(*map(jax.tree.leaves, (found, *each)), strict=True):
            expected = np.array(all_three)[strategy, np.arange(games)]
            np.testing.assert_allclose(own, expected, atol=1e-5)


def test_a_restart_leaves_the_kept_strategies_as_they_were():
    rng = np.random.default_rng(0)
    actor = method_for("bridge", "discover", strategies=6).new_actor(rng)
    same = (actor.restarted_around([1, 4], rng).codes == actor.codes).all((1, 2))
    assert np.flatnonzero(same).tolist() == [1, 4]


def learners(**settings):
    """Three of them, on 8 games: 3, 3 and 2."""
    own = {"strategies": 3, "separate": True, "num_envs": 8, "crowding": 0.0, "rollout": 4}
    method = method_for("bridge", "discover", **own | settings)
    view = blank_view(method.task, method.settings.num_envs)
    view = view._replace(legal=np.ones_like(view.legal))
    return method, jax.jit(method.init)(method.new_model(np.random.default_rng(0)), view), view


def test_a_learner_acts_in_the_games_that_are_labelled_as_its_own():
    method, state, view = learners()
    view = view._replace(obs=np.random.default_rng(0).random(view.obs.shape) < 0.3)
    actions, _, choice = jax.jit(method.act)(state, view, None, new_key(0), 0.0)
    latent = method._learners.labelled(method.blank_rollout(state, view)).views.latent[0]
    assert latent.argmax(-1).tolist() == [0, 0, 0, 1, 1, 1, 2, 2]
    views = jax.tree.map(lambda x: x[None], view._replace(latent=latent))
    policy = jax.jit(lambda own: own.distributions(views, None, None, None))(method.actor(state))
    np.testing.assert_allclose(policy.log_prob(actions)[0], choice.log_probs, atol=1e-6)


def test_a_learner_learns_from_its_own_games_alone():
    method, state, view = learners(network="gru", critic_network="gru")
    blank, update = method.blank_rollout(state, view), jax.jit(method.update)
    blank = blank._replace(
        views=blank.views._replace(legal=~blank.views.legal), played=~blank.played
    )
    paid = blank._replace(rewards=blank.rewards.at[2, 4].set(1))
    before, after = (update(state, steps, new_key(0), 0.0)[0] for steps in (blank, paid))
    for part in "actor", "critic":
        moments = [getattr(own, part).adam.mu for own in (before, after)]
        assert (moments[0] != moments[1]).any(-1).tolist() == [False, True, False]


def test_learners_without_games_of_their_own_are_refused():
    with pytest.raises(UsageError, match="each of the 9 strategies needs games"):
        learners(strategies=9)


def population_after(change, kept, *more):
    """Each strategy's latest episodes hold its own number."""
    method = method_for("bridge", "discover", strategies=16)
    state = method.init(method.new_model(np.random.default_rng(0)), blank_view(method.task, 1))
    numbers = np.arange(16)
    recent = tuple(ring + numbers[:, None, None] for ring in state.diversity.recent)
    state = state._replace(diversity=state.diversity._replace(recent=recent, counts=numbers + 1))
    return state.actor.model.codes, getattr(method, change)(state, kept, *more)


def test_a_few_settled_strategies_are_copied_until_they_play_a_quarter_of_the_episodes():
    codes, state = population_after("restarted_around", [5, 9], np.random.default_rng(1))
    settled = np.flatnonzero(state.diversity.settled)
    assert settled.tolist() == [0, 1, 5, 9]
    np.testing.assert_array_equal(state.actor.model.codes[settled], codes[np.array([5, 9, 5, 9])])
    np.testing.assert_array_equal(np.flatnonzero(state.diversity.counts), settled)


def test_a_strategy_that_moves_stays_loyal_to_its_own_episodes():
    _, state = population_after("reduced_to", [5, 9])
    assert state.diversity.recent[0][:, 0, 0].tolist() == [5, 9] * 8
    assert state.diversity.counts.tolist() == [6, 10] * 8


def round_a_ring(turns, rewards):
    """Three learners, who each go round a ring of six cells by their turn a step."""
    method, state, view = learners(rollout=48)
    steps = method._learners.labelled(method.blank_rollout(state, view))
    owners = np.array(steps.views.latent[0]).argmax(-1)
    cells = (np.arange(49)[:, None] * np.array(turns)[owners] + np.arange(8)) % 6
    views = steps.views._replace(state=np.eye(6, dtype="f")[cells])
    on = np.ones(steps.played.shape, bool)
    return steps._replace(views=views, rewards=on * rewards, played=on, terminated=~on)


REWARDS = np.float32(np.arange(48) % 4 == 0)[:, None]


def one_turning_back(turns, rewards=REWARDS):
    """The costs of the first learner's first game, which goes back the way that it came."""
    steps = round_a_ring(turns, rewards)
    steps.views.state[25:, 0] = steps.views.state[23::-1, 0]
    return np.array(jax.jit(cost_of_following)(steps))[:, 0]


def test_a_step_with_the_other_learners_flow_costs_more_than_one_against_it():
    cost = one_turning_back([1, 1, 1])
    assert cost[:24].mean() - cost[24:].mean() > 0.3
    against = one_turning_back([1, -1, -1])
    assert against[:24].mean() - against[24:].mean() < -0.3
    rescaled = one_turning_back([1, 1, 1], 100 * REWARDS - 7)
    np.testing.assert_allclose(rescaled, 100 * cost, atol=1e-2)


@pytest.mark.parametrize(
    ("turns", "reward"),
    [([1, 1, 1], 0), ([0, 0, 0], 1), ([1, 3, 3], 1)],
    ids=["it earns nothing", "all stand", "the others pace"],
)
def test_when_a_learners_flow_costs_nothing(turns, reward):
    np.testing.assert_allclose(one_turning_back(turns, reward * REWARDS), 0, atol=1e-3)

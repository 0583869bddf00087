"""The networks that hold several strategies."""

from types import SimpleNamespace

import jax
import numpy as np
import pytest

from polymode.nets.inputs import blank_view
from tests.methods.building import method_for


@pytest.mark.parametrize(("games", "network"), [(1, "mlp"), (7, "gru"), (200, "mlp")])
def test_each_game_gets_what_its_own_strategys_network_gives(games, network):
    method = method_for("bridge", "discover", strategies=3, separate=True, network=network)
    rng = np.random.default_rng(games)
    actor, blank = method.new_actor(rng), blank_view(method.task, games)
    encode = jax.jit(lambda own, *inputs: own.encode(*inputs))
    view = blank._replace(obs=rng.random(blank.obs.shape) < 0.3)
    memory = jax.tree.map(lambda x: np.float32(rng.random(x.shape)), actor.blank_memory(games))
    each = [encode(own, view._replace(latent=None), memory) for own in actor.networks]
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


def test_each_row_is_valued_by_its_own_strategys_critic():
    method, rng = (
        method_for("bridge", "discover", strategies=3, separate=True),
        np.random.default_rng(0),
    )
    critics, strategy = method.new_model(rng)[1], rng.integers(3, size=(2, 20))
    views = jax.tree.map(lambda x: np.stack([x, x]), blank_view(method.task, 20))
    views = views._replace(state=(rng.random(views.state.shape) < 0.5).astype(views.state.dtype))
    value = jax.jit(lambda own, view: own(view))
    each = np.array([value(own, views._replace(latent=None)) for own in critics.networks])
    found = value(critics, views._replace(latent=np.eye(3, dtype="f")[strategy]))
    np.testing.assert_allclose(found, np.choose(strategy[..., None], each), atol=1e-6)
    assert np.ptp(each, axis=0).min() > 1e-5


def test_a_strategy_that_earns_little_has_advantages_as_large_as_the_others():
    method, rng = (
        method_for("bridge", "discover", strategies=2, separate=True),
        np.random.default_rng(0),
    )
    latent = np.broadcast_to(np.eye(2, dtype="f"), (51, 2, 2))
    steps = SimpleNamespace(views=SimpleNamespace(latent=latent), played=np.ones((50, 2), bool))
    advantages = np.float32(rng.normal(size=(50, 2, 1)) * [[1], [1e-3]])
    found, divisors = method.standardised(advantages, steps, np.zeros(2, "f"))
    np.testing.assert_allclose(found.std(0), 1, rtol=1e-4)
    np.testing.assert_allclose(divisors, advantages.std(0)[:, 0], rtol=1e-4)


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

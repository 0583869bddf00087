import jax
import jax.numpy as jnp
import numpy as np
import pytest

from polymode.nets.distributions import Categorical, epsilon_greedy
from polymode.nets.layers import Dense, activate
from polymode.randomness import new_key
from tests.tiny import Rig

LEGAL = jnp.broadcast_to(jnp.array([False, True, False, True]), (4000, 4))
NOISE = np.random.default_rng(0).gumbel(size=LEGAL.shape)


@pytest.mark.parametrize("logits", [[3e38, -3e38, 3e38, -3e38], [0, -3e38, 1e9, 3e38], [0.0] * 4])
def test_an_illegal_action_is_never_sampled(logits):
    policy = Categorical.from_logits(jnp.broadcast_to(jnp.array(logits), LEGAL.shape), LEGAL)
    for noise in NOISE, None:
        assert set(policy.choose(noise).tolist()) <= {1, 3}
    assert np.isfinite(policy.entropy()).all()
    np.testing.assert_allclose(policy.probs.sum(-1), 1, rtol=1e-6)


def test_samples_follow_the_probabilities():
    policy = Categorical.from_logits(
        jnp.log(jnp.array([9.0, 1, 9, 3])) * jnp.ones((4000, 1)), LEGAL
    )
    assert (policy.choose(NOISE) == 3).mean() == pytest.approx(0.75, abs=0.025)


@pytest.mark.parametrize(("epsilon", "share"), [(1.0, 0.5), (0.2, 0.1), (0.0, 0.0)])
def test_exploration_is_uniform_over_legal_actions(epsilon, share):
    actions = epsilon_greedy(jnp.ones(4000, int), LEGAL, epsilon, new_key(0))
    assert set(actions.tolist()) <= {1, 3}
    assert (actions == 3).mean() == pytest.approx(share, abs=0.025)


def test_the_closed_form_gradient_of_layer_norm_is_right():
    x, weights = np.random.default_rng(0).normal(size=(2, 3, 5, 8)).astype(np.float32)
    ours = jax.grad(lambda x: (activate(x) * weights).sum())(x)
    plain = jax.grad(lambda x: (jax.nn.relu(jax.nn.standardize(x)) * weights).sum())(x)
    np.testing.assert_allclose(ours, plain, atol=1e-4)


def test_the_mover_alone_gets_its_own_weights():
    layer = Dense(4, 3, np.random.default_rng(0), copies=3)
    x, mover = np.random.default_rng(0).normal(size=(6, 1, 4)), np.arange(6) % 3
    everyone = layer(jnp.repeat(x, 3, 1))
    np.testing.assert_allclose(
        layer(x, mover[:, None])[:, 0], everyone[np.arange(6), mover], atol=1e-6
    )


@pytest.mark.parametrize("encoder", ["flat", "attention"])
def test_an_agent_hears_exactly_the_living_agents_before_it(encoder):
    rig = Rig("smax:3m", "pg-ar", encoder=encoder, order="random", num_envs=16, rollout=1)
    steps = rig.collect()
    views = jax.tree.map(lambda x: x[:-1], steps.views)
    logits = jax.jit(
        lambda views, actions: (
            rig.actor.distributions(views, steps.memory, actions, steps.extras.places).log_probs
        )
    )
    changed = steps.actions.at[..., 1].set((steps.actions[..., 1] + 1) % 5)
    differs = (logits(views, steps.actions) != logits(views, changed)).any(-1)
    places = steps.extras.places
    assert (differs == (places > places[..., 1:2])).all()
    assert len({tuple(row) for row in places[0].tolist()}) > 3

    dead = views._replace(legal=views.legal.at[..., 1, :].set(False))
    assert (logits(dead, steps.actions) == logits(dead, changed)).all()


def test_the_barrier_lifts_a_faded_action_where_entropy_cannot():
    logits, legal = jnp.array([0.0, -20.0, 0.0]), jnp.array([True, True, False])
    barrier = jax.grad(lambda x: Categorical.from_logits(x, legal).log_barrier())(logits)
    entropy = jax.grad(lambda x: Categorical.from_logits(x, legal).entropy())(logits)
    np.testing.assert_allclose(barrier, [-0.5, 0.5, 0], atol=1e-6)
    assert abs(entropy).max() < 1e-6

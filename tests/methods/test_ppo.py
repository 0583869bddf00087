"""The parts of PPO that other libraries got wrong while their curves looked fine."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from polymode.methods.ops.losses import clipped_surrogate
from polymode.methods.ops.moments import ValueNormaliser
from polymode.methods.policy_gradient.ppo import Minibatch
from polymode.randomness import new_key
from tests.tiny import Forever, Indexed, Rig, Script, same

SMALL = {"num_envs": 8, "rollout": 4, "width": 16, "minibatches": 2}
START = jnp.zeros(())


def samples_of(steps):
    views = jax.tree.map(lambda x: x[:-1], steps.views)
    advantages = jnp.cos(jnp.arange(steps.played.size)).reshape(*steps.played.shape, 1)
    choice, acted, played = steps.extras, steps.acted, steps.played
    return Minibatch(views, steps.actions, choice, acted, played, advantages, advantages)


@pytest.mark.parametrize("method", ["pg-id", "ippo"])
def test_a_time_limit_is_not_an_ending(method):
    rig = Rig(Forever(), method, gamma=0.9, steps=40_000, num_envs=16, rollout=12).train()
    advantages, returns = rig.method.advantages_and_returns(rig.learner, rig.collect())
    np.testing.assert_allclose(returns - advantages, 10, atol=0.1)


def test_a_cut_episode_shows_its_last_state_before_the_next_one_starts():
    steps = Rig(Script([0, 0, 0], max_steps=2), "pg-id", **SMALL).collect()
    assert steps.views.state[:, 0].argmax(-1).tolist() == [0, 1, 2, 0, 1]
    assert steps.truncated[:, 0].tolist() == [False, True, False, False]
    assert steps.played[:, 0].tolist() == [True, True, False, True]
    assert steps.views.first[:, 0].tolist() == [True, False, False, True, False]
    assert not steps.terminated.any()


def test_a_perfect_critic_of_large_returns_gives_no_advantage():
    rig = Rig(Script([1000.0]), "pg-id", **SMALL)
    critic = jax.tree.map(jnp.zeros_like, rig.learner.critic.model)
    critic = eqx.tree_at(lambda c: c.network.output.bias, critic, jnp.full((1, 1), 2.0))
    learner = rig.learner._replace(
        critic=rig.learner.critic._replace(model=critic),
        normaliser=ValueNormaliser(900.0, 50.0, 1.0),
    )
    advantages, returns = rig.method.advantages_and_returns(learner, rig.collect())
    assert (advantages == 0).all()
    assert (returns == 1000).all()


@pytest.mark.parametrize("network", ["mlp", "gru"])
def test_every_move_is_credited_with_the_rest_of_the_game(network):
    game = Script([1, 2, 4], [[1, 0], [0, 1], [1, 0], [0, 1]], turn_based=True)
    rig = Rig(game, "pg-id", gamma=1, gae_lambda=1, network=network, **SMALL)
    steps = rig.collect()
    assert rig.method.advantages_and_returns(rig.learner, steps)[1][:3, 0, 0].tolist() == [7, 6, 4]
    assert steps.actions.shape[-1] == (1 if network == "mlp" else 2)
    assert rig.score(4)["return"] == 7


def test_an_agent_that_leaves_is_sent_no_more_actions():
    played = Rig(Script([1] * 5, [[1, 1]] * 2 + [[0, 1]] * 4), "pg-ar", **SMALL).play(4)
    assert played.lengths.tolist() == [5] * 4
    assert ((played.actions >= 0) == np.array([[1, 1]] * 2 + [[0, 1]] * 3, bool)).all()


@pytest.fixture(scope="module", params=["pg-ind", "pg-ar"])
def recurrent(request):
    order = {"order": "random", "chained_ratio": True} if request.param == "pg-ar" else {}
    # Trained a little, so that the policy depends on its memory.
    return Rig(Indexed(), request.param, network="gru", lr=0.03, **order, **SMALL).train(5)


def test_every_ratio_is_one_before_an_update(recurrent):
    log_ratios = jax.jit(recurrent.method.log_ratios)
    for seed in range(4):
        steps = recurrent.collect(seed)
        ratios, _ = log_ratios(recurrent.actor, samples_of(steps), steps.memory)
        np.testing.assert_allclose(ratios, 0, atol=1e-5)
    assert abs(log_ratios(recurrent.actor, samples_of(steps), steps.memory + 1)[0]).max() > 1e-3


def test_memory_is_blank_after_a_timeout(recurrent):
    rollouts = [recurrent.collect() for _ in range(6)]
    assert any(steps.truncated[:, 1].any() for steps in rollouts)
    distributions = jax.jit(lambda *inputs: recurrent.actor.distributions(*inputs))
    openings = []
    for steps in rollouts:
        views = samples_of(steps).views
        silent = jnp.full_like(steps.actions, -1)
        policy = distributions(views, steps.memory, silent, steps.extras.places)
        openings += list(np.asarray(policy.log_probs)[:, 1][np.asarray(views.first[:, 1])])
    assert len(openings) >= 3
    np.testing.assert_allclose(openings, [openings[0]] * len(openings), atol=1e-6)


def test_agents_that_sit_out_are_not_in_the_loss(recurrent):
    steps = recurrent.collect()
    samples = samples_of(steps)
    gradient = jax.jit(
        jax.value_and_grad(
            lambda actor, samples: recurrent.method.actor_loss(actor, samples, steps.memory, START)[
                0
            ]
        )
    )

    def with_other_actions(where):
        actions = jnp.where(where, (samples.actions + 1) % 3, samples.actions)
        return gradient(recurrent.actor, samples._replace(actions=actions))

    assert not samples.acted.all()
    assert same(with_other_actions(False), with_other_actions(~samples.acted))
    dying = samples.acted & ~steps.views.acting[1:]
    assert not same(with_other_actions(False), with_other_actions(dying))

    loss, gradients = gradient(recurrent.actor, samples._replace(acted=samples.acted & False))
    assert loss == 0
    assert not any(leaf.any() for leaf in jax.tree.leaves(gradients))


@pytest.mark.parametrize("network", ["mlp", "gru"])
def test_minibatches_keep_each_game_with_its_own_reward(network, monkeypatch):
    rig = Rig(Indexed(), "pg-id", network=network, gamma=0, **SMALL)
    steps, seen = rig.collect(), []

    def spy(critic, samples, progress):
        jax.debug.callback(lambda *x: seen.append(x), samples.views.state, samples.value_targets)
        return critic, {}

    monkeypatch.setattr(rig.method, "critic_step", spy)
    learner, _ = jax.jit(rig.method.update)(rig.learner, steps, new_key(0), START)
    states, targets = (np.concatenate(x, None) for x in zip(*seen, strict=True))
    np.testing.assert_allclose(learner.normaliser.denormalise(targets), states, atol=1e-5)
    assert np.bincount(states.astype(int)).tolist() == [4 * rig.config.settings.epochs] * 8


def test_the_chained_ratio_is_the_product_over_earlier_agents():
    plain, chained = (
        Rig("permutation:3", "pg-ar", order="random", chained_ratio=option, num_envs=8)
        for option in (False, True)
    )
    steps = plain.collect()
    moved = jax.tree.map(lambda weight: 1.5 * weight, plain.actor)
    own, product = (
        jax.jit(rig.method.log_ratios)(moved, samples_of(steps), steps.memory)[0]
        for rig in (plain, chained)
    )
    order = steps.extras.places.argsort(-1)
    own, product = (jnp.take_along_axis(x, order, -1) for x in (own, product))
    assert abs(own).min() > 0
    np.testing.assert_allclose(product, own.cumsum(-1), atol=1e-6)


def test_ippo_never_reads_the_global_state():
    for method, reads in ("ippo", False), ("pg-id", True):
        rig = Rig(Indexed(), method, **SMALL)
        views, critic = rig.collect().views, rig.learner.critic.model
        assert (critic(views) != critic(views._replace(state=-views.state))).any() == reads


def test_happo_weights_each_advantage_by_the_ratios_of_agents_already_updated(monkeypatch):
    rig = Rig("permutation:3", "happo", num_envs=8, epochs=1, minibatches=1, lr=0.05)
    steps, turns, step = rig.collect(), [], rig.method.actor_step

    def spy(actor, samples, memory, progress):
        record = samples.views.agent[0, 0, 0], samples.advantages
        jax.debug.callback(lambda *x: turns.append(x), *record, ordered=True)
        return step(actor, samples, memory, progress)

    monkeypatch.setattr(rig.method, "actor_step", spy)
    improve, samples, orders = jax.jit(rig.method.improve), samples_of(steps), set()
    for seed in range(6):
        turns.clear()
        learner, _ = improve(rig.learner, samples, steps.memory, new_key(seed), START)
        ratios = np.exp(rig.method.log_ratios(learner.actor.model, samples, steps.memory)[0])
        assert abs(ratios - 1).max() > 0.05
        expected = samples.advantages
        for agent, advantages in turns:
            np.testing.assert_allclose(advantages, expected, rtol=1e-4)
            expected = expected * ratios[..., int(agent), None]
        orders.add(tuple(int(agent) for agent, _ in turns))
    assert len(orders) > 1
    assert all(sorted(order) == [0, 1, 2] for order in orders)


def test_the_clip_on_worked_numbers():
    ratios = jnp.array([1.5, 1.5, 0.5, 0.5, 1.1, 0.9])
    advantages = jnp.array([2.0, -2, 2, -2, 2, -2])
    gains = clipped_surrogate(ratios, advantages, 0.2)
    np.testing.assert_allclose(gains, [2.4, -3, 1, -1.6, 2.2, -1.8], rtol=1e-6)
    # A ratio that has already moved far enough the right way is left alone.
    pull = jax.grad(lambda ratios: clipped_surrogate(ratios, advantages, 0.2).sum())(ratios)
    np.testing.assert_allclose(pull, [0, -2, 2, 0, 2, -2])


def test_the_loss_clips_with_the_setting():
    rig = Rig(Forever(), "pg-id", clip=0.1, entropy=0, **SMALL)
    steps = rig.collect()
    samples = samples_of(steps)
    halved = samples.choice._replace(log_probs=samples.choice.log_probs - np.log(2))
    loss = jax.jit(lambda samples: rig.method.actor_loss(rig.actor, samples, None, START)[0])
    for advantage, expected in (3.0, -3.3), (-3.0, 6):
        every = jnp.full_like(samples.advantages, advantage)
        assert loss(samples._replace(choice=halved, advantages=every)) == pytest.approx(
            expected, 1e-5
        )

"""Replay, targets, and the part that sets each off-policy method apart."""

from dataclasses import replace

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from polymode.methods.value.maddpg import straight_through
from polymode.methods.value.off_policy import ReplayMinibatch
from polymode.randomness import new_key
from tests.tiny import Forever, Indexed, Recall, Rig, Script, same, slowly, table_game

SMALL = {"num_envs": 8, "rollout": 4, "width": 16}
START = jnp.zeros(())


def minibatch_of(rig, steps, target=None):
    weights, target = jnp.ones(steps.played.shape[1]), target or rig.learner.target
    return ReplayMinibatch(steps, weights, target, rig.learner.normaliser, new_key(0), START)


def team_values(rig):
    """The value of the actions in a fresh rollout, by step and game."""
    steps = rig.collect()
    views, team = jax.tree.map(lambda x: x[:-1], steps.views), rig.actor.team
    q = team.unroll(steps.views, steps.memory, steps.extras).q[:-1]
    return rig.actor.normaliser.denormalise(team.mixer(q, steps.actions, views)), steps


def with_q(model, values):
    """The model, with every agent's Q fixed at `values`."""
    team = jax.tree.map(jnp.zeros_like, model.team)
    return model._replace(team=eqx.tree_at(lambda t: t.head.output.bias, team, jnp.array([values])))


@pytest.mark.parametrize("method", ["vdn", "pqn"])
def test_a_time_limit_is_not_an_ending(method):
    rig = Rig(Forever(), method, gamma=0.9, steps=30_000, num_envs=8, rollout=6).train()
    np.testing.assert_allclose(team_values(rig)[0], 10, atol=0.2)


def test_a_game_that_is_cut_off_after_one_step_still_looks_ahead():
    game = Forever()
    game.spec = replace(game.spec, max_steps=1)
    rig = Rig(game, "vdn", gamma=0.5, steps=8_000, num_envs=8, batch_size=16).train()
    values, steps = team_values(rig)
    assert steps.truncated.all()
    np.testing.assert_allclose(values, 2, atol=0.1)


@pytest.mark.parametrize("method", ["iql", "qmix"])
def test_an_ending_lands_on_its_own_step_in_replay(method):
    rig = Rig(Script([0, 1]), method, gamma=0.9, steps=6_000, num_envs=8, rollout=3).train()
    values, steps = team_values(rig)
    np.testing.assert_allclose(values[steps.terminated], 1, atol=0.02)
    np.testing.assert_allclose(values[~steps.terminated], 0.9, atol=0.02)


@pytest.mark.parametrize(("method", "network"), [("vdn", "mlp"), *slowly(("iql", "gru"))])
@pytest.mark.integration
def test_every_move_is_credited_with_the_rest_of_the_game(method, network):
    game = Script([1, 2, 4], [[1, 0], [0, 1], [1, 0], [0, 1]], turn_based=True)
    rig = Rig(game, method, gamma=1, network=network, steps=8_000, num_envs=8, rollout=3).train()
    np.testing.assert_allclose(team_values(rig)[0][:, 0, 0], [7, 6, 4], atol=0.1)


@pytest.mark.parametrize(
    ("double_q", "legal", "expected"),
    [(True, [1, 0], 1), (False, [1, 0], 1), (False, [1, 1], 100), (True, [1, 1], 1)],
)
def test_a_target_takes_the_best_legal_action_of_the_right_network(double_q, legal, expected):
    rig = Rig(Forever(), "iql", double_q=double_q, **SMALL)
    steps = rig.collect()
    steps = steps._replace(views=steps.views._replace(legal=steps.views.legal & np.bool(legal)))
    minibatch = minibatch_of(rig, steps, with_q(rig.learner.target, [1.0, 100.0]))
    online = jnp.broadcast_to(jnp.array([5.0, 0] if all(legal) else [0.0, 5]), (5, 8, 2, 2))
    assert (rig.method.next_values(online, minibatch) == expected).all()


def test_target_networks_trail_the_online_ones():
    rig = Rig(Forever(), "vdn", updates=1, target_rate=0.25, **SMALL)
    before = np.array(rig.learner.target.team.head.output.weight)
    online, target = (
        rig.train(1).actor.team.head.output.weight,
        rig.learner.target.team.head.output.weight,
    )
    assert abs(online - before).max() > 1e-4
    np.testing.assert_allclose(target, 0.75 * before + 0.25 * online, atol=1e-7)


@pytest.mark.parametrize("method", ["iql", "qplex", "cds", "sad", "maddpg"])
def test_agents_that_sit_out_are_not_in_the_loss(method):
    rig = Rig(Indexed(), method, **SMALL)
    steps = rig.collect()
    gradient = jax.jit(jax.grad(lambda model, minibatch: rig.method.loss(model, minibatch)[0]))

    def with_changes(**changes):
        return gradient(rig.learner.online.model, minibatch_of(rig, steps._replace(**changes)))

    other = (steps.actions + 1) % 3
    assert same(with_changes(), with_changes(actions=jnp.where(steps.acted, steps.actions, other)))
    dying = steps.acted & ~steps.views.acting[1:]
    assert not same(with_changes(), with_changes(actions=jnp.where(dying, other, steps.actions)))
    nothing = with_changes(played=steps.played & False)
    assert not any(leaf.any() for leaf in jax.tree.leaves(nothing))


@pytest.mark.parametrize("env", [Indexed(), "hanabi:2"], ids=["real", "bits"])
def test_replay_returns_the_newest_rollouts_unchanged(env):
    rig = Rig(env, "sad", buffer_steps=64, **SMALL)
    replay, buffer = rig.method.replay, rig.learner.buffer
    rollouts, add = [rig.collect(seed) for seed in range(3)], jax.jit(replay.add)
    for steps in rollouts:
        buffer = add(buffer, steps)
    read = jax.jit(replay.read)
    assert same(read(buffer, jnp.arange(8)), rollouts[2])
    assert same(read(buffer, jnp.arange(8, 16)), rollouts[1])
    assert buffer.filled == 16
    if env == "hanabi:2":
        assert buffer.sequences.views.obs[0].nbytes == 16 * 5 * 2 * -(-658 // 8)


@pytest.mark.parametrize("exponent", [0.0, 0.5])
def test_replay_draws_filled_slots_by_priority(exponent):
    options = {"priority_exponent": exponent, "priority_correction": 1, "batch_size": 4000}
    rig = Rig(Forever(), "vdn", buffer_steps=320, **options, **SMALL)
    replay = rig.method.replay
    buffer = replay.add(rig.learner.buffer, rig.collect())
    priorities = replay.reprioritised(buffer, jnp.array([2]), jnp.full((4, 1), 49.0))
    indices, weights = replay.draw(buffer._replace(priorities=priorities), new_key(0))
    assert set(indices.tolist()) == set(range(8))
    assert (indices == 2).mean() == pytest.approx(0.5 if exponent else 1 / 8, abs=0.02)
    assert weights[indices == 2].mean() == pytest.approx(1 / 7 if exponent else 1, rel=1e-4)


@pytest.mark.parametrize("method", ["vdn", "qmix", "qplex"])
def test_the_agents_best_actions_are_the_teams_best(method):
    rig = Rig("permutation:3", method, num_envs=1)
    view = jax.tree.map(lambda x: x[0, 0], rig.collect().views)
    rng, joint = np.random.default_rng(0), np.array(list(np.ndindex(3, 3, 3)))
    table = jax.jit(jax.vmap(lambda mixer, q, a: mixer(q, a, view), (None, None, 0)))
    for _ in range(30):
        mixer = jax.tree.map(lambda x: rng.normal(size=x.shape) / 4, rig.actor.team.mixer)
        q = rng.normal(size=(3, 3))
        assert joint[table(mixer, q, joint).argmax()].tolist() == q.argmax(-1).tolist()


def test_pqn_keeps_no_replay_and_its_targets_follow_lambda():
    rig = Rig(Script([0, 0, 8]), "pqn", gamma=1, td_lambda=0.5, num_envs=8, rollout=3)
    assert rig.learner._fields == ("team", "normaliser", "recent")
    blank = jax.tree.map(jnp.zeros_like, rig.actor.team)
    assert rig.method.returns(blank, rig.learner.normaliser, rig.collect())[:, 0].tolist() == [
        2,
        4,
        8,
    ]


class Signature(Forever):
    """Each agent then sees its own number, which only a predictor with identities can foresee."""

    def step_one(self, state, actions, key):
        return 1 - state, super().step_one(state, actions, key)[1]

    def observe_one(self, state):
        return super().observe_one(state)._replace(obs=state * jnp.array([[1.0], [-1.0]]))


def test_cds_rewards_observations_that_reveal_an_identity():
    rig = Rig(Signature(), "cds", beta2=0, steps=4_000, num_envs=8, rollout=6).train()
    steps, model = rig.collect(), rig.learner.online.model
    values = jax.tree.map(lambda x: x[:-1], model.team.unroll(steps.views, steps.memory))
    reward = rig.method.shaping(model, values, minibatch_of(rig, steps)).reward
    revealing = steps.played & (steps.views.obs[1:, :, 0, 0] == 1)
    np.testing.assert_allclose(reward[revealing], 0.05, atol=0.012)
    np.testing.assert_allclose(reward[steps.played & ~revealing], 0, atol=0.005)


def test_cds_rewards_unlike_heads_and_penalises_their_size():
    rig = Rig("xor", "cds", intrinsic=1, l1=0.1, num_envs=4)
    steps, model = rig.collect(), with_q(rig.learner.online.model, [0.0, 0.0])
    model = eqx.tree_at(lambda m: m.team.own_heads.bias, model, jnp.array([[4.0, 0], [0, 4.0]]))
    steps = steps._replace(actions=jnp.zeros_like(steps.actions), rewards=0 * steps.rewards)
    loss, (errors, metrics) = rig.method.loss(model, minibatch_of(rig, steps))
    own = jax.nn.softmax(0.5 * jnp.array([4.0, 0]))
    divergence = float((own * jnp.log(own / 0.5)).sum())
    assert metrics["intrinsic_reward"] == pytest.approx(divergence, rel=1e-5)
    # The blank mixer says 0, so the whole error is the intrinsic reward in the target.
    np.testing.assert_allclose(errors, divergence, rtol=1e-5)
    assert loss - metrics["td_loss"] == pytest.approx(0.1 * 2, rel=1e-4)


def test_sad_teammates_hear_the_greedy_action_and_not_the_played_one():
    rig = Rig(Recall(), "sad", network="mlp", ladder_top=1, num_envs=64, rollout=2)
    steps, team = rig.collect(), rig.actor.team
    greedy = steps.extras
    assert 0.3 < (greedy != steps.actions).mean() < 0.7
    assert (rig.state.games.memory.heard.argmax(-1) == greedy[-1, :, ::-1]).all()

    steps = rig.collect()
    q = team.unroll(steps.views, steps.memory, steps.extras).q
    assert (q[:-1].argmax(-1) == steps.extras).all()
    differs = (
        q
        != team.unroll(
            steps.views, steps.memory._replace(heard=1 - steps.memory.heard), 1 - steps.extras
        ).q
    ).any((-1, -2))
    assert (differs == ~steps.views.first).all()


def test_sad_explores_on_a_ladder_across_games():
    rig = Rig(Forever(), "sad", ladder_top=0.5, ladder_spread=3, num_envs=4, rollout=2000, width=4)
    steps = rig.collect()
    strayed = (steps.actions != steps.extras).mean((0, 2))
    np.testing.assert_allclose(2 * strayed, [0.5, 0.25, 0.125, 0.0625], atol=0.03)


@pytest.mark.integration
def test_sad_learns_to_predict_what_it_cannot_see():
    rig = Rig(Recall(), "sad", steps=6_000, num_envs=16, rollout=3).train()
    steps, model = rig.collect(), rig.learner.online.model
    guess = model.auxiliary(model.team.unroll(steps.views, steps.memory, steps.extras).hidden)
    assert (abs(jax.nn.sigmoid(guess) - steps.views.hidden) < 0.1).all()


def test_maddpg_samples_hard_actions_with_soft_gradients():
    logits, legal = jnp.array([0.5, 9, -0.5]), jnp.array([True, False, True])
    assert sorted(straight_through(logits, legal, new_key(0)).tolist()) == [0, 0, 1]
    gradient = jax.grad(lambda x: straight_through(x, legal, new_key(0))[0])(logits)
    assert gradient[0] > 0 == gradient[1] > gradient[2]


def test_maddpgs_critic_fits_a_payoff_that_no_mixer_can():
    rig = Rig(table_game([[0, 1], [1, 0]]), "maddpg", epsilon_end=1, steps=40_000).train()
    steps, critic = rig.collect(), rig.learner.online.model.critic
    views = jax.tree.map(lambda x: x[:-1], steps.views)
    values = critic(critic.situation(views), jax.nn.one_hot(steps.actions, 2))[..., 0]
    np.testing.assert_allclose(rig.learner.normaliser.denormalise(values), steps.rewards, atol=0.02)
    assert rig.score()["return"] == 1

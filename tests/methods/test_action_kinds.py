"""Multi-discrete and continuous actions."""

from itertools import product

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.stats import norm

from polymode.envs.base import SingleGame, ending
from polymode.methods.registry import METHODS
from polymode.nets.actions import distribution, in_own_units
from polymode.types import Observation, Spec
from tests.tiny import Rig, slowly

POLICY_GRADIENT = [name for name, entry in METHODS.items() if "pg" in entry.build.groups]
SPECS = {
    "multi-discrete": Spec((2, 1), 2, 2, 1, action_choices=((2, 4), (3,))),
    "continuous": Spec((2, 1), 2, 2, 1, action_bounds=(((0, 4), (None, None)), ((0, 4),))),
}


class Aim(SingleGame):
    """Each agent's action should match a target that a bit chooses. Its padding must stay blank."""

    def __init__(self, kind):
        self.spec = SPECS[kind]
        self.targets = np.array([[[0, 1], [1, 0]], [[1, 0], [2, 0]]])
        self.targets[..., 0] += kind == "continuous"

    def reset_one(self, key):
        return jax.random.randint(key, (), 0, 2)

    def step_one(self, bit, actions, key):
        return bit, ending(-jnp.abs(actions - jnp.asarray(self.targets)[bit]).sum(), True)

    def observe_one(self, bit):
        cue = jnp.arange(2) == bit
        obs = jnp.stack([cue, 2.0 * cue - 1])
        return Observation(obs, jnp.asarray(self.spec.all_legal()), cue)


QUICK = [("multi-discrete", "pg-ar"), ("continuous", "pg-id"), ("continuous", "maddpg")]
OTHERS = [pair for pair in product(SPECS, POLICY_GRADIENT) if pair not in QUICK]


@pytest.mark.parametrize(("kind", "method"), [*QUICK, *slowly(*OTHERS)])
def test_unequal_agents_learn_to_aim(kind, method):
    options = {"updates": 4, "batch_size": 64} if method == "maddpg" else {"minibatches": 1}
    rig = Rig(Aim(kind), method, steps=40_000, num_envs=128, rollout=1, width=32, **options)
    assert rig.score()["return"] < -1
    played = rig.train().play(greedy=True)
    assert played.returns.mean() > -0.2
    assert not played.actions[:, :, 1, 1].any()


@pytest.mark.parametrize("kind", SPECS)
def test_an_auto_regressive_ratio_starts_at_1(kind):
    rig = Rig(Aim(kind), "pg-ar", order="random", num_envs=32, rollout=2)
    steps = rig.collect()
    # Large weights, so that hearing the wrong actions would show.
    actor = jax.tree.map(lambda x: 8 * x, rig.actor)
    view = jax.tree.map(lambda x: x[0], steps.views)
    actions, _, choice = jax.jit(lambda: actor.sample(view, steps.memory, jax.random.key(0)))()

    @jax.jit
    def log_probs(told):
        views, told, places = jax.tree.map(lambda x: x[None], (view, told, choice.places))
        return actor.distributions(views, steps.memory, told, places).log_prob(actions)[0]

    np.testing.assert_allclose(log_probs(actions), choice.log_probs, atol=1e-2)
    assert not np.allclose(log_probs(actions[::-1]), choice.log_probs, atol=1e-2)


def test_a_continuous_action_has_a_normal_density_over_its_own_parts():
    spec, rng = SPECS["continuous"], np.random.default_rng(0)
    policy = distribution(spec, jnp.array(rng.normal(size=(2, 4))), spec.all_legal())
    actions, each = rng.normal(size=(2, 2)), norm(policy.mean, np.exp(policy.log_std))
    expected = [
        (values * spec.all_legal()).sum(-1) for values in (each.logpdf(actions), each.entropy())
    ]
    np.testing.assert_allclose([policy.log_prob(actions), policy.entropy()], expected, rtol=1e-4)


def test_continuous_actions_are_stretched_to_their_bounds_and_kept_inside():
    actions = jnp.array([[[0.5, -7], [-3, 9]]])
    assert in_own_units(SPECS["continuous"], actions).tolist() == [[[3, -7], [0, 0]]]

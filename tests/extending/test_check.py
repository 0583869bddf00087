"""The public contract check notices what it is meant to."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import polymode
from polymode import parts
from polymode.envs.base import ending
from tests.tiny import Forever, Indexed, Script

SMALL = {"num_envs": 8, "rollout": 4, "width": 8, "depth": 1, "minibatches": 1, "epochs": 1}


class EarlyWin(Forever):
    def step_one(self, state, actions, key):
        return state, ending(1.0, False)._replace(won=jnp.bool(True))


class PaysTheDead(Script):
    def __init__(self):
        super().__init__([0, 0], [[1, 0]] * 3)

    def step_one(self, step, actions, key):
        return step + 1, ending(actions[1], step == 1)


class Unseeded(Forever):
    def step_one(self, state, actions, key):
        luck = jax.experimental.io_callback(lambda: np.float32(np.random.random()), np.float32(0))
        return state, ending(luck, False)


@pytest.mark.parametrize(
    ("env", "cause"),
    [(EarlyWin, "before the episode ends"), (PaysTheDead, "Ignore it"), (Unseeded, "same seed")],
)
def test_a_broken_environment(env, cause):
    with pytest.raises(polymode.UsageError, match=cause):
        polymode.check(env())


class IdleCritic(parts.PPO):
    def critic_step(self, critic, samples, progress):
        return critic, {}


class CountsTheDead(parts.PPO):
    def actor_loss(self, actor, samples, memory, progress):
        loss, metrics = super().actor_loss(actor, samples, memory, progress)
        return loss * (1 + samples.actions.mean()) + actor.head.output.bias.sum(), metrics


class Peeking(parts.Encoder):
    def __call__(self, views):
        return views.obs + views.state[..., None, :1]


@pytest.mark.parametrize(
    ("method", "options", "cause"),
    [
        (IdleCritic, {}, "left critic.network"),
        (CountsTheDead, {}, "sits out changed the update"),
        ("pg-id", {"encoder": Peeking}, "reads the global state"),
    ],
)
def test_a_broken_method(method, options, cause):
    with pytest.raises(polymode.UsageError, match=cause):
        polymode.check(Indexed(), method, **SMALL, **options)

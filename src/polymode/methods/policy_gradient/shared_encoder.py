"""PPO whose critic is a head on the actor's own encoding."""

from typing import Any

import jax
from jaxtyping import Array, PRNGKeyArray
from numpy.random import Generator

from polymode.methods.base import Metrics
from polymode.methods.ops.optimising import apply_gradients, over_minibatches
from polymode.methods.policy_gradient.ppo import PPO, Minibatch, Options, PPOState
from polymode.nets.actors.stochastic import StochasticActor
from polymode.nets.layers import MLP
from polymode.types import Trajectory, View


class SharedEncoderPPO(PPO[Options]):
    """One encoder and memory serve actor and critic, and both losses train them.

    With an encoder over the whole team, this is the layout of MAT (Wen et al., 2022).
    """

    central_critic = False

    def new_model(self, rng: Generator) -> tuple[StochasticActor, MLP]:
        own = self.settings
        return self.new_actor(rng), MLP(own.width, 1, own.critic_width, 1, rng, gain=0.1)

    def values(self, state: PPOState, trajectory: Trajectory) -> Array:
        return _values(state.actor.model, state.critic.model, trajectory.views, trajectory.memory)

    def improve(
        self, state: PPOState, samples: Minibatch, memory: Any, key: PRNGKeyArray, progress: Array
    ) -> tuple[PPOState, Metrics]:
        def step(state: PPOState, part: Minibatch, memory: Any) -> tuple[PPOState, Metrics]:
            def loss(actor: StochasticActor, head: MLP) -> tuple[Array, Metrics]:
                own, metrics = self.actor_loss(actor, part, memory, progress)
                error, more = self.critic_loss(_values(actor, head, part.views, memory), part)
                return own + error, metrics | more

            both = state.actor, state.critic
            gradients, metrics = jax.grad(loss, (0, 1), has_aux=True)(*(x.model for x in both))
            actor, critic = (
                apply_gradients(trained, own, self.settings, progress)
                for trained, own in zip(both, gradients, strict=True)
            )
            return state._replace(actor=actor, critic=critic), metrics

        return over_minibatches(step, state, samples, memory, self.settings, key)


def _values(actor: StochasticActor, head: MLP, views: View, memory: Any) -> Array:
    return head(actor.torso.unroll(views, memory)[0].hidden)[..., 0]

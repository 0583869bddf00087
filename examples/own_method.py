"""COMA (Foerster et al., 2018), written from polymode's public parts.

polymode train bridge examples/own_method.py:Coma --set td_lambda=0.6
"""

from typing import Annotated, Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from numpy.random import Generator

from polymode import parts
from polymode.methods.base import Metrics
from polymode.methods.ops.moments import masked_mean
from polymode.methods.ops.optimising import Trained
from polymode.methods.settings import tunable
from polymode.types import Trajectory, View


class State(NamedTuple):
    actor: Trained
    critic: Trained
    normaliser: parts.ValueNormaliser


class Coma(parts.Method):
    """An agent's baseline is the mean value of its actions, with its teammates' held fixed."""

    # Take each environment's presets for policy gradient, such as its step budget.
    groups = ("pg",)

    class Settings(parts.OnPolicySettings):
        critic_width: int = 64
        td_lambda: Annotated[float, tunable("λ of the critic's targets", ge=0, le=1)] = 0.8
        entropy: Annotated[float, tunable("weight of the entropy bonus at first", ge=0)] = 0.2

    def new_model(self, rng: Generator) -> tuple:
        task, actions = self.task, self.task.spec.actions
        size = parts.central_size(task) + task.seats * actions + task.spec.agents
        critic = parts.MLP(size, actions, self.settings.critic_width, 2, rng, gain=0.1)
        return parts.IndependentActor(task, self.network_config("id"), rng), critic

    def init(self, model: tuple, example: View) -> State:
        return State(*map(parts.with_optimiser, model), parts.ValueNormaliser.unknown())

    def actor(self, state: State) -> parts.Actor:
        return state.actor.model

    def act(self, state: State, view: View, memory: Any, key: Array, progress: Array) -> tuple:
        actions, memory, _ = state.actor.model.sample(view, memory, key)
        return actions, memory, None

    def q_values(self, critic: parts.MLP, views: View, actions: Array) -> Array:
        """For each seat, the value of each of its actions, given what the others did."""
        seats, rows = self.task.seats, views.agent.shape
        chosen = parts.encode_actions(self.task.spec, views, actions)
        others = (chosen[..., None, :, :] * (1 - jnp.eye(seats))[..., None]).reshape(*rows, -1)
        state = jnp.repeat(parts.central_inputs(self.task, views)[..., None, :], seats, -2)
        return critic(jnp.concatenate([state, others, parts.identities(self.task, views)], -1))

    def returns(self, state: State, steps: Trajectory, key: Array) -> Array:
        """TD(λ) targets. The last row has no actions yet, so the policy draws some."""
        logits = state.actor.model.logits(steps.views, steps.memory)[-1]
        last = parts.Categorical.from_logits(logits, steps.views.legal[-1])
        drawn = last.choose(jax.random.gumbel(key, logits.shape))
        actions = jnp.concatenate([steps.actions, drawn[None]])
        q = self.q_values(state.critic.model, steps.views, actions)
        team = parts.chosen_values(q, actions, steps.views).sum(-1)
        values = state.normaliser.denormalise(team / jnp.maximum(steps.views.acting.sum(-1), 1))
        ends, own = (steps.terminated, steps.truncated), self.settings
        return parts.lambda_returns(steps.rewards, values[1:], *ends, own.gamma, own.td_lambda)

    def update(
        self, state: State, steps: Trajectory, key: Array, progress: Array
    ) -> tuple[State, Metrics]:
        settings, (draw_key, order_key) = self.settings, jax.random.split(key)
        returns = self.returns(state, steps, draw_key)
        state = state._replace(normaliser=state.normaliser.updated(returns, steps.played))

        def step(state: State, minibatch: tuple, memory: Any) -> tuple[State, Metrics]:
            views, actions, acted, targets = minibatch

            def critic_loss(critic: parts.MLP) -> tuple[Array, tuple]:
                q = self.q_values(critic, views, actions)
                loss = masked_mean((parts.value_of(q, actions) - targets[..., None]) ** 2, acted)
                return loss, (loss, q)

            def actor_loss(actor: parts.IndependentActor) -> tuple[Array, Array]:
                policy = parts.Categorical.from_logits(actor.logits(views, memory), views.legal)
                baseline = jax.lax.stop_gradient((policy.probs * q).sum(-1))
                advantages, _ = parts.standardise(parts.value_of(q, actions) - baseline, acted)
                entropy = masked_mean(policy.entropy(), acted)
                bonus = parts.linear(settings.entropy, 0.0, progress) * entropy
                return -masked_mean(advantages * policy.log_prob(actions), acted) - bonus, entropy

            critic, (error, q) = parts.gradient_step(state.critic, critic_loss, settings, progress)
            actor, entropy = parts.gradient_step(state.actor, actor_loss, settings, progress)
            metrics = {"value_loss": error, "entropy": entropy}
            return state._replace(actor=actor, critic=critic), metrics

        views = jax.tree.map(lambda x: x[:-1], steps.views)
        data = views, steps.actions, steps.acted, state.normaliser.normalise(returns)
        return parts.over_minibatches(step, state, data, steps.memory, settings, order_key)

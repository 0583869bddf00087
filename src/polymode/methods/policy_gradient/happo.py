"""HAPPO: separate actors, updated one after another in random order."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from polymode.methods.base import Metrics
from polymode.methods.ops.optimising import Trained, over_minibatches, with_optimiser
from polymode.methods.policy_gradient.ppo import PPO, Minibatch, PPOSettings, PPOState
from polymode.types import View


def _take(tree: Any, index: Array, axis: int) -> Any:
    return jax.tree.map(lambda x: jax.lax.dynamic_slice_in_dim(x, index, 1, axis), tree)


class HAPPO(PPO[PPOSettings]):
    """Heterogeneous-agent PPO (Kuba et al., 2022)."""

    sharing = "separate"

    def init(self, model: Any, example: View) -> PPOState:
        state = super().init(model, example)
        actor = state.actor.model
        # One optimiser an agent, or momentum would move the others during an agent's turn.
        return state._replace(actor=Trained(actor, jax.vmap(with_optimiser)(actor).adam))

    def improve(
        self, state: PPOState, samples: Minibatch, memory: Any, key: PRNGKeyArray, progress: Array
    ) -> tuple[PPOState, Metrics]:
        agents = self.task.spec.agents
        order_key, actor_key, critic_key = jax.random.split(key, 3)

        def train_agent(carry: tuple[Trained, Array], turn: tuple) -> tuple[tuple, Metrics]:
            (actors, advantages), (agent, key) = carry, turn
            own, start = self._own_part(samples._replace(advantages=advantages), memory, agent)
            adam = jax.tree.map(lambda x: x[agent], actors.adam)
            actor, metrics = over_minibatches(
                lambda actor, part, memory: self.actor_step(actor, part, memory, progress),
                Trained(_take(actors.model, agent, 0), adam),
                own,
                start,
                self.settings,
                key,
            )
            advantages *= jnp.exp(self.log_ratios(actor.model, own, start)[0])
            actors = jax.tree.map(
                lambda all_, one: all_.at[agent].set(one.reshape(all_.shape[1:])), actors, actor
            )
            return (actors, advantages), metrics

        turns = jax.random.permutation(order_key, agents), jax.random.split(actor_key, agents)
        (actors, _), metrics = jax.lax.scan(train_agent, (state.actor, samples.advantages), turns)
        critic, critic_metrics = over_minibatches(
            lambda critic, part, _: self.critic_step(critic, part, progress),
            state.critic,
            samples,
            memory,
            self.settings,
            critic_key,
        )
        state = state._replace(actor=actors, critic=critic)
        return state, jax.tree.map(jnp.mean, metrics) | critic_metrics

    def _own_part(self, samples: Minibatch, memory: Any, agent: Array) -> tuple[Minibatch, Any]:
        """The samples with a seat axis of 1 that holds this agent."""
        if self.task.seats == 1:
            return samples._replace(acted=samples.acted & (samples.views.agent == agent)), memory
        views = samples.views
        obs, derived, legal, ids, actions, choice, acted = _take(
            (*views[:4], samples.actions, samples.choice, samples.acted), agent, 2
        )
        views = views._replace(obs=obs, derived=derived, legal=legal, agent=ids, hidden=None)
        own = samples._replace(views=views, actions=actions, choice=choice, acted=acted)
        return own, _take(memory, agent, 1)

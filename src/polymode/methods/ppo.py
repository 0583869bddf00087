"""PPO for a team. The policy gradient methods are this loss with different actors."""

from typing import Any, Generic, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray, Shaped
from numpy.random import Generator

from polymode.errors import UsageError
from polymode.methods.base import Method, Metrics
from polymode.methods.moments import ValueScale, masked_mean, standardise
from polymode.methods.optimising import Trained, descend, linear, over_minibatches, trainable
from polymode.methods.returns import lambda_returns
from polymode.methods.settings import PPOSettings
from polymode.nets.critics import Critic
from polymode.nets.distributions import Distribution
from polymode.nets.policies import Choice, IndependentActor, StochasticActor
from polymode.types import Sharing, Task, Trajectory, View

Options = TypeVar("Options", bound=PPOSettings)

# The advantages' divisor falls no faster than this. Where reward is rare, a batch without any would
# otherwise be blown up until it undid what the lucky batches taught.
SPREAD_DECAY = 0.95


class PPOState(NamedTuple):
    actor: Trained[StochasticActor]
    critic: Trained[Critic]
    value_scale: ValueScale
    advantage_spread: Float[Array, ""]
    # The units in which the joint-entropy objective measures its temperature.
    reward_gaps: Float[Array, " 2"]


class Samples(NamedTuple):
    views: View
    actions: Shaped[Array, "time env seat *part"]
    choice: Choice
    acted: Bool[Array, "time env seat"]
    played: Bool[Array, "time env"]
    advantages: Float[Array, "time env one_or_seat"]
    value_targets: Float[Array, "time env one_or_seat"]


class PPO(Method[Options, PPOState], Generic[Options]):
    metric_names: tuple[str, ...] = ("policy_loss", "value_loss", "entropy", "approx_kl")

    def __init__(
        self, task: Task, settings: Options, sharing: Sharing, central_critic: bool = True
    ) -> None:
        super().__init__(task, settings)
        attention = settings.encoder == "attention"
        entities = task.spec.entities
        if attention and entities and entities.derived and not task.derived_size:
            raise UsageError("encoder=attention reads derived features here: set features=true.")
        if attention and (entities is None or task.spec.turn_based):
            raise UsageError(
                "encoder=attention needs a simultaneous-move environment that describes its "
                "observation as entities, as smax:MAP does."
            )
        self.actor_design = self.design(sharing, attention)
        self.central_critic = central_critic

    def new_actor(self, rng: Generator) -> StochasticActor:
        return IndependentActor(self.task, self.actor_design, rng)

    def new_model(self, rng: Generator) -> tuple[StochasticActor, Critic]:
        width, depth = self.settings.critic_width, self.settings.critic_depth
        return self.new_actor(rng), Critic(self.task, width, depth, self.central_critic, rng)

    def init(self, model: tuple[StochasticActor, Critic], example: View) -> PPOState:
        actor, critic = model
        blank = ValueScale.unknown(), jnp.zeros(()), jnp.zeros(2)
        return PPOState(trainable(actor), trainable(critic), *blank)

    def actor(self, state: PPOState) -> StochasticActor:
        return state.actor.model

    def parts(self, state: PPOState) -> dict[str, Any]:
        critic = "critic" if self.central_critic else "agents' critic"
        return {"policy": state.actor.model, critic: (state.critic.model, state.value_scale)}

    def act(
        self, state: PPOState, view: View, memory: Array, key: PRNGKeyArray, progress: Array
    ) -> tuple[Array, Array, Choice]:
        return state.actor.model.sample(view, memory, key)

    def update(
        self, state: PPOState, trajectory: Trajectory, key: PRNGKeyArray, progress: Array
    ) -> tuple[PPOState, Metrics]:
        values, returns = self.values_and_returns(state, trajectory)
        played = trajectory.played[..., None]
        value_scale = state.value_scale.updated(returns, played)
        advantages, spread = standardise(
            returns - values,
            played if self.central_critic else trajectory.acted,
            SPREAD_DECAY * state.advantage_spread,
        )
        samples = Samples(
            jax.tree.map(lambda x: x[:-1], trajectory.views),
            trajectory.actions,
            trajectory.extras,
            trajectory.acted,
            trajectory.played,
            advantages,
            value_scale.to_units(returns),
        )
        state = state._replace(value_scale=value_scale, advantage_spread=spread)
        return self.improve(state, samples, trajectory.memory, key, progress)

    def values_and_returns(self, state: PPOState, trajectory: Trajectory) -> tuple[Array, Array]:
        """Both in the reward's own units. Their difference is the raw advantage."""
        # A step at a time, so that the critic's inputs stay in the processor's cache.
        values = state.value_scale.from_units(
            jax.lax.map(state.critic.model.__call__, trajectory.views)
        )
        returns = lambda_returns(
            trajectory.rewards[..., None],
            values[1:],
            trajectory.terminated[..., None],
            trajectory.truncated[..., None],
            self.settings.gamma,
            self.settings.gae_lambda,
        )
        return values[:-1], returns

    def improve(
        self, state: PPOState, samples: Samples, memory: Array, key: PRNGKeyArray, progress: Array
    ) -> tuple[PPOState, Metrics]:
        def step(state: PPOState, part: Samples, memory: Array) -> tuple[PPOState, Metrics]:
            actor, actor_metrics = self.actor_step(state.actor, part, memory, progress)
            critic, critic_metrics = self.critic_step(state.critic, part, progress)
            return state._replace(actor=actor, critic=critic), actor_metrics | critic_metrics

        return over_minibatches(step, state, samples, memory, self.settings, key)

    def actor_step(
        self, actor: Trained[StochasticActor], samples: Samples, memory: Array, progress: Array
    ) -> tuple[Trained[StochasticActor], Metrics]:
        def loss(model: StochasticActor) -> tuple[Array, Metrics]:
            return self.actor_loss(model, samples, memory, progress)

        return descend(actor, loss, self.settings, progress)

    def critic_step(
        self, critic: Trained[Critic], samples: Samples, progress: Array
    ) -> tuple[Trained[Critic], Metrics]:
        def loss(model: Critic) -> tuple[Array, Metrics]:
            errors = model(samples.views) - samples.value_targets
            value = masked_mean(jnp.square(errors), samples.played[..., None])
            return value, {"value_loss": value}

        return descend(critic, loss, self.settings, progress)

    def actor_loss(
        self, actor: StochasticActor, samples: Samples, memory: Array, progress: Array
    ) -> tuple[Array, Metrics]:
        log_ratios, policy = self.log_ratios(actor, samples, memory)
        ratios, clip = jnp.exp(log_ratios), self.settings.clip
        clipped = jnp.clip(ratios, 1 - clip, 1 + clip)
        gains = jnp.minimum(ratios * samples.advantages, clipped * samples.advantages)
        policy_loss = -masked_mean(gains, samples.acted)
        entropy = masked_mean(policy.entropy(), samples.acted)
        bonus = self.settings.entropy * entropy
        if self.settings.barrier:
            bonus += self.settings.barrier * masked_mean(policy.log_barrier(), samples.acted)
        return policy_loss - bonus * linear(1.0, self.settings.entropy_final_share, progress), {
            "policy_loss": policy_loss,
            "entropy": entropy,
            "approx_kl": masked_mean(ratios - 1 - log_ratios, samples.acted),
        }

    def log_ratios(
        self, actor: StochasticActor, samples: Samples, memory: Array
    ) -> tuple[Array, Distribution]:
        """Each seat's log of new over old probability (0 where it sat out), and its new policy."""
        choice = samples.choice
        policy = actor.distributions(samples.views, memory, samples.actions, choice.places)
        log_ratios = policy.log_prob(samples.actions) - choice.log_probs
        return jnp.where(samples.acted, log_ratios, 0), policy

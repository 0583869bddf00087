"""PPO for a team. The policy gradient methods are this loss with different actors."""

from typing import Annotated, Any, ClassVar, Generic, NamedTuple, TypeVar, get_args

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, PRNGKeyArray, Shaped
from numpy.random import Generator

from polymode.errors import UsageError
from polymode.methods.base import Method, Metrics
from polymode.methods.ops.losses import clipped_surrogate
from polymode.methods.ops.moments import ValueNormaliser, masked_mean, standardise
from polymode.methods.ops.optimising import (
    Trained,
    gradient_step,
    linear,
    over_minibatches,
    with_optimiser,
)
from polymode.methods.ops.returns import gae
from polymode.methods.settings import (
    POSITIVE,
    SHARE,
    WEIGHT,
    OnPolicySettings,
    Part,
    about,
    is_off,
    part_of,
    tunable,
)
from polymode.nets.actors.stochastic import Choice, IndependentActor, StochasticActor
from polymode.nets.critics import Critic
from polymode.nets.distributions import Distribution
from polymode.nets.memory import MEMORIES
from polymode.nets.memory.base import Memory
from polymode.nets.recurrent_critic import RecurrentCritic
from polymode.nets.torso import Encoding
from polymode.spec import ActionKind
from polymode.stored import stored_as
from polymode.types import Sharing, Trajectory, View


class PPOSettings(OnPolicySettings, frozen=True, kw_only=True):
    """The settings of `pg-id`, which every policy gradient method has too."""

    critic_width: Annotated[int, about("units in a layer of the critic", ge=2, le=2**14)] = 64
    critic_depth: Annotated[int, about("hidden layers of the critic", ge=1, le=32)] = 2
    critic_network: Annotated[
        str, about("a critic without or with memory"), Part(Memory, MEMORIES)
    ] = "mlp"
    gae_lambda: Annotated[float, tunable("GAE's λ", **SHARE)] = 0.9
    clip: Annotated[float, tunable("how far a ratio may leave 1", **POSITIVE)] = 0.2
    entropy: Annotated[float, tunable("weight of each agent's entropy bonus", **WEIGHT)] = 0.02
    barrier: Annotated[float, tunable("weight of keeping every action in play", **WEIGHT)] = 0.0
    entropy_final_share: Annotated[float, tunable("share of both left at the end", **SHARE)] = 0.0
    # Where reward is rare, a batch without any would otherwise be blown up until it undid what the
    # lucky batches taught.
    divisor_decay: Annotated[
        float, tunable("least share of the advantages' divisor kept each update", **SHARE)
    ] = 0.95
    value_clip: Annotated[
        float, tunable("how far a normalised value may move in an update; 0 is off", **WEIGHT)
    ] = 0.0
    huber_delta: Annotated[
        float, tunable("error past which the critic's loss is linear; 0 is off", **WEIGHT)
    ] = 0.0

    @property
    def recurrent(self) -> bool:
        """Whether a minibatch must hold whole sequences."""
        return self.network != "mlp" or self.critic_network != "mlp"

    @property
    def watches_off_turn(self) -> bool:
        return self.network != "mlp"


Options = TypeVar("Options", bound=PPOSettings)


@stored_as(
    actor="actor",
    critic="critic",
    normaliser="normaliser",
    advantage_spread="advantage_spread",
    reward_gaps="reward_gaps",
    critic_memory="critic_memory",
    diversity="diversity",
    events="events",
)
class PPOState(NamedTuple):
    actor: Trained[StochasticActor]
    critic: Trained[Any]
    normaliser: ValueNormaliser
    advantage_spread: Float[Array, ""]
    # The units in which the joint-entropy objective measures its temperature.
    reward_gaps: Float[Array, " 2"]
    # A recurrent critic's memory of each game, before the first row of the next rollout.
    critic_memory: Any = None
    # What a method knows of its recent episodes, if it pays for differing from them.
    diversity: Any = None
    events: Any = None


class Minibatch(NamedTuple):
    views: View
    actions: Shaped[Array, "time env seat *part"]
    choice: Choice
    acted: Bool[Array, "time env seat"]
    played: Bool[Array, "time env"]
    advantages: Float[Array, "time env one_or_seat"]
    value_targets: Float[Array, "time env one_or_seat"]
    # The critic's outputs before the update, where they are clipped.
    old_values: Float[Array, "time env one_or_seat"] | None = None
    # The actor's encoding of the views, where the critic shares it.
    encoding: Encoding | None = None
    # With a time axis of 1, so that it is shuffled with the games.
    critic_memory: Any = None


class PPO(Method[Options, PPOState], Generic[Options]):
    """PPO (Schulman et al., 2017) with a central critic, which is MAPPO (Yu et al., 2022).

    As it stands it is the PG-ID of Fu et al. (2022): one network that reads the agent's ID.
    """

    Settings: ClassVar[type[PPOSettings]] = PPOSettings
    groups: ClassVar[tuple[str, ...]] = ("pg",)
    action_kinds = get_args(ActionKind)
    sharing: Sharing = "id"
    central_critic = True

    def new_actor(self, rng: Generator) -> StochasticActor:
        return IndependentActor(self.task, self.network_config(self.sharing), rng)

    def new_model(self, rng: Generator) -> tuple[StochasticActor, Any]:
        width, depth = self.settings.critic_width, self.settings.critic_depth
        actor, config = self.new_actor(rng), self.network_config()
        critic = Critic(self.task, width, depth, self.central_critic, rng, config)
        memory = part_of(MEMORIES, self.settings.critic_network)
        return actor, critic if memory is None else RecurrentCritic(critic, memory, rng)

    def init(self, model: tuple[StochasticActor, Any], example: View) -> PPOState:
        actor, critic = model
        blank = ValueNormaliser.unknown(), jnp.zeros(()), jnp.zeros(2)
        state = PPOState(with_optimiser(actor), with_optimiser(critic), *blank)
        if isinstance(critic, RecurrentCritic):
            return state._replace(critic_memory=critic.blank_memory(self.settings.num_envs))
        if self.settings.critic_network != "mlp":
            raise UsageError(
                f"{type(self).__name__} builds its own critic, which critic_network cannot change. "
                "If that shares the actor's encoder, it shares the actor's memory too."
            )
        return state

    def actor(self, state: PPOState) -> StochasticActor:
        return state.actor.model

    def parts(self, state: PPOState) -> dict[str, Any]:
        critic = "critic" if self.central_critic else "agents' critic"
        return {"policy": state.actor.model, critic: (state.critic.model, state.normaliser)}

    def act(
        self, state: PPOState, view: View, memory: Any, key: PRNGKeyArray, progress: Array
    ) -> tuple[Array, Any, Choice]:
        return state.actor.model.sample(view, memory, key)

    def update(
        self, state: PPOState, trajectory: Trajectory, key: PRNGKeyArray, progress: Array
    ) -> tuple[PPOState, Metrics]:
        advantages, returns = self.advantages_and_returns(state, trajectory)
        played = trajectory.played[..., None]
        normaliser = state.normaliser.updated(returns, played)
        advantages, spread = standardise(
            advantages,
            played if self.central_critic else trajectory.acted,
            self.settings.divisor_decay * state.advantage_spread,
        )
        samples = Minibatch(
            jax.tree.map(lambda x: x[:-1], trajectory.views),
            trajectory.actions,
            trajectory.extras,
            trajectory.acted,
            trajectory.played,
            advantages,
            normaliser.normalise(returns),
            None if is_off(self.settings.value_clip) else self.values(state, trajectory)[:-1],
            critic_memory=jax.tree.map(lambda x: x[None], state.critic_memory),
        )
        state = state._replace(normaliser=normaliser, advantage_spread=spread)
        state, metrics = self.improve(state, samples, trajectory.memory, key, progress)
        if isinstance(critic := state.critic.model, RecurrentCritic):
            # The last view stays out, because the next rollout begins with it.
            _, memory = critic.unroll(samples.views, state.critic_memory)
            state = state._replace(critic_memory=memory)
        return state, metrics

    def values(self, state: PPOState, trajectory: Trajectory) -> Array:
        """The critic's normalised outputs, on every row."""
        if isinstance(critic := state.critic.model, RecurrentCritic):
            return critic.unroll(trajectory.views, state.critic_memory)[0]
        # A step at a time, so that the critic's inputs stay in the processor's cache.
        return jax.lax.map(critic.__call__, trajectory.views)

    def baseline(self, values: Array, views: View) -> Array:
        """What advantages are measured from, given the critic's outputs."""
        return values

    def advantages_and_returns(self, state: PPOState, steps: Trajectory) -> tuple[Array, Array]:
        """Both in the reward's own units."""
        return gae(
            steps.rewards[..., None],
            state.normaliser.denormalise(self.baseline(self.values(state, steps), steps.views)),
            steps.terminated[..., None],
            steps.truncated[..., None],
            self.settings.gamma,
            self.settings.gae_lambda,
        )

    def improve(
        self, state: PPOState, samples: Minibatch, memory: Any, key: PRNGKeyArray, progress: Array
    ) -> tuple[PPOState, Metrics]:
        def step(state: PPOState, part: Minibatch, memory: Any) -> tuple[PPOState, Metrics]:
            actor, actor_metrics = self.actor_step(state.actor, part, memory, progress)
            critic, critic_metrics = self.critic_step(state.critic, part, progress)
            return state._replace(actor=actor, critic=critic), actor_metrics | critic_metrics

        return over_minibatches(step, state, samples, memory, self.settings, key)

    def actor_step(
        self, actor: Trained[StochasticActor], samples: Minibatch, memory: Any, progress: Array
    ) -> tuple[Trained[StochasticActor], Metrics]:
        def loss(model: StochasticActor) -> tuple[Array, Metrics]:
            return self.actor_loss(model, samples, memory, progress)

        return gradient_step(actor, loss, self.settings, progress)

    def critic_step(
        self, critic: Trained[Any], samples: Minibatch, progress: Array
    ) -> tuple[Trained[Any], Metrics]:
        def loss(model: Critic | RecurrentCritic) -> tuple[Array, Metrics]:
            if isinstance(model, RecurrentCritic):
                memory = jax.tree.map(lambda x: x[0], samples.critic_memory)
                return self.critic_loss(model.unroll(samples.views, memory)[0], samples)
            return self.critic_loss(model(samples.views), samples)

        return gradient_step(critic, loss, self.settings, progress)

    def critic_loss(self, values: Array, samples: Minibatch) -> tuple[Array, Metrics]:
        loss = masked_mean(self.value_errors(values, samples), samples.played[..., None])
        return loss, {"value_loss": loss}

    def value_errors(self, values: Array, samples: Minibatch) -> Array:
        """Each value's squared error, with the Huber loss and the clipping of Yu et al. (2022)."""
        delta, clip, old = self.settings.huber_delta, self.settings.value_clip, samples.old_values

        def error(values: Array) -> Array:
            miss = values - samples.value_targets
            return jnp.square(miss) if is_off(delta) else 2 * optax.huber_loss(miss, delta=delta)

        if old is None:
            return error(values)
        return jnp.maximum(error(values), error(old + (values - old).clip(-clip, clip)))

    def actor_loss(
        self, actor: StochasticActor, samples: Minibatch, memory: Any, progress: Array
    ) -> tuple[Array, Metrics]:
        log_ratios, policy = self.log_ratios(actor, samples, memory)
        ratios = jnp.exp(log_ratios)
        policy_loss = -masked_mean(self.surrogate(ratios, samples.advantages), samples.acted)
        entropy = masked_mean(policy.entropy(), samples.acted)
        bonus = self.settings.entropy * entropy
        if not is_off(self.settings.barrier):
            bonus += self.settings.barrier * masked_mean(policy.log_barrier(), samples.acted)
        return policy_loss - bonus * linear(1.0, self.settings.entropy_final_share, progress), {
            "policy_loss": policy_loss,
            "entropy": entropy,
            "approx_kl": masked_mean(ratios - 1 - log_ratios, samples.acted),
        }

    def surrogate(self, ratios: Array, advantages: Array) -> Float[Array, "time env seat"]:
        return clipped_surrogate(ratios, advantages, self.settings.clip)

    def log_ratios(
        self, actor: StochasticActor, samples: Minibatch, memory: Any
    ) -> tuple[Array, Distribution]:
        """Each seat's log of new over old probability (0 where it sat out), and its new policy."""
        views, actions, choice = samples.views, samples.actions, samples.choice
        if samples.encoding is None:
            policy = actor.distributions(views, memory, actions, choice.places)
        else:
            policy = actor.decode(views, memory, samples.encoding, actions, choice.places)
        log_ratios = policy.log_prob(actions) - choice.log_probs
        return jnp.where(samples.acted, log_ratios, 0), policy

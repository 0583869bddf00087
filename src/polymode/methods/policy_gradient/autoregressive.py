"""PPO for an auto-regressive team, with the objective that spreads it over every mode."""

from typing import Annotated, Any, Literal

import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray
from numpy.random import Generator

from polymode.methods.base import Metrics
from polymode.methods.ops.crowding import EpisodeTracker, crowding_among
from polymode.methods.ops.moments import masked_mean
from polymode.methods.policy_gradient.events_settings import EventsSettings
from polymode.methods.policy_gradient.ppo import PPO, Minibatch, PPOState
from polymode.methods.settings import WEIGHT, Earlier, about, is_off, tunable
from polymode.nets.actors.stochastic import AutoRegressiveActor, StochasticActor, comes_before
from polymode.nets.distributions import Distribution
from polymode.types import Trajectory, View

GAP_DECAY = 0.9
# At this share of a typical miss, the optimum makes that miss e^-20 times as often as a mode.
# Any colder only weakens the pull towards even modes.
COLD_ENOUGH = 0.05
# Of `crowding`, at the end. Once the returns are level, that still evens out the modes.
LAST_CROWDING = 0.01


class AutoRegressiveSettings(EventsSettings, frozen=True, kw_only=True):
    """The settings of `pg-ar`."""

    order: Annotated[
        Literal["fixed", "random"], about("the order in which agents choose at each step")
    ] = "fixed"
    chained_ratio: Annotated[
        bool, about("multiply an agent's ratio by those of the agents before it")
    ] = False
    joint_entropy: Annotated[
        float, tunable("α at the start, in units of mean less worst reward; 0 is off", **WEIGHT)
    ] = 0.05
    joint_entropy_final_share: Annotated[
        float, tunable("share of α left at the end, reached geometrically", gt=0, le=1)
    ] = 0.1
    crowding: Annotated[
        float,
        tunable(
            "cost of ending as other episodes do, over the gain of good play; 0 is off", **WEIGHT
        ),
        Earlier(0.0),
    ] = 0.3

    @property
    def sees_endings(self) -> bool:
        return not is_off(self.crowding)


class AutoRegressivePPO(PPO[AutoRegressiveSettings]):
    """PG-AR (Fu et al., 2022): agents choose in turn, each knowing the earlier choices."""

    Settings = AutoRegressiveSettings
    groups = ("pg", "pg-ar")

    def new_actor(self, rng: Generator) -> StochasticActor:
        random_order = self.settings.order == "random"
        return AutoRegressiveActor(self.task, self.network_config(), random_order, rng)

    def init(self, model: tuple, example: View) -> PPOState:
        state, settings = super().init(model, example), self.settings
        # In a single step, the joint entropy is all that there is to spread.
        if (is_off(settings.crowding) and is_off(settings.events)) or self.task.spec.max_steps == 1:
            return state
        tracker = EpisodeTracker.empty(self.task, settings.num_envs)
        return state._replace(diversity=tracker, events=settings.new_events(self.task))

    def update(
        self, state: PPOState, trajectory: Trajectory, key: PRNGKeyArray, progress: Array
    ) -> tuple[PPOState, Metrics]:
        """Count -α log π(joint action) as reward, so that equally good actions end up as likely."""
        played = trajectory.played
        gaps = _follow_gaps(state.reward_gaps, trajectory.rewards, played)
        start = self.settings.joint_entropy
        share = self.settings.joint_entropy_final_share ** jnp.minimum(progress, 1)
        floor = jnp.minimum(start, COLD_ENOUGH) * gaps[1]
        temperature = jnp.maximum(start * share * gaps[0], floor)
        surprise = -jnp.where(trajectory.acted, trajectory.extras.log_probs, 0).sum(-1)
        joint_entropy = masked_mean(surprise, played)
        # Centred, or the bonus would pay the team for dragging an episode out.
        rewards = trajectory.rewards + temperature * (surprise - joint_entropy)
        if state.diversity is not None:
            state, cost = self._costs(state, trajectory, progress)
            rewards -= cost
        state, metrics = super().update(
            state._replace(reward_gaps=gaps), trajectory._replace(rewards=rewards), key, progress
        )
        if state.events is not None:
            metrics |= {"events_variety": state.events.variety}
        return state, metrics | {"joint_entropy": joint_entropy, "temperature": temperature}

    def _costs(self, state: PPOState, steps: Trajectory, progress: Array) -> tuple[PPOState, Array]:
        """What each row's reward loses for being like other episodes."""
        tracker, signatures = state.diversity.followed(self.task, steps)
        gain, cost = tracker.gain(self.settings.gamma), jnp.zeros_like(steps.rewards)
        if not is_off(self.settings.crowding):
            weight = self.settings.crowding * LAST_CROWDING ** jnp.minimum(progress, 1)
            cost = weight * gain * crowding_among(signatures)
        if state.events is not None:
            events, more = state.events.costs(steps, signatures)
            more *= self.settings.events_weight(events, progress)
            state, cost = state._replace(events=events), cost + gain * more
        return state._replace(diversity=tracker), cost

    def log_ratios(
        self, actor: StochasticActor, samples: Minibatch, memory: Any
    ) -> tuple[Array, Distribution]:
        log_ratios, policy = super().log_ratios(actor, samples, memory)
        if self.settings.chained_ratio:
            earlier = comes_before(samples.choice.places) * log_ratios[..., None, :]
            log_ratios += earlier.sum(-1)
        return log_ratios, policy


def _follow_gaps(gaps: Array, rewards: Array, played: Array) -> Float[Array, " 2"]:
    """Track how far the mean reward stands above the worst, and a typical miss below the best.

    Both ignore the payoff's offset and follow its scale. The first is small while success is rare,
    when a higher temperature would hold the policy at chance. They keep their values while every
    reward is the same.
    """
    above_worst = masked_mean(rewards - jnp.where(played, rewards, jnp.inf).min(), played)
    misses = jnp.where(played, rewards, -jnp.inf).max() - rewards
    # A geometric mean, so that rare disasters do not hide frequent near misses.
    miss = jnp.exp(masked_mean(jnp.log(misses), played & (misses > 0)))
    latest = jnp.stack([above_worst, jnp.minimum(above_worst, miss)])
    blended = jnp.where(gaps > 0, GAP_DECAY * gaps + (1 - GAP_DECAY) * latest, latest)
    return jnp.where(above_worst > 0, blended, gaps)

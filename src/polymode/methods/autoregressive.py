"""PPO for an auto-regressive team, with the objective that spreads it over every mode."""

import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from polymode.methods.base import Metrics
from polymode.methods.moments import masked_mean
from polymode.methods.ppo import PPO, PPOState, Samples
from polymode.methods.settings import AutoRegressiveSettings
from polymode.nets.policies import AutoRegressiveActor, StochasticActor, comes_before
from polymode.types import Task, Trajectory

GAP_DECAY = 0.9


class AutoRegressivePPO(PPO[AutoRegressiveSettings]):
    metric_names = (*PPO.metric_names, "joint_entropy", "temperature")

    def __init__(self, task: Task, settings: AutoRegressiveSettings) -> None:
        super().__init__(task, settings, sharing="id")

    def new_actor(self, key: PRNGKeyArray) -> StochasticActor:
        random_order = self.settings.order == "random"
        return AutoRegressiveActor(self.task, self.actor_design, random_order, key)

    def update(
        self, state: PPOState, trajectory: Trajectory, key: PRNGKeyArray, progress: Array
    ) -> tuple[PPOState, Metrics]:
        """Count -α log π(joint action) as reward, so that equally good actions end up as likely."""
        played = trajectory.played
        gap = _follow_gap(state.reward_gap, trajectory.rewards, played)
        share = self.settings.joint_entropy_final_share ** jnp.minimum(progress, 1)
        temperature = self.settings.joint_entropy * share * gap
        surprise = -jnp.where(trajectory.acted, trajectory.extras.log_probs, 0).sum(-1)
        joint_entropy = masked_mean(surprise, played)
        # Centred, or the bonus would pay the team for dragging an episode out.
        rewards = trajectory.rewards + temperature * (surprise - joint_entropy)
        state, metrics = super().update(
            state._replace(reward_gap=gap), trajectory._replace(rewards=rewards), key, progress
        )
        return state, metrics | {"joint_entropy": joint_entropy, "temperature": temperature}

    def log_ratios(
        self, actor: StochasticActor, samples: Samples, memory: Array
    ) -> tuple[Array, Array]:
        log_ratios, entropies = super().log_ratios(actor, samples, memory)
        if self.settings.chained_ratio:
            earlier = comes_before(samples.choice.places) * log_ratios[..., None, :]
            log_ratios += earlier.sum(-1)
        return log_ratios, entropies


def _follow_gap(gap: Array, rewards: Array, played: Array) -> Array:
    """Track how far the mean reward stands above the worst one still being earned.

    This ignores the payoff's scale and offset. It is small while success is rare, when a higher
    temperature would hold the policy at chance, and it shrinks to the next gap once the worst
    outcomes are gone. It holds its value while every reward is the same.
    """
    lowest = jnp.where(played, rewards, jnp.inf).min()
    latest = masked_mean(rewards - lowest, played)
    blended = jnp.where(gap > 0, GAP_DECAY * gap + (1 - GAP_DECAY) * latest, latest)
    return jnp.where(latest > 0, blended, gap)

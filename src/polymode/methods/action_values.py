"""What the methods that learn action values share: units, exploration and errors."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from polymode.methods.moments import masked_mean, mean_and_spread
from polymode.methods.optimising import linear
from polymode.methods.returns import lambda_returns
from polymode.methods.settings import AnnealedReplaySettings, PQNSettings
from polymode.nets.q_team import Units
from polymode.types import Trajectory


def settle_units(units: Units, trajectory: Trajectory, gamma: float) -> Units:
    """Fix the units, once, from the first rollout whose returns are not all 0.

    They must not drift afterwards, because targets are built from the networks' own outputs.
    """
    rewards, ends = trajectory.rewards, (trajectory.terminated, trajectory.truncated)
    returns = lambda_returns(rewards, jnp.zeros_like(rewards), *ends, gamma, 1.0)
    mean, spread = mean_and_spread(returns, trajectory.played)
    found = Units(mean, jnp.where(spread > 0, spread, jnp.abs(mean)))
    return jax.tree.map(lambda old, new: jnp.where(units.scale > 0, old, new), units, found)


def annealed_epsilon(settings: AnnealedReplaySettings | PQNSettings, progress: Array) -> Array:
    return linear(settings.epsilon_start, settings.epsilon_end, progress / settings.epsilon_decay)


def td_loss(
    errors: Float[Array, "time env one_or_seat"], batch: Trajectory, weights: Array
) -> tuple[Array, Float[Array, "time env"]]:
    """The weighted mean squared error over real steps, and the size of each step's error."""
    counted = batch.played[..., None] if errors.shape[-1] == 1 else batch.acted
    loss = masked_mean(weights[:, None] * jnp.square(errors), counted)
    return loss, jnp.where(counted, jnp.abs(errors), 0).max(-1)

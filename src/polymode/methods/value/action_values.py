"""What the methods that learn action values share: their units and their exploration."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from polymode.methods.ops.moments import mean_and_spread
from polymode.methods.ops.optimising import linear
from polymode.methods.ops.returns import lambda_returns
from polymode.nets.actors.q_team import FixedValueNormaliser
from polymode.types import Trajectory


def fit_normaliser(
    normaliser: FixedValueNormaliser, trajectory: Trajectory, gamma: float
) -> FixedValueNormaliser:
    """Fix the units, once, from the first rollout whose returns are not all 0.

    They must not drift afterwards, because targets are built from the networks' own outputs.
    """
    rewards, ends = trajectory.rewards, (trajectory.terminated, trajectory.truncated)
    returns = lambda_returns(rewards, jnp.zeros_like(rewards), *ends, gamma, 1.0)
    mean, spread = mean_and_spread(returns, trajectory.played)
    found = FixedValueNormaliser(mean, jnp.where(spread > 0, spread, jnp.abs(mean)))
    return jax.tree.map(
        lambda old, new: jnp.where(normaliser.scale > 0, old, new), normaliser, found
    )


def annealed_epsilon(settings: Any, progress: Array) -> Array:
    """For settings with `epsilon_start`, `epsilon_end` and `epsilon_decay`."""
    return linear(settings.epsilon_start, settings.epsilon_end, progress / settings.epsilon_decay)

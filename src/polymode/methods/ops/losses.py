"""The losses that methods are built from."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from polymode.methods.ops.moments import masked_mean
from polymode.types import Trajectory


def clipped_surrogate(ratios: Array, advantages: Array, clip: Array | float) -> Array:
    """PPO's objective for each action, to be maximised (Schulman et al., 2017)."""
    return jnp.minimum(ratios * advantages, jnp.clip(ratios, 1 - clip, 1 + clip) * advantages)


def td_loss(
    errors: Float[Array, "time env one_or_seat"], batch: Trajectory, weights: Array
) -> tuple[Array, Float[Array, "time env"]]:
    """The weighted mean squared error over real steps, and the size of each step's error."""
    counted = batch.played[..., None] if errors.shape[-1] == 1 else batch.acted
    loss = masked_mean(weights[:, None] * jnp.square(errors), counted)
    return loss, jnp.where(counted, jnp.abs(errors), 0).max(-1)

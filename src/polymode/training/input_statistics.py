"""Updating the running statistics of the inputs from each rollout."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from polymode.methods.ops.moments import TINY, mean_and_spread
from polymode.nets.scaling import InputNormaliser, InputStatistics, Moments
from polymode.types import Trajectory


def updated(statistics: InputStatistics, trajectory: Trajectory) -> InputStatistics:
    """`trajectory` is standardised by `statistics`, so an outlier counts by its logarithm."""
    views = trajectory.views
    return InputStatistics(
        _merged(statistics.obs, views.obs[:-1], trajectory.acted),
        _merged(statistics.state, views.state[:-1], trajectory.played),
    )


def _merged(old: Moments, inputs: Float[Array, "*row size"], mask: Bool[Array, "*row"]) -> Moments:
    """Pools two groups' moments. In their own units the earlier rows have mean 0 and variance 1."""
    mean, spread = jax.vmap(mean_and_spread, (-1, None))(inputs, mask)
    rows = old.rows + mask.sum()
    kept, share = old.rows / rows, mask.sum() / rows
    variance = kept + share * jnp.square(spread) + kept * share * jnp.square(mean)
    centre, size = old.units
    least = jnp.maximum(old.floor, TINY)
    units = InputNormaliser(
        centre + size * share * mean, jnp.maximum(size * jnp.sqrt(variance), least)
    )
    return Moments(units, old.floor, rows)

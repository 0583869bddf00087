"""Means and spreads under a mask, for rewards of any scale."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from polymode.stored import stored_as

TINY = 1e-35


def masked_mean(values: Array, mask: Bool[Array, "..."]) -> Float[Array, ""]:
    """0 under an empty mask."""
    values, mask = jnp.broadcast_arrays(values, mask)
    return jnp.where(mask, values, 0).sum() / jnp.maximum(mask.sum(), 1)


def mean_and_spread(values: Array, mask: Bool[Array, "..."]) -> tuple[Array, Array]:
    """The mean and the standard deviation."""
    mean = masked_mean(values, mask)
    # A second pass removes the first one's rounding, so that equal values have no spread.
    mean += masked_mean(values - mean, mask)
    centred = jnp.where(mask, values - mean, 0)
    # Squares of very large or very small rewards would leave float32's range.
    largest = jnp.maximum(jnp.abs(centred).max(), TINY)
    return mean, largest * jnp.sqrt(masked_mean(jnp.square(centred / largest), mask))


def standardise(
    values: Array, mask: Bool[Array, "..."], least_spread: Array | float = 0.0
) -> tuple[Array, Array]:
    """The values centred and divided by their spread, or by `least_spread`; and that divisor."""
    mean, spread = mean_and_spread(values, mask)
    divisor = jnp.maximum(spread, jnp.maximum(least_spread, TINY))
    return jnp.where(mask, values - mean, 0) / divisor, divisor


@stored_as(mean="mean", spread="spread", weight="weight")
class ValueNormaliser(NamedTuple):
    """The running mean and spread of returns, so that a critic works in units near 1."""

    mean: Float[Array, ""]
    spread: Float[Array, ""]
    # The total weight of the batches seen, which removes the bias towards the first guess.
    weight: Float[Array, ""]

    @classmethod
    def unknown(cls) -> "ValueNormaliser":
        return cls(jnp.zeros(()), jnp.zeros(()), jnp.zeros(()))

    def updated(self, returns: Array, mask: Array, decay: float = 0.98) -> "ValueNormaliser":
        mean, spread = mean_and_spread(returns, mask)
        weight = decay * self.weight + mask.any()
        share = jnp.where(mask.any(), 1 / jnp.maximum(weight, 1), 0)
        shift = mean - self.mean
        within = jnp.hypot(jnp.sqrt(1 - share) * self.spread, jnp.sqrt(share) * spread)
        between = jnp.sqrt(share * (1 - share)) * shift
        return ValueNormaliser(self.mean + share * shift, jnp.hypot(within, between), weight)

    def normalise(self, returns: Array) -> Array:
        return (returns - self.mean) / jnp.maximum(self.spread, TINY)

    def denormalise(self, values: Array) -> Array:
        return self.mean + self.spread * values

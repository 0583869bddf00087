"""Crowding among routines, which repeat within an episode and are told apart by how they run.

A routine's flow is the mean signed area that its steps sweep between each two features. It is 0
for standing still or pacing to and fro, and changes sign when the routine runs the other way.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Shaped

from polymode.methods.ops.crowding import variances_of
from polymode.types import Trajectory

# A flow has the square of this many numbers, so the state is projected at random first.
FEATURES = 48
# Variances are taken from one step in this many.
SAMPLED = 16


def _features(states: Shaped[Array, "time env state"]) -> Float[Array, "time env feature"]:
    some = states[::SAMPLED].reshape(-1, states.shape[-1]).astype(jnp.float32)
    # From the first row, so that a constant feature's variance is exactly 0.
    variances = variances_of(some - some[0], jnp.ones(len(some)))
    # Added to each variance, so that rare flags do not drown the rest.
    typical = jnp.nanmedian(jnp.where(variances > 0, variances, jnp.nan))
    scales = jnp.where(variances > 0, jax.lax.rsqrt(variances + typical), 0)
    projection = np.random.default_rng(0).standard_normal((len(scales), FEATURES), np.float32)
    weights = scales[:, None] * projection
    # A step at a time, so that a rollout of bytes is never held as floats.
    seen = jax.lax.map(lambda row: row.astype(jnp.float32) @ weights, states)
    return seen - seen.mean((0, 1))


def cost_of_following(steps: Trajectory) -> Float[Array, "time env"]:
    """How far each step runs with the other strategies' flow, in units of its own one's rewards.

    Each game keeps to one strategy. One that earns nothing pays nothing, however it runs.
    """
    assert steps.views.latent is not None
    owners, moved = steps.views.latent[0], steps.played & ~steps.terminated
    seen = _features(steps.views.state)
    before, after = seen[:-1] * moved[..., None], seen[1:]
    shares = owners / jnp.maximum(moved.sum(0) @ owners, 1)

    def own_mean(values: Array) -> Array:
        return owners @ ((values * moved).sum(0) @ shares)

    flows = jnp.einsum("es,eij->sij", shares, jnp.einsum("tei,tej->eij", before, after))
    flows -= flows.swapaxes(1, 2)
    others = (flows.sum(0) - flows) / max(len(flows) - 1, 1)
    along = jnp.einsum("tei,eij,tej->te", before, jnp.tensordot(owners, others, 1), after)
    # A flow like all the others' has a mean of 1. The floor is for flows that are only rounding.
    along *= 2 / (jnp.square(flows).sum() / len(flows) + jnp.square(seen).mean() ** 2 + 1e-20)
    unit = own_mean(jnp.abs(steps.rewards - own_mean(steps.rewards)))
    # Without centring, a team would be paid for hastening the end or for putting it off.
    return moved * unit * (along - own_mean(along))

"""Value targets. `next_values[t]` is the value of where step t led."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

Steps = Float[Array, "time *batch"]
Flags = Bool[Array, "time *batch"]


def lambda_returns(
    rewards: Steps,
    next_values: Steps,
    terminated: Flags,
    truncated: Flags,
    gamma: float,
    trace: float,
) -> Steps:
    """TD(λ) targets; less the values, they are GAE's advantages."""

    def back(later: Array, step: tuple[Array, ...]) -> tuple[Array, Array]:
        reward, value, ended, cut = step
        ahead = jnp.where(cut, value, (1 - trace) * value + trace * later)
        target = reward + gamma * jnp.where(ended, 0, ahead)
        return target, target

    steps = rewards, next_values, terminated, truncated
    return jax.lax.scan(back, next_values[-1], steps, reverse=True)[1]


def n_step_returns(
    rewards: Steps, next_values: Steps, terminated: Flags, truncated: Flags, gamma: float, n: int
) -> Steps:
    """Up to `n` rewards and then a value; fewer where an episode or the sequence ends."""
    ahead = next_values
    for _ in range(min(n, len(rewards))):
        targets = rewards + gamma * jnp.where(terminated, 0, ahead)
        ahead = jnp.where(truncated, next_values, jnp.concatenate([targets[1:], next_values[-1:]]))
    return targets

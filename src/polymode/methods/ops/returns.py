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
    """TD(λ) targets (Sutton, 1988)."""

    def back(later: Array, step: tuple[Array, ...]) -> tuple[Array, Array]:
        reward, value, ended, cut = step
        target = _back_up(reward, value, ended, cut, later, gamma, trace)
        return target, target

    steps = rewards, next_values, terminated, truncated
    return jax.lax.scan(back, next_values[-1], steps, reverse=True)[1]


def gae(
    rewards: Steps,
    values: Array,
    terminated: Flags,
    truncated: Flags,
    gamma: float,
    trace: float,
) -> tuple[Steps, Steps]:
    """Generalised advantage estimates (Schulman et al., 2016), and the critic's targets.

    `values` has one more row than the steps.
    """
    returns = lambda_returns(rewards, values[1:], terminated, truncated, gamma, trace)
    return returns - values[:-1], returns


def n_step_returns(
    rewards: Steps,
    next_values: Steps,
    terminated: Flags,
    truncated: Flags,
    gamma: float,
    n: int,
    trace: float = 1.0,
) -> Steps:
    """TD(λ) targets that look at most `n` steps ahead. With `trace` 1, plain n-step targets."""
    if n >= len(rewards):
        return lambda_returns(rewards, next_values, terminated, truncated, gamma, trace)
    targets = _back_up(rewards, next_values, terminated, truncated, next_values, gamma, trace)
    for _ in range(n - 1):
        later = jnp.concatenate([targets[1:], next_values[-1:]])
        targets = _back_up(rewards, next_values, terminated, truncated, later, gamma, trace)
    return targets


def _back_up(
    reward: Array, value: Array, ended: Array, cut: Array, later: Array, gamma: float, trace: float
) -> Array:
    ahead = jnp.where(cut, value, (1 - trace) * value + trace * later)
    return reward + gamma * jnp.where(ended, 0, ahead)

"""What differs between discrete, multi-discrete and continuous actions.

Inside a method, a continuous action is in units where its bounds are -1 and 1.
"""

from math import prod

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from polymode.fusion import apart
from polymode.nets.distributions import Categorical, Distribution, Gaussian, MultiCategorical
from polymode.types import Spec, View


def output_size(spec: Spec) -> int:
    """A logit for each action, or a mean and a spread for each part of a continuous one."""
    return spec.actions * (2 if spec.action_kind == "continuous" else 1)


def distribution(spec: Spec, outputs: Array, legal: Array) -> Distribution:
    """The policy that a network's outputs stand for, in the task's kind of action."""
    if spec.action_kind == "continuous":
        return Gaussian.from_outputs(outputs, legal)
    if spec.action_kind == "discrete":
        return Categorical.from_logits(outputs, legal)
    by_part = (*legal.shape[:-1], *spec.action_shape, -1)
    return MultiCategorical(
        Categorical.from_logits(outputs.reshape(by_part), legal.reshape(by_part))
    )


def action_noise(spec: Spec, key: PRNGKeyArray, *rows: int) -> Float[Array, "*rows action"]:
    """What a distribution needs to choose a sample."""
    shape = *rows, spec.actions
    if spec.action_kind == "continuous":
        return apart(lambda: jax.random.normal(key, shape))
    # `jax.random.gumbel` in two flat loops, which XLA vectorises.
    uniform = apart(lambda: jax.random.uniform(key, (prod(shape),), minval=np.finfo("f4").tiny))
    return apart(lambda: -jnp.log(-jnp.log(uniform))).reshape(shape)


def per_action(spec: Spec, flags: Array) -> Array:
    """Flags of shape `[..., seat]`, made to broadcast against actions."""
    return flags[..., None] if spec.action_shape else flags


def encode_actions(spec: Spec, view: View, actions: Array) -> Float[Array, "*batch seat action"]:
    """Actions as a network reads them: all zeros for a seat that sits out, whatever its action."""
    if spec.action_kind == "discrete":
        return jax.nn.one_hot(jnp.where(view.acting, actions, -1), spec.actions)
    if spec.action_kind == "continuous":
        return jnp.where(
            view.legal, jnp.where(bounded(spec, view), actions.clip(-1, 1), actions), 0
        )
    marks = jax.nn.one_hot(actions, spec.actions // spec.action_shape[0])
    return marks.reshape(view.legal.shape) * view.legal


def no_actions(spec: Spec, view: View) -> Array:
    """Stands for the actions of seats that have not chosen yet: it is encoded as zeros."""
    blank = 0 if spec.action_kind == "continuous" else -1
    return jnp.full(view.agent.shape + spec.action_shape, blank, spec.action_dtype)


def bounded(spec: Spec, view: View) -> Array:
    """Which parts of each seat's continuous action have both a low and a high."""
    return jnp.asarray(np.isfinite(spec.action_limits()).all(0))[view.agent]


def in_own_units(spec: Spec, actions: Float[Array, "*batch agent part"]) -> Array:
    """Continuous actions as the environment takes them, within its bounds."""
    low, high = spec.action_limits()
    start, end = np.where(np.isfinite([low, high]).all(0), [low, high], [[[-1]], [[1]]])
    middle, half = np.array([start / 2 + end / 2, end / 2 - start / 2], np.float32)
    return (middle + half * actions).clip(low, high)

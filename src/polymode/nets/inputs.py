"""From a stored view to the numbers that a network reads."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from polymode.types import Task, View


def derived_inputs(view: View) -> Array:
    return view.derived.astype(jnp.float32) / 255


def seat_size(task: Task) -> int:
    return task.spec.obs_size + task.derived_size


def seat_inputs(task: Task, view: View) -> Float[Array, "*batch seat size"]:
    """Each seat's own observation and derived features."""
    return jnp.concatenate([view.obs.astype(jnp.float32) * task.obs_scale, derived_inputs(view)], -1)


def identities(task: Task, view: View) -> Float[Array, "*batch seat agent"]:
    return jax.nn.one_hot(view.agent, task.spec.agents)


def central_size(task: Task) -> int:
    seats = 1 if task.spec.turn_based else task.seats
    return task.spec.state_size + seats * task.derived_size


def central_inputs(task: Task, view: View) -> Float[Array, "*batch size"]:
    """The global state, with the derived features of the mover or of every agent."""
    derived = derived_inputs(view)
    if task.spec.turn_based and task.seats > 1:
        derived = jnp.where(view.acting[..., None], derived, 0).sum(-2, keepdims=True)
    state = view.state.astype(jnp.float32) * task.obs_scale
    return jnp.concatenate([state, flatten_seats(derived)], -1)


def flatten_seats(rows: Float[Array, "*batch seat size"]) -> Float[Array, "*batch all"]:
    return rows.reshape(*rows.shape[:-2], rows.shape[-2] * rows.shape[-1])


def one_hot_actions(task: Task, view: View, actions: Array) -> Float[Array, "*batch seat action"]:
    """All zeros for a seat that sits out, whatever its action."""
    return jax.nn.one_hot(jnp.where(view.acting, actions, -1), task.spec.actions)

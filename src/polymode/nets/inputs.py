"""From a stored view to the numbers that a network reads."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from polymode.types import Task, View


def blank_view(task: Task, *batch: int) -> View:
    """Zeros in the shapes of a view."""
    spec, seats = task.spec, (*batch, task.seats)
    return View(
        jnp.zeros((*seats, spec.obs_size)),
        jnp.zeros((*seats, task.derived_size), jnp.uint8),
        jnp.zeros((*seats, spec.actions), bool),
        jnp.zeros(seats, jnp.int8),
        jnp.zeros((*batch, spec.state_size)),
        jnp.zeros((*seats, spec.hidden_size), bool) if spec.hidden_size else None,
        jnp.ones(batch, bool),
        jnp.zeros((*batch, task.latents)) if task.latents else None,
    )


def with_latent(inputs: Array, view: View) -> Array:
    """Inputs for each seat, or for the team, followed by the episode's latent if it has one."""
    if view.latent is None:
        return inputs
    latent = view.latent if view.latent.ndim == inputs.ndim else view.latent[..., None, :]
    spread = jnp.broadcast_to(latent, (*inputs.shape[:-1], latent.shape[-1]))
    return jnp.concatenate([inputs, spread], -1)


def derived_inputs(view: View) -> Array:
    return view.derived.astype(jnp.float32) / 255


def _readable(task: Task) -> int:
    """The derived features that are inputs."""
    return task.derived_size - task.points * task.spec.actions


def seat_size(task: Task) -> int:
    """How many of `seat_inputs` there are, without the identity."""
    return (not task.standalone) * task.spec.obs_size + _readable(task)


def _joined(standard: Array, scale: float, derived: Array) -> Float[Array, "*batch size"]:
    scales = np.repeat([scale, 1 / 255], [standard.shape[-1], derived.shape[-1]])
    # Joined before they become floats, while bits and derived features are a byte each.
    small = jnp.uint8 if standard.dtype in (bool, jnp.uint8) else jnp.float32
    joined = jnp.concatenate([standard.astype(small), derived.astype(small)], -1)
    return joined.astype(jnp.float32) * scales.astype(np.float32)


def seat_inputs(task: Task, view: View, named: bool = False) -> Float[Array, "*batch seat size"]:
    """Each seat's own observation and derived features, and if `named` its identity."""
    derived = view.derived[..., : _readable(task)]
    if named:
        derived = jnp.concatenate([derived, 255 * identities(task, view).astype(jnp.uint8)], -1)
    return _joined(view.obs[..., :0] if task.standalone else view.obs, task.obs_scale, derived)


def identities(task: Task, view: View) -> Float[Array, "*batch seat agent"]:
    """Each seat's agent, one-hot."""
    return jax.nn.one_hot(view.agent, task.spec.agents)


def central_size(task: Task) -> int:
    """How many inputs a central critic or a mixer reads."""
    seats = 1 if task.spec.turn_based else task.seats
    if task.standalone:
        return seats * (task.spec.hidden_size + _readable(task)) + task.latents
    return task.spec.state_size + seats * task.derived_size * task.central_derived + task.latents


def central_inputs(task: Task, view: View) -> Float[Array, "*batch size"]:
    """The global state, with the derived features of the mover or of every agent."""
    derived = view.derived[..., : _readable(task) * (task.central_derived or task.standalone)]
    state = view.state[..., :0] if task.standalone else view.state
    if task.standalone and view.hidden is not None:
        derived = jnp.concatenate([view.hidden * np.uint8(255), derived], -1)
    if task.spec.turn_based and task.seats > 1:
        derived = jnp.where(view.acting[..., None], derived, 0).max(-2, keepdims=True)
    return with_latent(_joined(state, task.obs_scale, flatten_seats(derived)), view)


def flatten_seats(rows: Float[Array, "*batch seat size"]) -> Float[Array, "*batch all"]:
    return rows.reshape(*rows.shape[:-2], rows.shape[-2] * rows.shape[-1])

"""Gradient steps, schedules and minibatches, as every method uses them."""

from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import optax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, PRNGKeyArray

from polymode.methods.ops.muon import with_muon
from polymode.methods.settings import OnPolicySettings, Settings
from polymode.sharding import split, whole
from polymode.stored import stored_as

Model = TypeVar("Model")
Carry = TypeVar("Carry")

_ADAM = optax.scale_by_adam(eps=1e-8)


@stored_as(model="model", adam="adam")
class Trained(NamedTuple, Generic[Model]):
    """A model with its optimiser's state."""

    model: Model
    adam: Any


def with_optimiser(model: Model) -> Trained[Model]:
    """The model with a fresh optimiser state, as `gradient_step` takes it."""
    return Trained(model, _ADAM.init(ravel_pytree(model)[0]))


def gradient_step(
    trained: Trained[Model],
    loss: Callable[[Model], tuple[Array, Any]],
    settings: Settings,
    progress: Array,
) -> tuple[Trained[Model], Any]:
    """One clipped step on `loss(model) -> (value, details)`; returns the details too."""
    gradients, details = jax.grad(loss, has_aux=True)(trained.model)
    return apply_gradients(trained, gradients, settings, progress), details


def apply_gradients(
    trained: Trained[Model], gradients: Model, settings: Settings, progress: Array
) -> Trained[Model]:
    # As one vector, the optimiser is a few kernels to compile and run, not a few for each tensor.
    (weights, rebuild), flat = ravel_pytree(trained.model), ravel_pytree(whole(gradients))[0]
    flat, _ = optax.clip_by_global_norm(settings.max_grad_norm).update(flat, ())
    step, adam = _ADAM.update(flat, trained.adam)
    if settings.optimizer == "muon":
        step = ravel_pytree(with_muon(rebuild(step), rebuild(adam.mu)))[0]
    rate = settings.lr * linear(1.0, settings.lr_final_share, progress)
    return Trained(rebuild(weights - rate * step), adam)


def linear(start: float, end: float, progress: Array) -> Array:
    """A schedule over `progress`, the share of the step budget that is used."""
    return start + (end - start) * jnp.minimum(progress, 1)


def over_minibatches(
    step: Callable[[Carry, Any, Any], tuple[Carry, Any]],
    carry: Carry,
    data: Any,
    memory: Any,
    settings: OnPolicySettings,
    key: PRNGKeyArray,
) -> tuple[Carry, Any]:
    """Run `step(carry, data, memory)` on shuffled parts of `[time, env]` data; average its details.

    A recurrent network gets whole sequences. For a feed-forward one, each step is a sequence.
    """
    epochs, minibatches, recurrent = settings.epochs, settings.minibatches, settings.recurrent
    # Each device then picks its share of a minibatch without asking the others.
    data, memory = whole((data, memory))
    if not recurrent:
        data = jax.tree.map(lambda x: x.reshape(1, x.shape[0] * x.shape[1], *x.shape[2:]), data)
    count = jax.tree.leaves(data)[0].shape[1]

    def on_part(carry: Carry, part: Array) -> tuple[Carry, Any]:
        part = split(part, 0)
        start = jax.tree.map(lambda x: x[part], memory) if recurrent else memory
        return step(carry, split(jax.tree.map(lambda x: x[:, part], data), 1), start)

    if minibatches == 1:
        data = split(data, 1)
        carry, details = jax.lax.scan(lambda c, _: step(c, data, memory), carry, length=epochs)
    else:
        orders = jax.vmap(lambda k: jax.random.permutation(k, count))(jax.random.split(key, epochs))
        carry, details = jax.lax.scan(on_part, carry, orders.reshape(epochs * minibatches, -1))
    return carry, jax.tree.map(jnp.mean, details)

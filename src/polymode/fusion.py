"""Steering XLA on a CPU, where merging operations into one loop can cost their vectorisation."""

from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array

from polymode.sharding import is_sharded

Tree = TypeVar("Tree")


def apart(compute: Callable[[], Tree]) -> Tree:
    """The results of `compute`, worked out once and by themselves.

    XLA merges nothing across a conditional, so one that is always taken keeps them apart.
    """

    def blank() -> Tree:
        return jax.tree.map(lambda x: jnp.zeros(x.shape, x.dtype), jax.eval_shape(compute))

    def kept_apart() -> Tree:
        return jax.lax.cond(jax.lax.optimization_barrier(jnp.array(True)), compute, blank)

    return jax.lax.platform_dependent(cpu=kept_apart, default=compute)


def games_first(compute: Callable[[], tuple[Array, ...]]) -> tuple[Array, ...]:
    """The results of `compute`, with the last axis moved to the front.

    Merged into the transposition, the computation would run one number at a time.
    """
    return tuple(
        result.reshape(-1, result.shape[-1]).T.reshape(-1, *result.shape[:-1])
        for result in apart(compute)
    )


def written(array: Array) -> Array:
    """The same array, written out once in the order of its axes, however many read it."""
    if is_sharded():
        return array
    # Flat, or XLA only relabels a transposition's axes and every reader strides through memory.
    flat = array.ravel()
    return apart(lambda: flat).reshape(array.shape)

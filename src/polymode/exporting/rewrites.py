"""JAX primitives that ONNX lacks, written in terms of those that have a rule.

A rewrite takes the operands and the primitive's parameters. It is traced like any other function.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import product
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from polymode.exporting.graph import Untranslatable


def _integer_power(x: Array, y: int) -> Array:
    power = reduce(lax.mul, [x] * abs(y)) if y else jnp.ones_like(x)
    return power if y >= 0 else 1 / power


def _log1p(x: Array, **_: Any) -> Array:
    # Near 0, the sum 1 + x has lost most of the digits of x.
    return jnp.where(abs(x) < 1e-2, x * (1 - x * (1 / 2 - x / 3)), jnp.log(1 + x))


def _expm1(x: Array, **_: Any) -> Array:
    return jnp.where(abs(x) < 1e-2, x * (1 + x * (1 / 2 + x / 6)), jnp.exp(x) - 1)


def _tile(x: Array, reps: Sequence[int]) -> Array:
    for axis, count in enumerate(reps):
        x = jnp.concatenate([x] * count, axis)
    return x


def _running(combine: Callable[..., Array], x: Array, axis: int, reverse: bool) -> Array:
    def step(so_far: Array, row: Array) -> tuple[Array, Array]:
        return (combine(so_far, row),) * 2

    rows = jnp.moveaxis(jnp.flip(x, axis) if reverse else x, axis, 0)
    rows = jnp.concatenate([rows[:1], lax.scan(step, rows[0], rows[1:])[1]])
    return jnp.moveaxis(rows[::-1] if reverse else rows, 0, axis)


def _pooled(combine: Callable[..., Array], neutral: float, x: Array, **window: Any) -> Array:
    if set(window["base_dilation"]) != {1} or x.dtype.kind != "f":
        raise Untranslatable("on integers or a dilated input")
    x = lax.pad(x, np.array(neutral, x.dtype), [(a, b, 0) for a, b in window["padding"]])
    gaps = np.array(window["window_dilation"])
    reach = (np.array(window["window_dimensions"]) - 1) * gaps
    starts = (np.array(at) * gaps for at in product(*map(range, window["window_dimensions"])))
    strides = window["window_strides"]
    return reduce(combine, (lax.slice(x, at, at + x.shape - reach, strides) for at in starts))


def _overwritten(x: Array, update: Array, write: Callable[[Array, Array], Array]) -> Array:
    """JAX says where each entry comes from, if the places written to are constants."""
    places = np.arange(x.size + update.size, dtype=np.int32)
    sources = write(*map(jnp.reshape, np.split(places, [x.size]), (x.shape, update.shape)))
    return jnp.concatenate([x.ravel(), update.ravel()])[sources]


def _scatter(
    x: Array, at: Any, update: Array, dimension_numbers: Any, mode: Any, **_: Any
) -> Array:
    if not isinstance(at, np.ndarray):
        raise Untranslatable("at places that depend on the input")
    return _overwritten(x, update, lambda a, b: lax.scatter(a, at, b, dimension_numbers, mode=mode))


def _update_slice(x: Array, update: Array, *starts: Any) -> Array:
    if not all(isinstance(start, np.ndarray) for start in starts):
        raise Untranslatable("at places that depend on the input")
    write = partial(lax.dynamic_update_slice, start_indices=starts, allow_negative_indices=False)
    return _overwritten(x, update, write)


REWRITES: dict[str, Callable[..., Array]] = {
    "add_any": lax.add,
    "clamp": lambda low, x, high: jnp.minimum(jnp.maximum(x, low), high),
    "cummax": partial(_running, lax.max),
    "cummin": partial(_running, lax.min),
    "cumprod": partial(_running, lax.mul),
    "dynamic_update_slice": _update_slice,
    "erfc": lambda x, **_: 1 - lax.erf(x),
    "exp2": lambda x, **_: jnp.exp(x * np.float32(np.log(2))),
    "expm1": _expm1,
    "integer_pow": _integer_power,
    "is_finite": lambda x: abs(x) < np.inf,
    "log1p": _log1p,
    "reduce_window_max": partial(_pooled, lax.max, -np.inf),
    "reduce_window_min": partial(_pooled, lax.min, np.inf),
    "reduce_window_sum": partial(_pooled, lax.add, 0),
    "scatter": _scatter,
    "tile": _tile,
}

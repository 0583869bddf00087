"""Layers that work on whole batches, with one set of weights or one set an agent."""

from itertools import pairwise

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from numpy.random import Generator

from polymode.fusion import apart
from polymode.nets.bfloat16 import NARROWEST, product
from polymode.sharding import is_sharded
from polymode.stored import stored_as

# Whose weights each row takes. None means that the seat axis lists every agent in order.
Agents = Int[Array, "*batch seat"] | None


def _as_rows(x: Array) -> Array:
    """XLA's fast CPU kernels take plain matrices, but merging games into time would gather them."""
    return x if is_sharded() and len(x) > 1 else x.reshape(-1, x.shape[-1])


def _normalise(rows: Array) -> tuple[Array, Array]:
    centred = rows - rows.mean(-1, keepdims=True)
    gain = jax.lax.rsqrt(jnp.square(centred).mean(-1, keepdims=True) + 1e-5)
    return centred * gain, gain


@jax.custom_vjp
def _activate_rows(rows: Array) -> Array:
    return jnp.maximum(_normalise(rows)[0], 0)


def _activate_forward(rows: Array) -> tuple[Array, tuple[Array, Array]]:
    normal, gain = _normalise(rows)
    return jnp.maximum(normal, 0), (normal, gain)


def _activate_backward(saved: tuple[Array, Array], upstream: Array) -> tuple[Array]:
    # The closed form makes fewer passes over memory than automatic differentiation does.
    normal, gain = saved
    passed = jnp.where(normal > 0, upstream, 0)
    along = (passed * normal).mean(-1, keepdims=True)
    return (gain * (passed - passed.mean(-1, keepdims=True) - normal * along),)


_activate_rows.defvjp(_activate_forward, _activate_backward)


def activate(x: Float[Array, "*batch size"]) -> Float[Array, "*batch size"]:
    """Layer normalisation without a gain or bias, then ReLU."""
    return _activate_rows(_as_rows(x)).reshape(x.shape)


@jax.custom_vjp
def _narrowing(rows: Array, weight: Array) -> Array:
    return rows @ weight


def _narrowing_backward(saved: tuple[Array, Array], upstream: Array) -> tuple[Array, Array]:
    # XLA's kernel takes about three times as long when the short side of its result comes last.
    rows, weight = saved
    return upstream @ weight.T, apart(lambda: upstream.T @ rows).T


_narrowing.defvjp(lambda *saved: (_narrowing(*saved), saved), _narrowing_backward)


def matmul(x: Array, weight: Array | np.ndarray) -> Array:
    rows, (inputs, outputs) = _as_rows(x), weight.shape
    narrows = isinstance(weight, jax.Array) and 1 < outputs < NARROWEST <= inputs
    multiply = _narrowing if narrows and not is_sharded() else product
    return multiply(rows, weight).reshape(*x.shape[:-1], outputs)


def uniform_weights(rng: Generator, shape: tuple[int, ...], limit: float) -> Array:
    # Drawn on the host: compiling a generator for each layer would take seconds.
    return jax.device_put(limit * (2 * rng.random(shape, np.float32) - 1))


@stored_as(weight="weight", bias="bias")
class Dense(eqx.Module):
    """An affine map. With several copies, the axis before the features is the seat."""

    weight: Float[Array, "copy inputs outputs"]
    bias: Float[Array, "copy outputs"]

    def __init__(
        self, inputs: int, outputs: int, rng: Generator, copies: int = 1, gain: float = 1.0
    ) -> None:
        limit = gain * (3 / inputs) ** 0.5
        self.weight = uniform_weights(rng, (copies, inputs, outputs), limit)
        self.bias = jax.device_put(np.zeros((copies, outputs), np.float32))

    def __call__(self, x: Array, agent: Agents = None) -> Array:
        copies = len(self.weight)
        if copies == 1:
            # On rows, or a reshape would split the normalisation after it into several passes.
            rows = matmul(_as_rows(x), self.weight[0]) + self.bias[0]
            return rows.reshape(*x.shape[:-1], rows.shape[-1])
        if agent is None or x.shape[-2] == copies:
            seats = [matmul(x[..., seat, :], self.weight[seat]) for seat in range(copies)]
            return jnp.stack(seats, -2) + self.bias
        return sum(
            jnp.where((agent == copy)[..., None], matmul(x, weight) + bias, 0)
            for copy, (weight, bias) in enumerate(zip(self.weight, self.bias, strict=True))
        )  # type: ignore[return-value]


def on_rows(layer: Dense, rows: Array, agent: Int[Array, "*batch seat"]) -> Array:
    """The layer on `[*batch, seat, ..., feature]`, with each seat's own copy if it has one."""
    if len(layer.weight) == 1:
        return layer(rows)
    seat = agent.ndim - 1
    agent = agent.reshape(*agent.shape[:-1], *[1] * (rows.ndim - seat - 2), -1)
    return jnp.moveaxis(layer(jnp.moveaxis(rows, seat, -2), agent), -2, seat)


@stored_as(layers="layers")
class Stack(eqx.Module):
    """Hidden layers of equal width, each followed by layer normalisation and ReLU."""

    layers: list[Dense]

    def __init__(
        self, inputs: int, width: int, depth: int, rng: Generator, copies: int = 1
    ) -> None:
        sizes = pairwise([inputs] + [width] * depth)
        self.layers = [Dense(*size, rng, copies) for size in sizes]

    def __call__(self, x: Array, agent: Agents = None) -> Array:
        for layer in self.layers:
            x = activate(layer(x, agent))
        return x


@stored_as(hidden="hidden", output="output")
class MLP(eqx.Module):
    """Hidden layers and a linear output."""

    hidden: Stack
    output: Dense

    def __init__(
        self,
        inputs: int,
        outputs: int,
        width: int,
        depth: int,
        rng: Generator,
        copies: int = 1,
        gain: float = 1.0,
    ) -> None:
        self.hidden = Stack(inputs, width, depth, rng, copies)
        self.output = Dense(width if depth else inputs, outputs, rng, copies, gain)

    def __call__(self, x: Array, agent: Agents = None) -> Array:
        return self.output(self.hidden(x, agent), agent)

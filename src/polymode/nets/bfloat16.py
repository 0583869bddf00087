"""Matrix products in bfloat16 on a CPU, where XLA's kernel takes only one arrangement of them."""

from math import gcd

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from polymode.fusion import apart
from polymode.sharding import is_sharded

PRECISION = "BF16_BF16_F32"
# Converting the operands of a narrower product costs more than it saves.
NARROWEST = 64
# Rows that are transposed at once, so that they stay in the processor's cache.
CHUNK = 512


def product(left: Float[Array, "row inner"], right: Array | np.ndarray) -> Array:
    """`left @ right`. Under `PRECISION`, XLA alone would round them and multiply in float32."""
    asked = jax.config.values["jax_default_matmul_precision"] == PRECISION
    wide = min(*left.shape, *right.shape) >= NARROWEST
    if asked and wide and jax.default_backend() == "cpu" and not is_sharded():
        return _product(left, jnp.asarray(right))
    return left @ right


def _halved(left: Array, right: Array) -> Array:
    left, right = left.astype(jnp.bfloat16), right.astype(jnp.bfloat16)
    # With a transposition merged into it, the product would find no kernel.
    return apart(
        lambda: jnp.dot(left, right, precision="default", preferred_element_type="float32")
    )


@jax.custom_vjp
def _product(left: Array, right: Array) -> Array:
    return _halved(left, right)


def _forward(left: Array, right: Array) -> tuple[Array, tuple[Array, Array]]:
    saved = left.astype(jnp.bfloat16), right.astype(jnp.bfloat16)
    # As bits: to stack a loop's bfloat16 rows, XLA converts the whole stack at every step.
    return _halved(*saved), (saved[0].view(jnp.uint16), saved[1])


def _backward(saved: tuple[Array, Array], upstream: Array) -> tuple[Array, Array]:
    left, right = saved[0].view(jnp.bfloat16), saved[1]
    upstream = upstream.astype(jnp.bfloat16)

    def add(total: Array, rows: tuple[Array, ...]) -> tuple[Array, None]:
        return total + _halved(rows[1].T, rows[0]), None

    size = even if (even := gcd(len(left), CHUNK)) >= 2 * NARROWEST else len(left)
    chunks = tuple(x.reshape(-1, size, x.shape[-1]) for x in (left, upstream))
    total, _ = jax.lax.scan(add, jnp.zeros(right.shape[::-1]), chunks)
    return _halved(upstream, right.T), total.T


_product.defvjp(_forward, _backward)

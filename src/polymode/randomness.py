"""Random keys from seeds."""

from functools import cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.interpreters import mlir
from jaxtyping import Array, ArrayLike, PRNGKeyArray

from polymode.errors import whole_number

MAX_SEED = 2**32 - 1
# On a CPU this compiles and runs about three times as fast as JAX's default generator.
GENERATOR = "philox4x32"


def new_key(seed: ArrayLike) -> PRNGKeyArray:
    return jax.random.key(np.uint32(seed) if isinstance(seed, int) else seed, impl=GENERATOR)


def entropy_of(key: PRNGKeyArray) -> list[int]:
    """A key as numbers that can seed NumPy."""
    return np.asarray(jax.random.key_data(key)).tolist()


@cache
def make_generator_shardable() -> None:
    """JAX 0.10's partitioner fails on the generator's `mulhi`. Spelled out, it gives equal bits."""
    rule = mlir.lower_fun(high_product, multiple_results=False)
    mlir.register_lowering(jax.lax.mulhi_p, rule)


def high_product(x: Array, y: Array) -> Array:
    """The upper half of the full product of two integers."""
    half, unsigned = 4 * x.dtype.itemsize, np.dtype(f"u{x.dtype.itemsize}")
    lower = unsigned.type(2**half - 1)
    (x1, x0), (y1, y0) = ((v.astype(unsigned) >> half, v.astype(unsigned) & lower) for v in (x, y))
    middle = x1 * y0 + (x0 * y0 >> half)
    high = x1 * y1 + (middle >> half) + ((middle & lower) + x0 * y1 >> half)
    return high.astype(x.dtype) - (x < 0) * y - (y < 0) * x


class ShapesOnly(np.random.Generator):
    """For `jax.eval_shape`: weights are drawn on the host, where they would take real memory."""

    def __init__(self) -> None:
        super().__init__(np.random.PCG64(0))

    def random(self, size: Any = None, dtype: Any = np.float64, out: Any = None) -> Any:
        # Our layers ask for float32. A user's own may go on to do NumPy's sums with other draws.
        return jnp.zeros(size) if dtype is np.float32 else super().random(size, dtype, out)


def as_key(seed: Any) -> PRNGKeyArray:
    """A JAX key as it is, or one from a whole number of any type."""
    if hasattr(seed, "dtype") and (
        np.ndim(seed) or jnp.issubdtype(seed.dtype, jax.dtypes.prng_key)
    ):
        return seed
    traced = isinstance(seed, jax.core.Tracer)
    return new_key(seed if traced else whole_number("seed", seed, 0, MAX_SEED))

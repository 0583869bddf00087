"""Random keys from seeds."""

import jax
import numpy as np
from jaxtyping import ArrayLike, PRNGKeyArray

MAX_SEED = 2**32 - 1
# On a CPU this compiles and runs about three times as fast as JAX's default generator.
GENERATOR = "philox4x32"


def new_key(seed: ArrayLike) -> PRNGKeyArray:
    return jax.random.key(np.uint32(seed) if isinstance(seed, int) else seed, impl=GENERATOR)


def entropy_of(key: PRNGKeyArray) -> list[int]:
    """A key as numbers that can seed NumPy."""
    return np.asarray(jax.random.key_data(key)).tolist()

"""Muon (Jordan et al., 2024): a hidden layer moves equally far along every direction of its
momentum, so that weak directions are learned as fast as strong ones."""

from collections import defaultdict
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from polymode.nets.bfloat16 import product
from polymode.nets.layers import Stack
from polymode.nets.memory.base import Memory

Model = TypeVar("Model")

# Each round sends a singular value s to a·s + b·s³ + c·s⁵. Five leave it between 0.7 and 1.2.
_FACTORS, _ROUNDS = (3.4445, -4.7750, 2.0315), 5
# The typical size of an entry in Adam's step, so that one learning rate serves both.
ENTRY_SIZE = 0.2


def with_muon(adam_step: Model, momentum: Model) -> Model:
    """Adam's step, with Muon's in its place for the hidden layers' matrices."""

    def is_hidden(node: Any) -> bool:
        return isinstance(node, Stack | Memory)

    def marked(part: Any) -> Any:
        return jax.tree.map(lambda x: is_hidden(part) and x.ndim == 3, part)

    steps, structure = jax.tree.flatten(adam_step)
    layers, alike = jax.tree.leaves(momentum), defaultdict(list)
    for place, hidden in enumerate(
        jax.tree.leaves(jax.tree.map(marked, momentum, is_leaf=is_hidden))
    ):
        if hidden:
            alike[layers[place].shape].append(place)
    # One loop serves the matrices of a shape, so that many networks compile as fast as one.
    for (_, *shape), places in alike.items():
        matrices = jax.lax.map(orthogonalised, jnp.concatenate([layers[x] for x in places]))
        scaled = ENTRY_SIZE * max(shape) ** 0.5 * matrices
        for place, step in zip(places, jnp.split(scaled, len(places)), strict=True):
            steps[place] = step
    return jax.tree.unflatten(structure, steps)


def orthogonalised(matrix: Float[Array, "row column"]) -> Float[Array, "row column"]:
    """The same singular vectors, with singular values near 1."""
    # optax offers this only inside `scale_by_muon`. With that, a default update on SMAX or Hanabi
    # compiles about 10% slower and runs up to 3% slower.
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    a, b, c = _FACTORS
    identity = np.eye(len(matrix), dtype=np.float32)

    def sharpen(_: int, x: Array) -> Array:
        gram = product(x, x.T)
        return product(a * identity + b * gram + c * product(gram, gram), x)

    return jax.lax.fori_loop(0, _ROUNDS, sharpen, matrix / (jnp.linalg.norm(matrix) + 1e-20))

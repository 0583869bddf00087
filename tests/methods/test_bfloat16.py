"""Products in bfloat16 on a CPU."""

import jax
import numpy as np
import pytest

from polymode.nets.bfloat16 import PRECISION, product


@pytest.mark.parametrize("rows", [70, 1024])
def test_a_product_and_its_gradients_are_those_of_the_rounded_operands(rows):
    rng = np.random.default_rng(rows)
    shapes = (2, rows, 80), (2, 80, 64), (2, rows, 64)
    operands = [rng.normal(size=shape).astype("f") for shape in shapes]

    def with_gradients(left, right, upstream):
        result, back = jax.vjp(product, left, right)
        return result, *back(upstream)

    with jax.default_matmul_precision(PRECISION):
        alone = jax.jit(with_gradients)(*(x[0] for x in operands))
        batched = jax.jit(jax.vmap(with_gradients))(*operands)
    left, right, upstream = (x[0].astype(jax.numpy.bfloat16).astype("d") for x in operands)
    expected = left @ right, upstream @ right.T, left.T @ upstream
    for one, several, exact in zip(alone, batched, expected, strict=True):
        np.testing.assert_allclose(one, exact, atol=1e-3)
        np.testing.assert_allclose(several[0], exact, atol=1e-3)

import jax
import numpy as np
import optax
import pytest

from polymode.methods.ops.muon import ENTRY_SIZE, orthogonalised, with_muon
from polymode.nets.layers import MLP


@pytest.mark.parametrize(("shape", "scale"), [((12, 30), 1e-6), ((30, 12), 1e3)])
def test_singular_values_go_to_about_one_and_their_vectors_stay(shape, scale):
    left, _, right = np.linalg.svd(np.random.default_rng(0).normal(size=shape), False)
    matrix = np.float32(left * np.geomspace(scale, scale / 100, 12) @ right)
    in_basis = left.T @ jax.jit(orthogonalised)(matrix) @ right.T
    assert 0.65 < in_basis.diagonal().min() <= in_basis.diagonal().max() < 1.25
    np.testing.assert_allclose(in_basis, np.diag(in_basis.diagonal()), atol=1e-3)
    assert not orthogonalised(np.zeros(shape, np.float32)).any()


@pytest.mark.parametrize(("shape", "scale"), [((12, 30), 1e-9), ((30, 12), 1e3), ((16, 16), 1)])
def test_it_agrees_with_the_muon_of_optax(shape, scale):
    matrix = np.float32(np.random.default_rng(0).normal(0, scale, shape))
    # Without a momentum of its own, optax's Muon only orthogonalises.
    theirs = optax.contrib.scale_by_muon(beta=0.0, eps=1e-20, nesterov=False)
    expected, _ = theirs.update(matrix, theirs.init(matrix))
    np.testing.assert_allclose(jax.jit(orthogonalised)(matrix), expected, atol=2e-5)


def test_only_hidden_matrices_leave_adam_and_each_agents_copy_stands_alone():
    adam, momentum = (MLP(20, 3, 16, 1, np.random.default_rng(seed), copies=2) for seed in (0, 1))
    step = jax.jit(with_muon)(adam, momentum)
    assert np.array_equal(step.output.weight, adam.output.weight)
    assert np.array_equal(step.hidden.layers[0].bias, adam.hidden.layers[0].bias)
    for own, source in zip(*(m.hidden.layers[0].weight for m in (step, momentum)), strict=True):
        assert np.sqrt(np.mean(own**2)) == pytest.approx(ENTRY_SIZE, rel=0.25)
        assert np.corrcoef(own.ravel(), source.ravel())[0, 1] > 0.75

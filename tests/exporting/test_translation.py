"""The translator against `jax.vmap`, on seeded random shapes."""

import jax
import jax.numpy as jnp
import numpy as np
import onnx
import onnxruntime
import pytest
from jax import lax

import polymode
from polymode.envs.adapters.football.features import FootballFeatures
from polymode.exporting.translation import translate


def assert_translated(function, *batches):
    inputs = {f"x{n}": jax.ShapeDtypeStruct(x.shape[1:], x.dtype) for n, x in enumerate(batches)}

    def named(**values):
        return {f"y{n:02}": y for n, y in enumerate(function(*values.values()))}

    model = translate(named, inputs)
    onnx.checker.check_model(model, full_check=True)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    answers = session.run(None, dict(zip(inputs, batches, strict=True)))
    for answer, wanted in zip(answers, jax.jit(jax.vmap(function))(*batches), strict=True):
        assert answer.shape == wanted.shape
        np.testing.assert_allclose(answer, wanted, atol=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_moving_and_combining_values_agrees_with_jax(seed):
    rng = np.random.default_rng(seed)
    shape, order, axis = rng.integers(2, 5, 3), rng.permutation(3), seed
    # Whole numbers, so that there are ties, and halves to round.
    table, *x = np.float32(rng.integers(-3, 4, (1 + shape[-1], *shape)))
    index = np.int32(rng.integers(0, 2, (len(x), 3)))

    def function(x, index):
        whole = x.astype(jnp.int32)
        return (
            x.transpose(order)[::2, 1:],
            x[-1] - x.sum(),
            x[index, :, 1 - index],
            jnp.asarray(table)[:, index],
            jnp.take_along_axis(x, (x > 0).astype(int), axis),
            x.argsort(axis),
            x.argmax(axis),
            jnp.where(x > 0, x > 2, x < -2).any(axis),
            jnp.pad(x > 0, ((1, 0), (0, 2), (1, 1))),
            jnp.concatenate([table, x[..., :0], x], -1),
            jnp.stack([x, table], axis).cumsum(axis).min(-1),
            jnp.einsum("abc,dbc->bda", x, x),
            jnp.einsum("abc,adc->adb", table, x),
            jnp.round(x / 2),
            (x * 100).astype(jnp.uint8),
            lax.rem(whole, 2) + 10 * lax.div(whole, 2),
            lax.scan(lambda total, row: (total / 2 + row, total), table[0], x)[1],
            *x,
            *jnp.unstack(x, axis=axis),
            jnp.ones(2),
        )

    assert_translated(function, np.array(x), index)


def test_footballs_features_need_no_engine_and_agree():
    features = FootballFeatures("academy_3_vs_1_with_keeper")
    obs = np.float32(np.random.default_rng(0).normal(0, 0.1, (64, 3, 115)))
    obs[..., 97:108] = np.eye(11)[1:4]
    assert_translated(lambda obs: [features(obs)], obs)


def test_a_primitive_without_a_rule_is_named():
    with pytest.raises(polymode.RunError, match="'sin'"):
        translate(lambda x: {"y": jnp.sin(x)}, {"x": jax.ShapeDtypeStruct((2,), np.float32)})

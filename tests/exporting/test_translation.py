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


def test_arithmetic_of_a_users_network_agrees():
    x = np.float32(np.random.default_rng(0).integers(-6, 7, (5, 3, 4))) / 4

    def function(x):
        whole = (4 * x).astype(jnp.int32)
        plain = lax.neg, lax.erf, lax.erfc, lax.sin, lax.cos, lax.atan, lax.sinh, lax.cosh, lax.sign
        plain += lax.floor, lax.ceil, lax.round, lax.expm1, lax.exp2, jnp.copy
        plain += jax.nn.softplus, jax.nn.elu, jax.nn.mish, jax.nn.gelu, jax.nn.log_softmax
        return (
            *(f(x) for f in plain),
            *(
                x**2,
                (x + 2) ** -3,
                x**0,
                whole**3,
                (x + 2) ** x,
                2**x,
                jnp.power(x + 2, whole // 3),
            ),
            *(1e6 * jnp.log1p(x / 1e6), 1e6 * jnp.expm1(x / 1e6), jnp.log1p(x + 2)),
            *(jnp.tan(x / 2), jnp.arctanh(x / 2), jnp.isfinite(1 / x), jax.nn.gelu(x, False)),
            *(lax.clamp(-1.0, x, x[0, 0]), jnp.minimum(x, 0), jnp.maximum(x > 0, x < -1)),
            *(~(x > 0), ~whole, whole & 3, whole | 1, whole ^ 5, (x > 0) ^ (x > 1)),
            *((x > -1).all(0), x.prod(1), whole.prod(0), x.argmin(1), (x > 0) < (x > -1)),
            *(lax.rem(whole, -4), lax.rem(7, 2 * whole + 1), whole % -4, lax.rem(x, -0.5)),
        )

    assert_translated(function, x)


def test_the_remainder_of_integers_is_an_integer_mod():
    model = translate(lambda x: {"y": x % 3}, {"x": jax.ShapeDtypeStruct((2,), np.int32)})
    assert [list(node.attribute) for node in model.graph.node if node.op_type == "Mod"] == [[]]


def test_indexing_and_control_flow_of_a_users_network_agree():
    rng = np.random.default_rng(0)
    x, index = np.float32(rng.normal(size=(6, 3, 4))), np.int32([0, 1, 2, 2, -1, 7])

    def function(x, index):
        return (
            *(x[::-1, ::-1], jnp.tile(x, (2, 3)), x + lax.iota(np.float32, 4), x.ravel("F")),
            *(x[index], jnp.arange(5)[index], lax.dynamic_slice(x, (1, index), (2, 2))),
            *(
                x.at[1].set(x[0]),
                x.at[:, ::2].set(0),
                lax.dynamic_update_slice(x, x[:1, :2], (1, 3)),
            ),
            *(lax.cumprod(x, 1), lax.cummax(x, 0, reverse=True), lax.cummin(x, 1)),
            *lax.top_k(x, 2),
            lax.switch(index, [jnp.sin, jnp.abs, jnp.ones_like], x),
            lax.scan(lambda total, row: (total / 2 + row, total), x[0], x, reverse=True)[1],
            jax.checkpoint(jnp.tanh)(x),
            jnp.einsum("hq,hk->hqk", x, x),
        )

    assert_translated(function, x, index)


def test_convolutions_and_pooling_agree():
    rng = np.random.default_rng(0)
    x, kernel = (np.float32(rng.normal(size=shape)) for shape in [(3, 2, 5, 6, 4), (3, 2, 4, 6)])
    convolve, last = lax.conv_general_dilated, ("NHWC", "HWIO", "NHWC")

    def function(x):
        return (
            convolve(x, kernel, (2, 1), "SAME", dimension_numbers=last),
            convolve(x, kernel[:, :, :2], (1, 1), "VALID", None, (1, 2), last, 2),
            convolve(x[0], kernel[0].transpose(1, 2, 0), (1,), [(2, 0)]),
            lax.reduce_window(x, -np.inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "SAME"),
            lax.reduce_window(x, np.inf, lax.min, (1, 2, 1, 1), (1, 1, 1, 1), "VALID"),
            lax.reduce_window(x, 0.0, lax.add, (1, 3, 2, 1), (1, 1, 2, 1), "VALID"),
        )

    assert_translated(function, x)


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lax.lgamma, "'lgamma', which"),
        (lambda x: jnp.convolve(x, x), "a kernel that depends on the input"),
        (lambda x: x.at[x.argmax()].set(0), "at places that depend on the input"),
        (lambda x: lax.pad(x, 0.0, [(0, 0, 1)]), "'pad' between entries"),
    ],
)
def test_a_primitive_without_a_rule_is_named(function, words):
    with pytest.raises(polymode.RunError, match=words):
        translate(lambda x: {"y": function(x)}, {"x": jax.ShapeDtypeStruct((2,), np.float32)})

"""The encoder for grids and entity sets, and policies that move between team sizes."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import polymode
from polymode.methods.registry import METHODS
from polymode.nets.encoders.convolution import neighbourhoods, patches
from polymode.play.policy import open_policy
from polymode.play.wrappers import unwrapped
from polymode.runs.config import RunConfig
from polymode.training.preparing import new_program, open_checked
from tests.structured import Brightest, Pointing
from tests.tiny import slowly
from tests.untrained import untrained_run

QUICK = {"evals": 1, "logs": 1, "quiet": True, "width": 16}


@pytest.mark.parametrize(("height", "width"), [(4, 5), (7, 6)])
def test_the_matrix_products_are_convolutions(height, width):
    rng = np.random.default_rng(0)
    cells, kernel = rng.normal(size=(2, height, width, 3)), rng.normal(size=(3, 3, 3, 4))

    def convolved(stride, padding):
        order = "NHWC", "HWIO", "NHWC"
        return jax.lax.conv_general_dilated(
            cells, kernel, (stride,) * 2, padding, None, None, order
        )

    ours = jax.jit(lambda x: (neighbourhoods(x), patches(x, 3)))(cells)
    theirs = convolved(2, [(1, 1)] * 2), convolved(3, [(0, -height % 3), (0, -width % 3)])
    for rows, expected in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(np.asarray(rows) @ kernel.reshape(-1, 4), expected, atol=1e-4)


def test_reordering_entities_reorders_the_actions_aimed_at_them_and_nothing_else():
    policy = open_policy(untrained_run("run", Brightest(lamps=4), "pg-ind"))
    obs = np.random.default_rng(0).normal(size=(5, 2, 10)).astype(np.float32)
    obs[:, :, 3:5] = 0
    order, shuffled = np.array([2, 0, 3, 1]), obs.copy()
    shuffled[..., 1:9] = obs[..., 1:9].reshape(5, 2, 4, 2)[:, :, order].reshape(5, 2, 8)

    @jax.jit
    def logits(obs):
        return policy._actor.encode(policy._view(obs, jnp.ones((5, 2, 5), bool)), None)[0]

    before = np.asarray(logits(obs))
    np.testing.assert_allclose(logits(shuffled), before[..., [0, *1 + order]], atol=1e-4)
    assert np.ptp(before[..., 1:], axis=-1).min() > 0.01


@pytest.mark.parametrize(
    "method", ["pg-id", *slowly("pg-ar", "happo", "ippo", "qmix", "pqn", "maddpg")]
)
def test_what_is_learned_among_three_lamps_serves_a_larger_team_among_six(method):
    run = polymode.train(Brightest(), method, steps=50_000, **QUICK)
    assert run.result["eval"]["return"] > 0.85
    assert polymode.evaluate(run, env=Brightest(agents=5, lamps=6))["return"] > 0.75


@pytest.mark.slow
@pytest.mark.parametrize("method", ["pg-id", "pg-ind", "vdn"])
def test_an_image_is_learned_with_the_defaults(method):
    run = polymode.train(Pointing(), method, steps=150_000, **QUICK)
    assert run.result["eval"]["return"] > 0.9
    policy = run.policy()
    assert policy._config.settings.encoder == "structured"
    sizes = np.asarray(unwrapped(policy._actor)[1].obs.units.size)
    assert sizes == pytest.approx(255)


@pytest.mark.parametrize("method", [name for name in METHODS if name not in ("sad", "discover")])
def test_every_method_fits_a_larger_team(method):
    policy = open_policy(untrained_run("run", Brightest(), method))
    larger = policy.on(Brightest(agents=5))
    inputs = (
        jnp.zeros((1, 5, larger.spec.obs_size)),
        jnp.ones((1, 5, 4), bool),
        jnp.zeros((1, larger._memory.rows, larger._memory.size)),
    )
    actions, _ = jax.eval_shape(lambda: larger._play(larger._actor, *inputs, 0, True))
    assert actions.shape == (1, 5)
    old, new = (jax.tree.leaves(own._actor)[0] for own in (policy, larger))
    assert np.array_equal(new[-1], old[0])


def test_an_image_of_bytes_is_stored_as_bytes_and_read_as_shares():
    definition, rules = open_checked(Pointing(as_bytes=True), {})
    program = new_program(rules, RunConfig.resolve(definition, rules, "vdn", {"width": 8}))
    assert program.shapes.learner.buffer.sequences.views.obs.dtype == np.uint8
    assert program.method.task.obs_scale == 1 / 255
    assert open_checked(rules, {"scale_inputs": False})[0].scales is None


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env", "method"), [(Pointing(), "pg-ind"), (Brightest(), "pg-ar"), (Brightest(), "mat")]
)
def test_an_exported_policy_plays_as_the_run_does(env, method):
    import onnxruntime

    run = untrained_run("run", env, method)
    session = onnxruntime.InferenceSession(polymode.export(run, "policy.onnx", greedy=True))
    seen = polymode.make(env, 32).reset(0)[1]
    obs, legal = np.asarray(seen.obs) / 255, np.asarray(seen.legal)
    expected = polymode.load(run).act(obs, legal, greedy=True)[0]
    assert np.array_equal(session.run(None, {"obs": obs, "legal": legal})[0], expected)


def test_cues_follow_their_enemies_to_another_map():
    run = untrained_run("run", "smax:3m", "pg-ar", encoder="structured")
    policy = polymode.load(run).on("smax:5m_vs_6m")
    assert (policy.spec.agents, policy._preprocessor.task.derived_size) == (5, 36)


@pytest.mark.parametrize(
    ("method", "settings", "other", "cause"),
    [
        ("pg-id", {"encoder": "flat"}, Brightest(lamps=4), "encoder=structured plays with any"),
        ("pg-id", {}, Pointing(), "Only the numbers of agents and entities may differ"),
        ("sad", {}, Brightest(agents=3), "depends on the team or its actions"),
    ],
)
def test_a_policy_that_cannot_move_says_why(method, settings, other, cause):
    run = untrained_run("run", Brightest(), method, **settings)
    with pytest.raises(polymode.UsageError, match=cause):
        polymode.evaluate(run, env=other)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["pg-id", "qmix"])
def test_a_larger_team_starts_from_a_smaller_ones_weights(method):
    small = polymode.train(Brightest(), method, steps=50_000, **QUICK)
    large = polymode.train(Brightest(4, 5), method, steps=1, init=small, lr=1e-9, **QUICK)
    assert large.result["eval"]["return"] > 0.75

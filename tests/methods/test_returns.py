import jax.numpy as jnp
import numpy as np
import pytest

from polymode.methods.ops.moments import ValueNormaliser, masked_mean, standardise
from polymode.methods.ops.returns import gae, lambda_returns, n_step_returns

NO = jnp.zeros(3, bool)


def test_a_cut_bootstraps_from_its_own_last_state():
    cut = jnp.array([True, False, False])
    targets = lambda_returns(jnp.zeros(3), jnp.array([5.0, 0, 0]), NO, cut, 0.9, 0.95)
    assert targets[0] == pytest.approx(4.5)


@pytest.mark.parametrize("ending", ["terminated", "truncated"])
def test_returns_do_not_cross_an_episode_boundary(ending):
    flags = {"terminated": NO, "truncated": NO} | {ending: jnp.array([False, True, False])}
    plain, raised = (
        lambda_returns(jnp.array([1.0, 2, last]), jnp.ones(3), **flags, gamma=0.9, trace=0.9)
        for last in (3, 1003)
    )
    assert (plain[:2] == raised[:2]).all()
    assert raised[2] - plain[2] == pytest.approx(1000)


def by_definition(rewards, values, terminated, truncated, gamma, n, trace, start):
    """The λ-weighted mixture of k-step returns."""
    earned, total, weight = 0.0, 0.0, 1.0
    for k, t in enumerate(range(start, len(rewards))):
        earned += gamma**k * rewards[t]
        k_step = earned + (not terminated[t]) * gamma ** (k + 1) * values[t]
        if terminated[t] or truncated[t] or k + 1 == n or t + 1 == len(rewards):
            return total + weight * k_step
        total, weight = total + weight * (1 - trace) * k_step, weight * trace


@pytest.mark.parametrize("n", [1, 2, 3, 99])
@pytest.mark.parametrize("trace", [0.0, 0.7, 1.0])
def test_targets_agree_with_their_definition(n, trace):
    rng = np.random.default_rng(n)
    rewards, values = rng.normal(size=(2, 9, 20)).astype(np.float32)
    kind = rng.integers(8, size=(9, 20))
    steps = rewards, values, kind == 0, kind == 1
    expected = [
        [by_definition(*(x[:, game] for x in steps), 0.9, n, trace, t) for game in range(20)]
        for t in range(9)
    ]
    np.testing.assert_allclose(n_step_returns(*steps, 0.9, n, trace), expected, atol=1e-5)


@pytest.mark.parametrize("scale", [1e-24, 1.0, 1e29])
def test_statistics_hold_at_any_scale(scale):
    values = np.random.default_rng(0).normal(3, 2, (4, 50))
    mask, running = jnp.ones(50, bool), ValueNormaliser.unknown()
    for batch in values:
        running = running.updated(jnp.float32(batch * scale), mask, decay=1.0)
    assert running.mean / scale == pytest.approx(values.mean(), rel=1e-4)
    assert running.spread / scale == pytest.approx(values.std(), rel=1e-4)
    assert standardise(jnp.float32(values[0] * scale), mask)[0].std() == pytest.approx(1, rel=1e-4)


def test_equal_values_and_empty_masks_give_zeros():
    assert not standardise(jnp.full(1000, 0.1), jnp.ones(1000, bool))[0].any()
    assert masked_mean(jnp.array([jnp.nan, 1, 2]), NO) == 0
    assert ValueNormaliser.unknown().updated(jnp.ones(3), NO) == (0, 0, 0)


def test_gae_on_worked_numbers():
    rewards, values = jnp.array([1.0, 2, 3]), jnp.array([1.0, 2, 4, 8])
    # The one-step errors are 1, 2 and 3.
    advantages, returns = gae(rewards, values, NO, NO, 0.5, 0.5)
    assert advantages.tolist() == [1 + 2 / 4 + 3 / 16, 2 + 3 / 4, 3]
    assert (returns == advantages + values[:-1]).all()

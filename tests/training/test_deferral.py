"""Rewards that move to the end of their episode as a run goes on."""

import jax
import numpy as np
import pytest

from polymode.randomness import new_key
from tests.tiny import Forever, Rig, Script


def collector(env, deferral):
    rig = Rig(env, "pg-id", num_envs=4, rollout=6, width=8, deferral=deferral)
    collect, numbers = jax.jit(rig.program.collect), rig.program.numbers
    return lambda progress: collect(rig.state, new_key(0), np.float32(progress), numbers)[1:]


def test_rewards_move_to_the_end_and_keep_their_sum():
    collect = collector(Script([2, -4, 8]), 0.5)
    for progress, rewards in (0, [2, -4, 8]), (0.25, [1, -2, 7]), (0.9, [0, 0, 6]):
        steps, tally = collect(progress)
        np.testing.assert_allclose(steps.rewards[:, 0], rewards * 2)
        assert tally.returns / tally.episodes == pytest.approx(6)


def test_a_truncated_episode_is_left_to_the_value_of_its_last_state():
    steps, tally = collector(Forever(), 0.5)(1)
    assert steps.truncated.any()
    assert not steps.rewards.any()
    assert tally.returns / tally.episodes == pytest.approx(5)

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import polymode
from polymode.analysis.cross_play import Scores, judge
from polymode.play.mixing import MixedActor, draw_splits
from polymode.play.preprocessing import Preprocessor
from polymode.randomness import new_key
from polymode.spec import Scales
from polymode.types import Observation
from tests.tiny import Indexed, Script
from tests.untrained import untrained_run


def verdict(means, error=0.0, floor=0.0, one_step=False):
    means = np.array(means, float)
    scores = Scores(means, np.full_like(means, error), 64 if error else None, floor, 0, one_step)
    return judge(scores, list("abcdefgh"))[0]


@pytest.mark.parametrize(
    ("means", "options", "expected"),
    [
        ([[1, 0], [0, 1]], {}, "incompatible"),
        ([[1, 1], [0, 1]], {}, "incompatible"),
        ([[-5, -9], [-9, -5]], {"floor": -20}, "incompatible"),
        ([[1, 1], [1, 1]], {}, "compatible"),
        ([[1, 0.98], [0.98, 1]], {}, "compatible"),
        # Each run has one weak agent: the two together do badly, and the other two do well.
        ([[0.8, 0.6], [1, 0.8]], {}, "compatible"),
        ([[1, 0.3], [0.3, 0.3]], {}, "unequal"),
        # The climbing game's optimum beside its local one.
        ([[11, -30], [-30, 7]], {"floor": -3.4}, "unequal"),
        ([[1, 0.8], [0.8, 1]], {"error": 0.1}, "unclear"),
        ([[0, -1], [-1, 0]], {}, "unclear"),
        ([[0.2, 0], [0, 0.2]], {"floor": 0.1, "one_step": True}, "unclear"),
    ],
)
def test_verdicts_on_worked_matrices(means, options, expected):
    assert verdict(means, **options) == expected


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.floats(0, 1), st.floats(0, 1)), min_size=2, max_size=8))
def test_agents_that_differ_only_in_skill_never_show_modes(skills):
    first, second = np.array(skills).T
    for combine in np.add, np.multiply:
        assert verdict(combine.outer(first, second)) != "incompatible"


def test_noise_raises_few_false_alarms_and_hides_no_large_fall():
    rng, flat, split = (
        np.random.default_rng(0),
        np.ones((8, 8)),
        np.kron(np.eye(2), np.ones((4, 4))),
    )

    def alarms(means):
        noisy = rng.normal(means, 0.1, (400, 8, 8))
        return np.mean([verdict(matrix, 0.1) == "incompatible" for matrix in noisy])

    assert alarms(flat) <= 0.01
    assert alarms(split) >= 0.99


def test_splits_are_uniform_and_always_mix():
    draw = jax.jit(draw_splits, static_argnums=(1, 2))
    codes = np.asarray(draw(new_key(0), 7000, 4)) @ [8, 4, 2, 1]
    np.testing.assert_allclose(np.bincount(codes), [0] + [1000] * 7, rtol=0.12)
    crowd = np.asarray(draw(new_key(0), 500, 40))
    np.testing.assert_allclose(crowd.mean(0), [0] + [0.5] * 39, atol=0.1)


class Pair:
    """Two runs and their mixed team, on random observations."""

    def __init__(self, *paths):
        self.policies = one, other = [polymode.load(path) for path in paths]
        self.team = MixedActor(
            (one._actor, other._actor), (one._preprocessor, other._preprocessor), False
        )
        self.plain = Preprocessor(
            one.spec, None, None, one._preprocessor.mover_only & other._preprocessor.mover_only
        )
        self.memory = self.team.blank_memory(64)
        self.rng, self.steps, self._play = np.random.default_rng(0), 0, jax.jit(self._step)

    def step(self, legal=None):
        spec = self.plain.spec
        obs = self.rng.normal(0, 2, (64, spec.agents, spec.obs_size)).astype(np.float32)
        legal = np.broadcast_to(
            spec.all_legal() if legal is None else legal, (64, spec.agents, spec.actions)
        )
        actions, self.memory = self._play(self.team, obs, legal, self.memory, self.steps)
        self.steps += 1
        return obs, legal, np.asarray(actions), np.asarray(self.memory[-1])

    def _step(self, team, obs, legal, memory, step):
        view = self.plain.read(Observation(obs, legal, obs[:, 0, :0]), jnp.full(64, step == 0))
        actions, memory = team.play(view, memory, jax.random.fold_in(new_key(0), step), True)
        return self.plain.team_actions(view, actions), memory


@pytest.mark.parametrize("turn_based", [False, True])
def test_each_agent_plays_as_in_its_own_run_with_its_own_memory_and_scales(turn_based):
    env = Script([1] * 3, turn_based=turn_based)
    scales = Scales((1, -1, 2, 0), (0.5, 2, 1, 3), (0,) * 4, (1,) * 4)
    pair = Pair(
        untrained_run("a", env, "pg-ind", 0, network="gru"),
        untrained_run("b", env, "pg-ar" if turn_based else "vdn", 1, scales=scales),
    )
    memories, differed = [None, None], False
    for step in range(4):
        obs, legal, actions, split = pair.step(
            (np.arange(2) == step % 2)[:, None] if turn_based else None
        )
        (first, memories[0]), (second, memories[1]) = (
            policy.act(obs, legal, memory, greedy=True)
            for policy, memory in zip(pair.policies, memories, strict=True)
        )
        assert (split == [False, True]).all()
        np.testing.assert_array_equal(actions, np.where(split, second, first))
        differed |= (first != second).any()
    assert differed


def test_sad_hears_what_its_mixed_teammates_chose_and_a_split_lasts_the_episode():
    pair = Pair(*(untrained_run(f"{n}", Indexed(), "sad", n, network="gru") for n in range(2)))
    splits = []
    for _ in range(2):
        *_, actions, split = pair.step()
        splits.append(split)
        for own in pair.memory[:2]:
            heard = np.asarray(own.heard)[:, 0].reshape(64, 2, 3)
            np.testing.assert_array_equal(heard.argmax(-1), actions[:, 1:])
    np.testing.assert_array_equal(*splits)
    assert len(np.unique(split, axis=0)) == 3

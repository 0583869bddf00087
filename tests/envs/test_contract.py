"""What every environment must do."""

import json
from dataclasses import asdict
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import polymode
from polymode.envs.base import select_mover
from polymode.envs.family import Definition
from polymode.envs.registry import FAMILIES, build, define
from polymode.randomness import new_key
from tests.tiny import same, slowly

NAMES = [
    "xor",
    "permutation:5",
    "matrix:game.csv",
    "two-step",
    "bridge",
    "hanabi:2",
    "hanabi:5",
    "smax:3m",
    "smax:smacv2_5_units",
    "smax:2m_vs_1z",
    "pitch:3_vs_1_with_keeper",
]
GAMES = 8


def play(env, seed, idle_action):
    rng = np.random.default_rng(seed)
    state, seen = env.reset(new_key(seed))
    for _ in range(env.spec.max_steps + 2):
        legal = np.asarray(seen.legal)
        actions = np.where(legal.any(-1), (rng.random(legal.shape) + legal).argmax(-1), idle_action)
        before = seen
        state, seen, outcome = env.step(state, actions)
        yield jax.device_get((before, outcome, state.clock))


def test_every_own_family_is_under_contract():
    outside = {"smac", "football", "pettingzoo", "gym", "jaxmarl", "code"}
    assert {name.partition(":")[0] for name in NAMES} == set(FAMILIES) - outside


@pytest.mark.parametrize("name", [*NAMES, *slowly("hanabi:3", "hanabi:4")])
def test_contract(name):
    Path("game.csv").write_text("5,-1,2\n3,4,7\n")
    env = polymode.make(name, num_envs=GAMES)
    spec, lengths, episodes = env.spec, np.zeros(GAMES, int), np.zeros(GAMES, int)
    exists = np.arange(spec.actions) < np.array(spec.action_counts)[:, None]
    history = list(play(env, 1, idle_action=0))
    for seen, outcome, clock in history:
        assert seen.obs.shape == (GAMES, spec.agents, spec.obs_size)
        assert seen.state.shape == (GAMES, spec.state_size)
        assert seen.legal.shape == (GAMES, spec.agents, spec.actions)
        assert seen.obs.dtype == seen.state.dtype == outcome.reward.dtype == np.float32
        assert all(np.isfinite(x).all() for x in (seen.obs, seen.state, outcome.reward))
        assert all(field.shape == (GAMES,) for field in outcome)
        assert not (seen.legal & ~exists).any()
        acting = seen.legal.any(-1).sum(-1)
        assert (acting == 1).all() if spec.turn_based else (acting >= 1).all()
        assert spec.hidden_size == (0 if seen.hidden is None else seen.hidden.shape[-1])
        ended = outcome.terminated | outcome.truncated
        assert not (outcome.terminated & outcome.truncated).any()
        assert not (outcome.won & ~(ended & spec.has_wins)).any()
        lengths, episodes = np.where(ended, 0, lengths + 1), episodes + ended
        assert (clock == lengths).all()
    assert (episodes >= 1).all()
    # A seed repeats, whatever those who sit out are said to do.
    assert same(history, list(play(env, 1, idle_action=-1)))
    assert same(history, list(play(env, 1, idle_action=spec.actions - 1)))

    saved = json.loads(json.dumps(asdict(define(name))))
    Path("game.csv").unlink()
    assert build(Definition(**saved))[0].spec == spec
    if spec.turn_based:
        games = env.reset(0)[0].games
        both = jax.jit(lambda: (env.rules.observe_mover(games), env.rules.observe(games)))()
        assert same(both[0], select_mover(both[1]))


def test_reset_and_step_work_inside_jit_with_any_kind_of_key():
    env = polymode.make("bridge", num_envs=3)

    @jax.jit
    def first_reward(key):
        return env.step(env.reset(key)[0], jnp.zeros((3, 2), int))[2].reward

    for key in jax.random.key(0), jax.random.PRNGKey(0):
        np.testing.assert_allclose(first_reward(key), -0.02 * 29**0.5, rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("hanabl:2", "Did you mean 'hanabi'"),
        ("hanabi", "hanabi:N"),
        ("hanabi:6", "2 to 5"),
        ("permutation:four", "whole number"),
        ("permutation:1", "2 to 16"),
        ("bridge:2", "as bridge"),
        ("game.csv", "matrix:game.csv"),
    ],
)
def test_a_wrong_name_is_explained(name, cause):
    with pytest.raises(polymode.UsageError, match=cause):
        polymode.make(name)


def test_actions_of_the_wrong_shape_are_refused():
    env = polymode.make("xor", num_envs=3)
    with pytest.raises(polymode.UsageError, match=r"\(3, 2\)"):
        env.step(env.reset(0)[0], np.zeros(2, int))

"""Google Research Football, on the real engine. `make football` installs it."""

import os
from importlib.util import find_spec

import jax
import numpy as np
import pytest

import polymode
from polymode.envs.adapters.football import simulator as football
from polymode.envs.adapters.football.features import FootballFeatures
from polymode.envs.adapters.football.simulator import SCENARIOS, Football, Passes
from polymode.training import loop
from polymode.training.signals import Interrupted

THREE = "academy_3_vs_1_with_keeper"
IDLE, LEFT, TOP, RIGHT, BOTTOM, SHORT_PASS, SHOT = 0, 1, 3, 5, 7, 11, 12
needs_engine = pytest.mark.skipif(
    not find_spec("gfootball") and not os.environ.get("CI"), reason="run `make football`"
)


def play(game, seed, choose):
    game.reset(seed)
    steps = []
    while not steps or not (steps[-1][1].terminated or steps[-1][1].truncated):
        obs = game.observe().obs
        steps.append((obs, game.step(np.broadcast_to(choose(len(steps)), game.spec.agents))))
    return np.array([obs for obs, _ in steps]), [result for _, result in steps]


def at_random(game, seed=0):
    rng = np.random.default_rng(seed)
    return lambda step: rng.integers(football.ACTIONS, size=game.spec.agents)


def test_a_chain_of_passes_ends_when_the_other_side_holds_the_ball():
    passes = Passes()
    loose, theirs = (-1, -1), (1, 2)
    for owner in (0, 1), loose, (0, 1), loose, (0, 2), (0, 3), theirs, (0, 1), loose, (0, 2):
        passes.watch(*owner)
    assert (passes.completed, passes.longest) == (3, 2)


@pytest.mark.slow
@needs_engine
@pytest.mark.parametrize("scenario", SCENARIOS)
def test_observations_are_simple115v2_and_each_agent_keeps_its_player(scenario):
    game = Football(scenario)
    from gfootball.env.wrappers import Simple115StateWrapper

    game.reset(0)
    ours, choose = SCENARIOS[scenario][0], at_random(game)
    assert (len(game.raw["left_team"]), len(game.raw["right_team"])) == SCENARIOS[scenario]
    controlled = game.raw["left_agent_controlled_player"]
    assert sorted(controlled) == list(range(ours))
    for step in range(40):
        raw = [game.raw | {"active": player} for player in range(1, ours)]
        expected = Simple115StateWrapper.convert_observation(raw, fixed_positions=True)
        assert np.array_equal(game.observe().obs, expected)
        assert game.raw["left_agent_controlled_player"] == controlled
        if game.step(choose(step)).terminated:
            game.reset(step)
    features = FootballFeatures(scenario)
    derived = jax.jit(features)(expected)
    assert derived.shape == (ours - 1, features.size)
    assert 0 <= derived.min() < derived.max() <= 1


@pytest.mark.slow
@needs_engine
def test_an_agents_action_moves_its_own_player():
    game = Football(THREE)
    game.reset(0)
    for _ in range(8):
        game.step(np.array([LEFT, BOTTOM, TOP]))
    motion = game.raw["left_team_direction"]
    assert (motion[1, 0] < -0.003, motion[2, 1] > 0.002, motion[3, 1] < -0.002) == (True,) * 3

    derived = np.array(FootballFeatures(THREE)(game.observe().obs))
    places = game.raw["left_team"]
    # Agent 1 is player 2, and its second teammate is player 3.
    offset = derived[1, football.OTHER_FEATURES :][:2]
    np.testing.assert_allclose(offset, 0.5 + np.tanh((places[3] - places[2]) / 0.25) / 2, atol=1e-5)


@pytest.mark.slow
@needs_engine
def test_seeds_repeat_whatever_was_played_before():
    game = Football(THREE)
    first, other, again = (play(game, seed, at_random(game))[0] for seed in (1, 2, 1))
    assert np.array_equal(first, again)
    assert not np.array_equal(first[:10], other[:10])


@pytest.mark.slow
@needs_engine
def test_a_goal_is_a_win_and_the_clock_is_a_truncation():
    game = Football(THREE)
    tries = (play(game, seed, lambda step: RIGHT if step < 8 else SHOT)[1] for seed in range(200))
    scored = next(results for results in tries if results[-1].won)
    assert scored[-1].terminated
    assert sum(result.reward for result in scored) == pytest.approx(2)
    assert game.raw["score"] == [1, 0]

    game.reset(0)
    game.engine._env.config.game_duration = 3
    results = [game.step(np.zeros(3, int)) for _ in range(4)]
    assert [result[1:3] for result in results] == [(False, False)] * 3 + [(False, True)]


@pytest.mark.slow
@needs_engine
@pytest.mark.parametrize(
    ("scenario", "method", "options"),
    [(THREE, "pg-ar", {"encoder": "attention"}), ("corner", "cds", {"updates": 1})],
)
def test_a_run_trains_resumes_and_counts_passes(scenario, method, options, monkeypatch):
    options |= {"num_envs": 2, "rollout": 16, "width": 16, "evals": 1, "eval_episodes": 2}
    chunk = loop.Trainer._run_chunk

    def stop_midway(self):
        if self.updates == 2:
            raise Interrupted("Stopped.", 2)
        chunk(self)

    with monkeypatch.context() as patch, pytest.raises(Interrupted):
        patch.setattr(loop.Trainer, "_run_chunk", stop_midway)
        polymode.train(
            f"football:{scenario}",
            method,
            steps=120,
            out="run",
            checkpoint_seconds=0,
            time_limit=30,
            **options,
        )
    assert polymode.load("run").steps >= 62
    score = polymode.resume("run").result["eval"]
    assert 0 <= score["longest_passing_chain"] <= score["passes"]
    assert score.items() <= polymode.evaluate("run", episodes=2).items()

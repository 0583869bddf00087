"""A task's own state gives way to the joined observations when it is a large picture."""

from pathlib import Path

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

import polymode
from polymode.envs.adapters.spaces import Team

TASKS = Path(__file__).with_name("tasks.py")
SCREEN = f"""
import numpy as np, runpy
from polymode.envs.adapters import spaces
from pathlib import Path

if Path("earlier release").exists():
    spaces.LARGE_STATE = np.inf

class Screen(runpy.run_path({str(TASKS)!r})["Echo"]):
    def state(self):
        return np.ones((60, 60, 3), np.uint8)
"""


@pytest.mark.parametrize(
    ("observed", "own", "used"), [(3, 10_000, 10_000), (3, 10_001, 6), (6000, 11_000, 11_000)]
)
def test_a_large_state_is_used_only_if_the_observations_are_larger(observed, own, used):
    team = Team(
        dict.fromkeys("ab", Box(0, 1, (observed,))), dict.fromkeys("ab", Discrete(2)), "mean", own
    )
    assert (team.spec.state_size, len(team.sight([], lambda: np.ones(own)).state)) == (used, used)
    team.use_state_of(own)
    assert team.sight([], lambda: np.ones(own)).state.sum() == own


@pytest.mark.slow
def test_a_run_that_recorded_a_large_state_resumes_and_evaluates():
    Path("screen.py").write_text(SCREEN)
    Path("earlier release").touch()
    options = {"num_envs": 2, "rollout": 4, "width": 8, "evals": 1, "eval_episodes": 2}
    with pytest.MonkeyPatch.context() as patch:
        # The task's file changes it in this process too.
        patch.setattr("polymode.envs.adapters.spaces.LARGE_STATE", np.inf)
        run = polymode.train("screen.py:Screen", "pg-id", steps=16, workers=1, **options)
    assert '"state_size": 10800' in (run.path / "config.json").read_text()
    Path("earlier release").unlink()
    for file in run.path.iterdir():
        if file.name != "config.json":
            file.unlink()
    with polymode.make("screen.py:Screen") as env:
        assert env.spec.state_size == 4
    assert polymode.resume(run).result["steps"] == 16
    assert polymode.evaluate(run, episodes=2)["length"] == 1

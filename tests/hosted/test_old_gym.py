"""Tasks written for Gym before 0.26."""

import sys

import numpy as np
import pytest
from gymnasium import spaces

from polymode import UsageError
from polymode.envs.adapters.gymnasium import find_gym
from polymode.envs.adapters.hosting import build_simulator
from polymode.envs.options import EnvOptions

ROW = spaces.Box(0, 99, (2,))
REGISTERED = """
import gym, numpy as np

class Walk(gym.Env):
    metadata = {"render.modes": ["rgb_array"]}
    observation_space = [gym.spaces.MultiDiscrete([9, 9])] * 2
    action_space = [gym.spaces.Discrete(2)] * 2

    def __init__(self, length):
        self.length = length

    def seed(self, seed):
        self.start = seed

    def reset(self):
        self.clock = 0
        return [[self.start, 0]] * 2

    def step(self, actions):
        self.clock += 1
        return [[self.start, self.clock]] * 2, actions, [True, self.clock == self.length], {}

    def render(self, mode="human"):
        return np.ones((2, 2, 3), np.uint8) if mode == "rgb_array" else None

gym.register("Walk-v0", entry_point=Walk, max_episode_steps=3)
"""


class Old:
    """Shows its seed and the step, pays the actions, and ends after two steps with `info`."""

    def __init__(self, agents=2, space=ROW, show=np.array, info=None, pack=list):
        self.observation_space, self.action_space = [space] * agents, [spaces.Discrete(3)] * agents
        self.agents, self.show, self.info, self.pack = agents, show, info, pack

    def seed(self, seed):
        self.start = seed

    def seen(self):
        return self.pack([self.show([self.start, self.clock])] * self.agents)

    def reset(self):
        self.clock = 0
        return self.seen()

    def step(self, actions):
        self.clock += 1
        over = self.clock == 2
        return self.seen(), actions, [over] * self.agents, self.info if over else {}


def hosted(factory, drawing=False, **arguments):
    return build_simulator(lambda: factory, EnvOptions(env_args=arguments), drawing)


@pytest.mark.parametrize("agents", [1, 2, 3])
@pytest.mark.parametrize("pack", [list, tuple])
@pytest.mark.parametrize(
    "seen", [{}, {"space": spaces.Dict(x=ROW), "show": lambda row: {"x": row}}, {"show": list}]
)
def test_a_reset_is_seeded_and_its_observations_are_not_taken_for_an_info(agents, pack, seen):
    game = hosted(Old, agents=agents, pack=pack, **seen)
    game.reset(7)
    assert game.observe().obs.tolist() == [[7, 0]] * agents


@pytest.mark.parametrize(
    ("info", "cut"),
    [
        (None, False),
        ({"TimeLimit.truncated": False}, False),
        ({"TimeLimit.truncated": True}, True),
        ([{"TimeLimit.truncated": True}] * 2, True),
    ],
)
def test_four_values_tell_an_ending_from_a_time_limit(info, cut):
    game = hosted(Old, info=info)
    game.reset(0)
    results = [game.step(np.array([1, 2]))[:3] for _ in range(2)]
    assert results == [(1.5, False, False), (1.5, not cut, cut)]


def test_masks_come_from_a_list_of_infos_and_the_last_observations_may_be_missing():
    infos = [{"action_mask": mask, "TimeLimit.truncated": True} for mask in ([1, 0, 0], [0, 1, 1])]
    game = hosted(Old, info=infos, pack=lambda seen: None if seen[0][1] == 2 else seen)
    game.reset(7)
    for _ in range(2):
        game.step(np.array([0, 0]))
        obs, legal, _ = game.observe()
    assert (obs.tolist(), legal.tolist()) == ([[7, 1]] * 2, [[1, 0, 0], [0, 1, 1]])


def test_dictionaries_of_agents_are_named():
    game = hosted(Old, pack=lambda seen: dict(enumerate(seen)))
    game.reset(0)
    with pytest.raises(UsageError, match="dictionary where the spaces call for a list"):
        game.observe()


@pytest.mark.parametrize(("length", "steps", "cut"), [(2, 2, False), (3, 3, False), (9, 3, True)])
def test_an_id_registered_with_gym_plays_whole_episodes(length, steps, cut, tmp_path):
    gym = pytest.importorskip("gym")
    (tmp_path / "walk.py").write_text(REGISTERED)
    try:
        game = hosted(find_gym("walk.py:Walk-v0"), drawing=True, length=length)
    finally:
        sys.modules["gym.envs.registration"].registry.pop("Walk-v0", None)
    assert isinstance(game.env, gym.Env)
    game.reset(4)
    assert np.flatnonzero(game.observe().obs[0]).tolist() == [4, 9]
    results = [game.step(np.array([1, 1]))[:3] for _ in range(steps)]
    assert results == [(1, False, False)] * (steps - 1) + [(1, not cut, cut)]
    assert game.draw().shape == (2, 2, 3)

"""PettingZoo tasks as people write them, and its registry."""

import sys

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete
from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils import parallel_to_aec

from polymode import UsageError
from polymode.envs.adapters.pettingzoo import Parallel, TurnBased, find_pettingzoo
from polymode.envs.registry import define

ROW = Box(0, 99, (1,))
ZEROS = np.zeros(2, int)


class Pair:
    possible_agents = ("a", "b")
    space, render_mode = ROW, None

    def observation_space(self, agent):
        return self.space

    def action_space(self, agent):
        return Discrete(2)

    def each(self, value):
        return dict.fromkeys(self.possible_agents, value)


class Clock(Pair, ParallelEnv):
    """Shows and pays the step's number, and is cut after two. `last` spoils the final step."""

    metadata = {}  # noqa: RUF012

    def __init__(self, space=ROW, show=lambda row: row, last=lambda *values: values):
        self.space, self.show, self.last = space, show, last

    def reset(self, seed=None, options=None):
        self.agents, self.clock = list(self.possible_agents), 0
        return self.each(self.show([0])), self.each({})

    def step(self, actions):
        self.clock += 1
        over = self.clock == 2
        values = tuple(map(self.each, (self.show([self.clock]), self.clock, False, over, {})))
        self.agents = [] if over else self.agents
        return self.last(*values) if over else values

    def state(self):
        return {"a": [self.clock + 10]}[self.agents[0]]


class Relay(Pair, AECEnv):
    """Four moves that pay a and b these amounts. `style` is how they reach `last()`."""

    PAY = (1, 2), (1, 0), (0, 0), (4, 8)

    def __init__(self, style="by the book"):
        self.style = style

    def reset(self, seed=None, options=None):
        self.agents, self.agent_selection, self.clock = list(self.possible_agents), "a", 0
        self.rewards, self._cumulative_rewards = self.each(0), self.each(0)
        self.terminations, self.truncations = self.each(False), self.each(False)
        self.infos = self.each({})

    def observe(self, agent):
        return [self.clock]

    def step(self, action):
        self.rewards = dict(zip("ab", self.PAY[self.clock], strict=True))
        if self.style != "never cleared":
            self._cumulative_rewards[self.agent_selection] = 0
        if self.style != "never accumulated":
            self._accumulate_rewards()
        self.clock += 1
        if self.style == "only accumulated" or (self.style == "last bonus" and self.clock == 4):
            self._clear_rewards()
        self.agent_selection = "ab"[self.clock % 2]
        self.terminations = self.each(self.clock == 4)


class Refilled(Relay):
    """One array, one mask and one dictionary serve every agent and the state."""

    def __init__(self, in_info):
        self.in_info, self.row, self.mask = in_info, np.zeros(1), np.zeros(2)
        self.seen = {"observation": self.row} | ({} if in_info else {"action_mask": self.mask})

    def observe(self, agent):
        self.row[0], self.mask[:] = (3, (1, 0)) if agent == "a" else (5, (0, 1))
        self.infos = self.each({"action_mask": self.mask} if self.in_info else {})
        return self.seen

    def state(self):
        self.row[0] = 7
        return self.row


@pytest.mark.parametrize("in_info", [False, True])
def test_what_a_turn_based_game_refills_is_copied_first(in_info):
    game = TurnBased(Refilled(in_info), "mean")
    game.reset(0)
    sight = game.observe()
    game.env.observe("b")
    assert [part.tolist() for part in sight] == [[[3], [5]], [[1, 0], [0, 0]], [7]]


def test_a_state_that_refills_the_observation_does_not_change_it():
    row = np.zeros(1)
    env = Clock(show=lambda clock: row.fill(clock[0]) or row)
    env.state = lambda: row.fill(9) or row
    game = Parallel(env, "mean")
    game.reset(0)
    sight = game.observe()
    assert (sight.obs.tolist(), sight.state.tolist()) == ([[0], [0]], [9])


@pytest.mark.parametrize(
    "style", ["by the book", "only accumulated", "never cleared", "never accumulated", "last bonus"]
)
def test_each_move_is_paid_once_however_its_rewards_are_kept(style):
    game = TurnBased(Relay(style), "sum")
    for _ in range(2):
        game.reset(0)
        assert [game.step(ZEROS).reward for _ in range(4)] == [3, 1, 0, 12]


def test_rewards_that_belong_to_no_move_are_refused():
    class OwnLast(Relay):
        PAY = ((0, 0),) * 4

        def last(self, observe=True):
            return [0], 1.0, False, False, {}

    game = TurnBased(OwnLast(), "sum")
    game.reset(0)
    with pytest.raises(UsageError, match="Set `rewards` in step"):
        game.step(ZEROS)


@pytest.mark.parametrize(
    ("seen", "infos", "shown"),
    [({}, {}, [1, 1]), (None, None, [1, 1]), ({"a": None, "b": [2]}, {"b": None}, [1, 2])],
)
def test_what_the_last_step_leaves_out_stays_as_last_seen(seen, infos, shown):
    game = Parallel(Clock(last=lambda _, *values: (seen, *values[:3], infos)), "mean")
    game.reset(0)
    game.step(ZEROS)
    game.observe()
    assert game.step(ZEROS)[:3] == (2, False, True)
    obs, legal, state = game.observe()
    assert (obs.ravel().tolist(), legal.all(), state.tolist()) == (shown, True, [11])


def test_a_turn_based_game_may_leave_out_its_last_observations_and_agents():
    game = TurnBased(parallel_to_aec(Clock(last=lambda _, *values: ({}, *values))), "mean")
    game.reset(0)
    results = [(game.observe(), game.step(ZEROS))[1][:3] for _ in range(4)]
    assert results == [(0, False, False), (1, False, False), (0, False, False), (2, False, True)]
    obs, legal, _ = game.observe()
    assert (obs.tolist(), legal.any(-1).sum()) == ([[1], [1]], 1)


def test_an_observation_that_is_missing_in_mid_episode_is_named():
    game = Parallel(Clock(show=lambda row: None), "mean")
    game.reset(0)
    with pytest.raises(UsageError, match="'a' is in the game but has no observation"):
        game.observe()


MASK = {"action_mask": [0, 1]}


@pytest.mark.parametrize(
    ("space", "show", "legal"),
    [
        (ROW, lambda row: {"observation": row} | MASK, [0, 1]),
        (ROW, lambda row: {"obs": row, "state": [7, 7]} | MASK, [0, 1]),
        (ROW, lambda row: {"board": row} | MASK, [0, 1]),
        (Dict(x=ROW), lambda row: {"x": row, "y": 7} | MASK, [0, 1]),
        (Dict(x=ROW), lambda row: {"observation": {"x": row}} | MASK, [0, 1]),
        (Dict(observation=ROW, action_mask=Box(0, 1, (2,))), lambda row: row, [1, 1]),
    ],
)
def test_a_space_may_describe_part_of_the_observation(space, show, legal):
    game = Parallel(Clock(space, show), "mean")
    game.reset(0)
    game.step(ZEROS)
    sight = game.observe()
    assert (sight.obs.tolist(), sight.legal.tolist()) == ([[1], [1]], [legal] * 2)


def test_a_dictionary_with_no_evident_observation_is_named():
    game = Parallel(Clock(show=lambda row: {"x": row, "y": row}), "mean")
    game.reset(0)
    with pytest.raises(UsageError, match="observation of a is a dict, and its space says Box"):
        game.observe()


@pytest.mark.parametrize("name", ["mpe/simple_spread-v4", "mpe/simple_spread_v4"])
def test_a_registry_id_opens_with_its_arguments(name):
    assert Parallel(find_pettingzoo(name)(N=4), "mean").spec.agents == 4


def test_a_module_may_register_an_id_of_its_own(tmp_path, monkeypatch):
    source = "import pettingzoo\npettingzoo.register('aec', 'mine/relay-v0', lambda: 'made')"
    (tmp_path / "mine.py").write_text(source)
    with pytest.warns(UserWarning, match="expected to be an instance of AECEnv"):
        assert find_pettingzoo("mine.py:mine/relay-v0")() == "made"
    del sys.modules["pettingzoo"].aec_registry["mine/relay-v0"]


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        ("sisl/multiwalker-v10", r"Box2D.*pip install 'pettingzoo\[sisl\]'"),
        ("pettingzoo.sisl.multiwalker_v10", r"Box2D.*pip install 'pettingzoo\[sisl\]'"),
        ("pettingzoo.sisl.multiwalker_v10:env", r"Box2D.*pip install 'pettingzoo\[sisl\]'"),
        ("pettingzoo.sisl.multiwalker_v1", "The installed pettingzoo has no such module"),
        ("sisl/persuit-v6", "Did you mean 'sisl/pursuit-v6'"),
        ("not_ours", r"Is it installed\?$"),
    ],
)
def test_the_advice_fits_what_is_missing(target, cause, monkeypatch):
    monkeypatch.setitem(sys.modules, "Box2D", None)
    with pytest.raises(UsageError, match=cause):
        find_pettingzoo(target)


@pytest.mark.parametrize(
    ("target", "is_code"),
    [
        ("sisl/pursuit-v6", False),
        ("mpe/simple_spread_v4", False),
        ("pettingzoo.sisl.pursuit_v6", False),
        ("mine:mine/relay-v0", True),
        ("tasks/relay.py", True),
        ("pettingzoo.py", True),
        ("relay-v0", True),
    ],
)
def test_only_a_name_that_chooses_a_module_or_file_names_code(target, is_code):
    assert define(f"pettingzoo:{target}").names_code == is_code

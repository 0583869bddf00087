"""Gymnasium environments with a tuple of spaces, one an agent, such as LBF and RWARE."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polymode.envs.adapters.spaces import MASK, Team
from polymode.envs.simulator import Result, Sight, Simulator
from polymode.errors import UsageError
from polymode.user_code import import_package, import_user_module, install_advice


class Tupled(Simulator):
    def __init__(self, env: Any, team_reward: str) -> None:
        spaces = env.observation_space, env.action_space
        if any(type(space).__name__ != "Tuple" for space in spaces):
            raise UsageError(
                "A Gymnasium environment needs Tuple spaces with one entry an agent, "
                f"and this one has {spaces[0]} and {spaces[1]}."
            )
        self.env = env
        self.agents = [f"agent {index}" for index in range(len(env.action_space))]
        observation_spaces, action_spaces = map(self._by_agent, spaces)
        self.team = Team(observation_spaces, action_spaces, team_reward)
        self.spec = self.team.spec

    def reset(self, seed: int) -> None:
        self.observations, self.info = self.env.reset(seed=seed)

    def step(self, actions: NDArray) -> Result:
        chosen = tuple(self.team.action(agent, actions) for agent in self.agents)
        self.observations, rewards, done, cut, self.info = self.env.step(chosen)
        ended = bool(np.all(done)) and not self.out_of_time()
        over = bool(np.all(np.logical_or(done, cut)))
        return Result(self.team.reward(np.ravel(rewards).tolist()), ended, over and not ended)

    def out_of_time(self) -> bool:
        """Whether what the simulator calls a termination is really its time limit."""
        return False

    def observe(self) -> Sight:
        masks = self._by_agent(self.info.get(MASK, [None] * len(self.agents)))
        infos = {agent: {MASK: mask} for agent, mask in masks.items()}
        return self.team.sight(self._by_agent(self.observations), infos)

    def draw(self) -> NDArray[np.uint8] | None:
        return self.env.render() if self.env.render_mode == "rgb_array" else None

    def close(self) -> None:
        self.env.close()

    def _by_agent(self, values: Any) -> dict[str, Any]:
        if len(values) != len(self.agents):
            raise UsageError(f"Got {len(values)} entries for {len(self.agents)} agents.")
        return dict(zip(self.agents, values, strict=True))


class Foraging(Tupled):
    def reset(self, seed: int) -> None:
        # Players avoid where they last stood, so a seed alone would not repeat an episode.
        for player in self.env.unwrapped.players:
            player.position = None
        super().reset(seed)

    def out_of_time(self) -> bool:
        return bool(self.env.unwrapped.field.any())


class Warehouse(Tupled):
    def out_of_time(self) -> bool:
        game = self.env.unwrapped
        return bool(game.max_steps) and game._cur_steps >= game.max_steps


# By the package that holds the simulator. Both share one team reward out among their agents.
KNOWN: dict[str, type[Tupled]] = {"lbforaging": Foraging, "rware": Warehouse}


def adapt_gymnasium(env: Any, team_reward: str) -> Tupled:
    package = type(env.unwrapped).__module__.partition(".")[0]
    return KNOWN.get(package, Tupled)(env, team_reward)


def find_gym(target: str) -> Callable[..., Any]:
    gymnasium = import_package("gymnasium", install_advice("gym"))
    module, _, name = target.rpartition(":")
    if module:
        import_user_module(module, install_advice("gym"))
    # Gymnasium's checker is for one agent, and complains of a list of rewards.
    return partial(gymnasium.make, name, disable_env_checker=True)

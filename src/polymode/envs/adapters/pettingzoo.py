"""PettingZoo environments, parallel and turn-based."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polymode.envs.adapters.spaces import Team
from polymode.envs.simulator import Result, Sight, Simulator
from polymode.errors import UsageError
from polymode.user_code import find_factory, import_user_module, install_advice


class _PettingZoo(Simulator):
    turn_based = False

    def __init__(self, env: Any, team_reward: str) -> None:
        if not hasattr(env, "possible_agents"):
            raise UsageError("The environment must list every agent in possible_agents.")
        self.env = env
        state_size = self._state_size()
        self.has_state = state_size is not None
        self.team = Team(
            {agent: env.observation_space(agent) for agent in env.possible_agents},
            {agent: env.action_space(agent) for agent in env.possible_agents},
            team_reward,
            state_size,
            self.turn_based,
        )
        self.spec = self.team.spec

    def _state_size(self) -> int | None:
        self.env.reset(seed=0)
        try:
            with warnings.catch_warnings(action="ignore"):
                return np.asarray(self.env.state(), np.float32).size or None
        except (NotImplementedError, AttributeError, TypeError, ValueError):
            return None

    def _state(self) -> Any:
        return self.env.state() if self.has_state else None

    def draw(self) -> NDArray[np.uint8] | None:
        drawable = getattr(self.env.unwrapped, "render_mode", None) == "rgb_array"
        return self.env.render() if drawable else None

    def close(self) -> None:
        self.env.close()


class Parallel(_PettingZoo):
    def reset(self, seed: int) -> None:
        started = self.env.reset(seed=seed)
        if not isinstance(started, tuple) or len(started) != 2:
            raise UsageError("reset() must return (observations, infos).")
        self.observations, self.infos = started
        self.present = list(self.env.agents)

    def step(self, actions: NDArray) -> Result:
        acting = self.present
        stepped = self.env.step({agent: self.team.action(agent, actions) for agent in acting})
        if len(stepped) != 5:
            raise UsageError(
                "step() must return (observations, rewards, terminations, truncations, infos)."
            )
        self.observations, rewards, ended, cut, self.infos = stepped
        reward = self.team.reward([rewards.get(agent, 0) for agent in acting])
        self.present = [a for a in self.env.agents if not (ended.get(a) or cut.get(a))]
        if self.present:
            return Result(reward)
        # Those that the clock stopped are shown once more, to bootstrap from.
        self.present = [agent for agent in acting if cut.get(agent) and not ended.get(agent)]
        return Result(reward, not self.present, bool(self.present))

    def observe(self) -> Sight:
        if missing := [agent for agent in self.present if agent not in self.observations]:
            raise UsageError(f"The agent {missing[0]!r} is in the game but has no observation.")
        observations = {agent: self.observations[agent] for agent in self.present}
        infos = {agent: self.infos.get(agent) for agent in self.present}
        return self.team.sight(observations, infos, self._state())


class TurnBased(_PettingZoo):
    """A step is one agent's move. Any agent may be paid for it, so all in the game count."""

    turn_based = True

    def reset(self, seed: int) -> None:
        self.env.reset(seed=seed)

    def step(self, actions: NDArray) -> Result:
        env, present = self.env, self._present()
        env.step(self.team.action(env.agent_selection, actions))
        reward = self.team.reward([env.rewards.get(agent, 0) for agent in present])
        if not self._present():
            cut = any(env.truncations[a] and not env.terminations[a] for a in env.agents)
            return Result(reward, not cut, cut)
        for _ in env.possible_agents:
            if env.agent_selection not in self._present():
                env.step(None)
        return Result(reward)

    def observe(self) -> Sight:
        env, mover = self.env, self.env.agent_selection
        observations = {agent: env.observe(agent) for agent in self._present() or env.agents}
        return self.team.sight(observations, {mover: env.infos.get(mover)}, self._state())

    def _present(self) -> list[Any]:
        env = self.env
        return [a for a in env.agents if not (env.terminations[a] or env.truncations[a])]


def find_pettingzoo(target: str) -> Callable[..., Any]:
    if ":" in target:
        return find_factory(target)
    module = import_user_module(target, install_advice("pettingzoo"))
    for name in "parallel_env", "env":
        if callable(getattr(module, name, None)):
            return getattr(module, name)
    raise UsageError(f"The module {target} has neither parallel_env() nor env().")

"""Games in the engine, kept step by step."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

import polymode
from polymode.envs.adapters.football.simulator import ACTIONS, BALL, BALL_MOTION, MODE, Football
from polymode.envs.pitch import controls
from polymode.envs.pitch.geometry import LENGTH, UNITS

# From an episode's seed, a function from the agents' observations to their actions.
Team = Callable[[int], Callable[[np.ndarray], np.ndarray]]


class Games(NamedTuple):
    """A row for each step, and one more for each episode's end, whose actions are -1."""

    state: np.ndarray
    # Counted through our team and then theirs, with -1 for a loose ball.
    owner: np.ndarray
    action: np.ndarray
    clock: np.ndarray
    won: np.ndarray

    @property
    def last(self) -> np.ndarray:
        return self.action[:, 0] < 0

    @property
    def ends(self) -> np.ndarray:
        """For each row, the last of its episode."""
        ends = np.flatnonzero(self.last)
        return ends[np.searchsorted(ends, np.arange(len(self.clock)))]

    @property
    def restarted(self) -> np.ndarray:
        """After a goal or a whistle, the engine shows everybody at a new place."""
        return self.last & ((self.state[:, MODE] == 0) | ~self.state[:, BALL : BALL + 2].any(1))

    def mirrored(self) -> "Games":
        """The same games with the wings swapped."""
        state, turned = self.state.copy(), np.r_[0, 1, 8:1:-1, 9:ACTIONS, -1]
        state[:, np.r_[1:BALL:2, BALL + 1, BALL_MOTION + 1]] *= -1
        return self._replace(state=state, action=turned[self.action])

    @classmethod
    def read(cls, paths: Iterable[Path]) -> "Games":
        files = [np.load(path) for path in paths]
        return cls(*(np.concatenate([own[name] for own in files]) for name in cls._fields))


def record(scenario: str, team: Team, seeds: Iterable[int], longest: int = 401) -> Games:
    game, rows = Football(scenario), []
    for seed in seeds:
        game.reset(seed)
        act, over, won = team(seed), False, False
        for clock in range(longest + 1):
            seen, side = game.observe(), game.raw["ball_owned_team"]
            owner = -1 if side < 0 else game.raw["ball_owned_player"] + side * (len(seen.obs) + 1)
            over |= clock == longest
            actions = np.full(len(seen.obs), -1) if over else act(seen.obs)
            rows.append((seen.state, owner, actions, clock, won))
            if over:
                break
            result = game.step(actions)
            over, won = result.terminated or result.truncated, result.won
    game.close()
    return Games(*map(np.array, zip(*rows, strict=True)))


def trained(run: Path) -> Team:
    policy = polymode.load(run)

    def team(seed: int) -> Callable[[np.ndarray], np.ndarray]:
        rng = np.random.default_rng(seed)
        return lambda obs: policy.act(obs[None], seed=int(rng.integers(2**31)))[0][0]

    return team


def scripted(seed: int) -> Callable[[np.ndarray], np.ndarray]:
    """A team that tries everything on its way to the goal, with habits of its own each episode."""
    rng = np.random.default_rng(seed)
    busy, passing, wild = map(rng.choice, ([0.15, 0.35, 0.8], [0.01, 0.04, 0.12], [0, 0.05, 0.3]))
    shooting_range, last = rng.uniform(6, 28), {}
    switches = controls.SPRINT, *range(controls.RELEASE_DIRECTION, ACTIONS)

    def choose(agent: int, place: np.ndarray, on_ball: bool) -> int:
        way = np.array([LENGTH - (2 if on_ball else 7), 0]) - place
        if rng.random() < wild * (0.3 if on_ball else 1):
            return rng.integers(ACTIONS)
        if on_ball and last.get(agent) in controls.KICKS and rng.random() < 0.3:
            return last[agent]
        if on_ball and np.hypot(*way) < shooting_range and rng.random() < 0.3:
            return controls.SHOT
        if on_ball and rng.random() < passing:
            return rng.choice(controls.KICKS[:3], p=[0.25, 0.25, 0.5])
        if rng.random() > busy:
            return 0
        if rng.random() < 0.25:
            return rng.choice(switches, p=[0.45, 0.1, 0.2, 0.02, 0.05, 0.18])
        angle = np.arctan2(way[1], way[0]) + rng.normal(0, 0.9)
        return (np.array([np.cos(angle), np.sin(angle)]) @ controls.HEADINGS).argmax()

    def act(obs: np.ndarray) -> np.ndarray:
        places = obs[0, 2 : 2 + 2 * len(obs)].reshape(-1, 2) * UNITS[:2]
        nearest = np.hypot(*(places - obs[0, BALL : BALL + 2] * UNITS[:2]).T).argmin()
        last.update({i: choose(i, place, i == nearest) for i, place in enumerate(places)})
        return np.array(list(last.values()))

    return act

"""The model beside the engine, from recorded moments and with the recorded actions."""

from collections.abc import Iterator
from itertools import pairwise

import jax
import numpy as np

from benchmarks.pitch.recording import Games
from benchmarks.pitch.replaying import replayed
from polymode.envs.pitch.environment import Pitch
from polymode.envs.pitch.geometry import LENGTH, POST
from polymode.envs.pitch.situation import KICK
from polymode.envs.pitch.state import NOBODY
from polymode.randomness import new_key

AHEAD, MOMENTS = 10, 4000
# The steps for which a kick is followed, and how often the model plays each.
FOLLOWED, REPEATS = 30, 8
# A shot is at least this fast, and would cross the goal line this near the middle.
SHOT_SPEED, SHOT_WIDTH = 22.0, 2.5 * POST
DISTANCES = 0, 10, 15, 20, 100


class Comparison:
    def __init__(self, scenario: str, games: Games) -> None:
        self.pitch, self.games = Pitch(scenario, uncertainty=0), games
        self.steps, self._step = replayed(self.pitch.scenario, games), jax.jit(self.pitch.step)
        self.ends = games.ends

    def _played(self, rows: np.ndarray, steps: int) -> Iterator[tuple]:
        state = self.steps.take(rows).state
        for step in range(steps):
            actions = self.games.action[np.minimum(rows + step, self.ends[rows])].clip(0)
            state, outcome = self._step(state, actions, new_key(step))
            yield jax.device_get((state, outcome))

    def movement(self) -> Iterator[tuple]:
        """Mean metres from the engine's place: the model's, and if nothing changed course."""
        rows = np.flatnonzero(self.ends - np.arange(len(self.ends)) > AHEAD)
        rows = np.random.default_rng(0).choice(rows, MOMENTS)
        *_, (state, _) = self._played(rows, AHEAD)
        now, then = (self.steps.take(x).state.bodies for x in (rows, rows + AHEAD))
        parts = dict(
            zip(("Agents", "Defenders", "Keepers"), self.pitch.scenario.roles, strict=True)
        )
        for name, who in parts.items():
            guesses = state.bodies.place, now.place + now.motion
            yield name, *(np.hypot(*(x - then.place)[:, who]).mean() for x in guesses)
        guesses = state.bodies.ball, now.ball + now.flight
        yield "Ball", *(np.hypot(*(x - then.ball)[:2]).mean() for x in guesses)

    def kicks(self) -> Iterator[tuple]:
        """By distance: the count, and the share that succeeded in the engine and in the model."""
        steps, scenario = self.steps, self.pitch.scenario
        rows = np.flatnonzero((steps.kind == KICK) & ~np.roll(self.games.last, -1))
        kicked, kicker = steps.take(rows), steps.player[rows]
        (x, y, _), (along, across, _) = kicked.then.ball, kicked.then.flight
        wide = np.abs(y + across / along.clip(1e-3) * (LENGTH - x))
        shots = (np.hypot(along, across) > SHOT_SPEED) & (wide < SHOT_WIDTH)
        # A pass is as long as the way to the teammate who stands most in its direction.
        ways = kicked.then.place[:, : scenario.agents] - kicked.then.ball[:2, None]
        lengths = np.hypot(*ways)
        aligned = (ways[0] * along + ways[1] * across) / lengths
        aligned[kicker, np.arange(len(rows))] = -np.inf
        distance = np.where(shots, np.hypot(LENGTH - x, y), np.choose(aligned.argmax(0), lengths))

        later = np.minimum(rows + 1 + np.arange(FOLLOWED)[:, None], self.ends[rows])
        engine = (
            np.where(self.games.last[later], NOBODY, steps.player[later]),
            self.games.won[later],
        )
        played = list(self._played(np.tile(rows + 1, REPEATS), FOLLOWED))
        over = (
            np.cumsum([[0] * len(rows) * REPEATS] + [x.terminated for _, x in played], 0)[:-1] > 0
        )
        players = np.array([np.where(x.touch.age == 0, x.touch.player, NOBODY) for x, _ in played])
        model = np.where(over, NOBODY, players), ~over & [x.won for _, x in played]

        def succeeded(players: np.ndarray, won: np.ndarray) -> np.ndarray:
            first = np.take_along_axis(players, (players != NOBODY).argmax(0)[None], 0)
            first, goal = first.reshape(-1, len(rows)), won.any(0).reshape(-1, len(rows))
            taken = (first != NOBODY) & (first < scenario.agents) & (first != kicker)
            return np.where(shots, goal, taken).mean(0)

        shares = succeeded(*engine), succeeded(*model)
        for name, kind in ("Passes", ~shots), ("Shots", shots):
            for low, high in pairwise(DISTANCES):
                if (chosen := kind & (distance >= low) & (distance < high)).any():
                    yield name, low, high, int(chosen.sum()), *(x[chosen].mean() for x in shares)

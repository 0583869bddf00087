"""Playing whole episodes with a trained actor."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from math import prod
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from polymode.envs.family import Rules
from polymode.envs.pool.hosted import Hosted
from polymode.envs.pool.pool import Pool, Script
from polymode.errors import RunError
from polymode.limits import check_memory
from polymode.nets.actors.base import JointPolicy
from polymode.play.games import (
    CompiledGames,
    CompiledKernels,
    Figures,
    Games,
    HostedGames,
    Step,
    Team,
    hosted_kernel,
)
from polymode.play.preprocessing import Preprocessor
from polymode.play.staging import Staging
from polymode.shelf import NO_SHELF, Shelf
from polymode.spec import Spec

GAMES_AT_ONCE = 1024
# An episode's return, length and behaviour figures, and the copies that summing them up takes.
EPISODE_BYTES = 256
# Takes a frame of one game: given the games, its place among them and the steps played so far.
Camera = Callable[[Any, int, int], Any]


@dataclass(frozen=True)
class Episodes:
    returns: NDArray[np.float64]
    lengths: NDArray[np.int32]
    wins: NDArray[np.bool_] | None
    behaviour: dict[str, tuple[NDArray, NDArray]]
    # [episode, step, agent], and a last axis for an action's parts. It is `Preprocessor.absent`
    # where an agent did not act. Both are kept only on request.
    actions: NDArray | None
    # [episode, step], 0 after the end.
    rewards: NDArray[np.float32] | None
    # Which episodes belong to each mode that the environment can name.
    labels: dict[str, NDArray[np.bool_]] = field(default_factory=dict)
    # With a camera: each episode's frames, from its start to its end.
    films: list[list[Any]] = field(default_factory=list)


class PlayInterruptedError(Exception):
    """The check that `Player.play` was given said to stop."""


class Player:
    """Plays every episode that it begins to its end, so that short ones count no more often.

    `hosted_games` is how many games a simulator's workers hold.
    """

    def __init__(
        self,
        rules: Rules,
        preprocessor: Preprocessor,
        hosted_games: int = 1,
        shelf: Shelf = NO_SHELF,
    ) -> None:
        self.rules, self.preprocessor, self.hosted_games = rules, preprocessor, hosted_games
        self.pool: Pool | None = None
        self._kernels = (
            hosted_kernel(preprocessor)
            if isinstance(rules, Hosted)
            else CompiledKernels(rules, preprocessor, shelf)
        )

    @contextmanager
    def running(self, drawing: bool = False) -> Iterator[Self]:
        """Keeps a simulator's workers for several calls of `play`."""
        if self.pool is not None or not isinstance(self.rules, Hosted):
            yield self
            return
        try:
            with self.rules.pool(self.hosted_games, drawing) as self.pool:
                yield self
        finally:
            self.pool = None

    def play(
        self,
        actor: JointPolicy,
        episodes: int,
        seed: int,
        greedy: bool,
        record: bool = False,
        camera: Camera | None = None,
        interrupted: Callable[[], bool] = bool,
        staging: Staging | None = None,
    ) -> Episodes:
        """`interrupted` is asked before every step."""
        self._check_fits(episodes, record)
        team, log = Team(actor, seed, greedy), _Log(episodes, record, camera)
        play = partial(self._play, log=log, interrupted=interrupted, staging=staging)
        with self.running():
            if pool := self.pool:
                # Shared out beforehand, so that no result depends on which worker is faster.
                count = len(pool.boards)
                hosted = [HostedGames(self._kernels, team, pool, index) for index in range(count)]
                pool.drive([play(hosted[n], range(n, episodes, count)) for n in range(count)])
            else:
                size = -(-episodes // -(-episodes // GAMES_AT_ONCE))
                for index, start in enumerate(range(0, episodes, size)):
                    games = CompiledGames(self._kernels, team, size, index)
                    next(play(games, range(start, min(start + size, episodes))), None)
        return log.episodes(self.rules.spec, self.preprocessor.absent)

    def _play(
        self,
        games: Games,
        waiting: range,
        log: "_Log",
        interrupted: Callable[[], bool],
        staging: Staging | None,
    ) -> Script[None]:
        """Each free game takes the next episode."""
        playing = np.full(games.size, -1)
        while (stepping := playing >= 0).any() or waiting:
            if interrupted():
                raise PlayInterruptedError
            beginning = dict(zip(np.flatnonzero(~stepping).tolist(), waiting, strict=False))
            playing[list(beginning)], waiting = list(beginning.values()), waiting[len(beginning) :]
            prompt = None if staging is None else staging.prompt(playing, log.lengths[playing])
            step = yield from games.advance(stepping, beginning, prompt)
            if step is not None:
                log.add(playing[stepping], Step._make(column[stepping] for column in step))
            log.film(games, playing)
            if step is not None:
                playing[stepping & step.ended] = -1
        for figures in games.figures():
            log.describe(figures)

    def _check_fits(self, episodes: int, record: bool) -> None:
        spec = self.rules.spec
        # A simulator may state no limit, so only one of its steps is counted.
        steps = record * (1 if isinstance(self.rules, Hosted) else spec.max_steps)
        each = EPISODE_BYTES + steps * 12 * (2 + spec.agents * prod(spec.action_shape))
        check_memory(episodes * each, f"{episodes:,} episodes", "episodes")


class _Log:
    def __init__(self, count: int, record: bool, camera: Camera | None) -> None:
        self._returns, self.lengths = np.zeros(count), np.zeros(count, np.int32)
        self._wins = np.zeros(count, bool)
        self._behaviour: dict[str, NDArray] = {}
        self._labels: dict[str, NDArray] = {}
        self._steps: list[tuple[NDArray, NDArray, Step]] | None = [] if record else None
        self._camera = camera
        self._films: list[list[Any]] = [[] for _ in range(count if camera else 0)]

    def add(self, episodes: NDArray, step: Step) -> None:
        if self._steps is not None:
            self._steps.append((episodes, self.lengths[episodes], step))
        self._returns[episodes] = np.where(step.lost, 0, self._returns[episodes] + step.reward)
        self.lengths[episodes] = np.where(step.lost, 0, self.lengths[episodes] + 1)
        self._wins[episodes] = (self._wins[episodes] | step.won) & ~step.lost

    def film(self, games: Games, playing: NDArray) -> None:
        if self._camera is not None:
            for game in np.flatnonzero(playing >= 0).tolist():
                steps = int(self.lengths[playing[game]])
                self._films[playing[game]][steps:] = [self._camera(games, game, steps)]

    def describe(self, figures: Figures) -> None:
        count = len(self._returns)
        for name, parts in figures.behaviour.items():
            if name not in self._behaviour:
                self._behaviour[name] = np.zeros((2, count))
            self._behaviour[name][:, figures.episodes] = parts
        for name, flags in figures.labels.items():
            if name not in self._labels:
                self._labels[name] = np.zeros(count, bool)
            self._labels[name][figures.episodes] = flags

    def episodes(self, spec: Spec, absent: float) -> Episodes:
        if not np.isfinite(self._returns).all():
            raise RunError("A reward in evaluation is not finite (NaN or infinity).")
        lengths, actions, rewards = self.lengths, None, None
        if self._steps is not None:
            rewards = np.zeros((len(lengths), lengths.max()), np.float32)
            shape = *rewards.shape, spec.agents, *spec.action_shape
            actions = np.full(shape, absent, spec.action_dtype)
            for episodes, clocks, step in self._steps:
                # The rows of a lost episode are overwritten, or lie past the end.
                kept = clocks < lengths[episodes]
                at = episodes[kept], clocks[kept]
                actions[at], rewards[at] = step.actions[kept], step.reward[kept]
        behaviour = {name: (parts[0], parts[1]) for name, parts in self._behaviour.items()}
        wins, rest = self._wins if spec.has_wins else None, (self._labels, self._films)
        return Episodes(self._returns, lengths, wins, behaviour, actions, rewards, *rest)

"""Training on hosted simulators: compiled acting and learning, with the rollout run from Python."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from polymode.envs.pool.batch import outcome_on, seen_on
from polymode.envs.pool.board import Order
from polymode.envs.pool.hosted import Hosted
from polymode.envs.pool.pool import Script, SeedStreams
from polymode.nets.inputs import blank_view
from polymode.nets.scaling import InputStatistics
from polymode.play.episodes import Episodes, Player
from polymode.randomness import entropy_of
from polymode.runs.config import RunConfig
from polymode.training.openings import opening_share
from polymode.training.partners import Guests, Partners
from polymode.training.program import (
    Numbers,
    Program,
    TrainState,
    moved_on,
    shaping_share,
    whole_window,
)
from polymode.training.rollout import EpisodeStats, Games, account, learners_view, with_new_draws
from polymode.types import Observation, Outcome, Trajectory, View


class HostedProgram(Program):
    """Games in progress stay out of the state, because a simulator cannot be saved."""

    def __init__(self, rules: Hosted, config: RunConfig, partners: Partners | None = None) -> None:
        rules = rules.with_state_size(config.spec.state_size)
        super().__init__(rules, config, partners)
        self.rules = rules
        self._worker_seconds: Callable[[], float] = lambda: 0.0
        self._read, self._turn = jax.jit(self._view), jax.jit(self._choose)
        self._account, self._plan = (
            jax.jit(self._after_step),
            jax.jit(self.plan),
        )
        self._moved_on = jax.jit(moved_on)
        self._overlaps = getattr(self.settings, "overlap", False)
        # With overlap, the games go on acting on the state that is being learned from.
        self._learn = jax.jit(self.learn, donate_argnums=() if self._overlaps else 0)

    @contextmanager
    def running(self) -> Iterator[None]:
        self._games: list[Games] = []
        self._ahead: tuple[Trajectory, EpisodeStats] | None = None
        earlier = self._worker_seconds()
        with self.player.running():
            assert self.player.pool is not None
            pool = self._pool = self.player.pool
            self._worker_seconds = lambda: earlier + pool.cpu_seconds()
            yield

    def cpu_seconds(self) -> float:
        return super().cpu_seconds() + self._worker_seconds()

    def evaluate(
        self,
        state: TrainState,
        episodes: int,
        seed: int,
        greedy: bool,
        interrupted: Callable[[], bool] = bool,
    ) -> Episodes:
        # It borrows the training games, which then begin new episodes.
        self._games = []
        return super().evaluate(state, episodes, seed, greedy, interrupted)

    def plain_player(self) -> Player:
        self._games = []
        return super().plain_player()

    def run(self, state: TrainState, updates: Any, total_steps: Any) -> TrainState:
        """One update at a time, so that the caller's state is still good if a worker fails."""
        rollout, self._ahead = self._ahead or self.collect(state, total_steps), None
        learn = partial(
            self._learn, state._replace(metrics={}), *rollout, total_steps, self.numbers
        )
        if self._overlaps and self.steps(state) + rollout[0].played.sum() < total_steps:
            position = self._moved_on(state.position, rollout[0].played)
            # JAX queues one thread's calls behind each other, so the update gets its own.
            with ThreadPoolExecutor(1) as thread:
                learning = thread.submit(learn)
                self._ahead = self.collect(state._replace(position=position), total_steps)
            after = learning.result()
        else:
            after = learn()
        sums = {
            k: np.float32(v) + np.float32(state.metrics.get(k, 0)) for k, v in after.metrics.items()
        }
        return after._replace(metrics=whole_window(state.metrics, sums))  # type: ignore[arg-type]

    def trace(self) -> list[str]:
        def once(state: TrainState, numbers: Numbers) -> TrainState:
            view = blank_view(self.method.task, self.settings.num_envs)._replace(hidden=None)
            steps = self.method.blank_rollout(state.learner, view)
            return self.learn(state, steps, EpisodeStats.empty(), jnp.ones(()), numbers)

        return list(jax.eval_shape(once, self.shapes, self.numbers).metrics)

    def _spare_rollout(self, state: TrainState) -> Trajectory:
        return self.collect(state, np.float32(self.config.steps))[0]

    def collect(self, state: TrainState, total_steps: Any) -> tuple[Trajectory, EpisodeStats]:
        pool, (key, _, progress) = self._pool, self._plan(state.position, total_steps)
        if not self._games:
            self._seeds = pool.seed_streams(entropy_of(key))
            pool.drive([seeds.begin() for seeds in self._seeds])
            actor = self.actor(state)
            self._games = [
                self._new_games(None, len(own), actor, jax.random.fold_in(key, ~np.uint32(own[0])))
                for own in pool.games
            ]
        scripts = [
            self._roll_out(state, worker, seeds, key, progress)
            for worker, seeds in enumerate(self._seeds)
        ]
        parts, tallies = zip(*pool.drive(scripts), strict=True)
        steps = jax.tree.map(lambda *x: np.concatenate(x, 1), *(part[:-1] for part in parts))
        memory = jax.tree.map(lambda *x: np.concatenate(x), *(part.memory for part in parts))
        return Trajectory._make([*steps, memory]), jax.tree.map(lambda *x: sum(x), *tallies)

    def _start_games(self, key: PRNGKeyArray) -> tuple[None, View]:
        spec, games = self.rules.spec, self.settings.num_envs
        seen = Observation(
            jnp.zeros((games, spec.agents, spec.obs_size)),
            jnp.zeros((games, spec.agents, spec.actions), bool),
            jnp.zeros((games, spec.state_size)),
        )
        return None, self.preprocessor.read(seen, jnp.ones(games, bool))

    def _view(self, seen: Observation, games: Games, progress: Array, numbers: Numbers) -> View:
        view = self.preprocessor.read(seen, games.first)._replace(latent=games.latent)
        return learners_view(view, games, opening_share(progress, numbers))

    def _choose(
        self,
        learner: Any,
        statistics: InputStatistics | None,
        games: Games,
        seen: Observation,
        key: Array,
        turn: Array,
        progress: Array,
        numbers: Numbers,
    ) -> tuple[Array, tuple[Any, Guests | None], tuple]:
        view, key = self._view(seen, games, progress, numbers), jax.random.fold_in(key, turn)
        actions, memory, extras = self.act(
            learner, statistics, view, games.memory, key, progress, numbers
        )
        shown, played, guests = view, actions, games.guests
        if self.partners and guests:
            shown = self._plain_player.preprocessor.read(seen, games.first)
            played, guests = self.partners.joined(shown, guests, actions, key)
        return (
            self.preprocessor.team_actions(shown, played),
            (memory, guests),
            (view, actions, extras),
        )

    def _after_step(
        self,
        games: Games,
        memories: tuple[Any, Guests | None],
        outcome: Outcome,
        shaping: Array | None,
        lost: Array,
        key: Array,
        turn: Array,
    ) -> tuple[Games, tuple]:
        outcome = jax.tree.map(lambda x: jnp.where(lost, jnp.zeros_like(x), x), outcome)
        games = games._replace(memory=memories[0], guests=memories[1])
        games, record = account(games, outcome, shaping, self.sees_endings)
        games = games._replace(first=games.first | lost, earned=games.earned * ~lost)
        return with_new_draws(games, self.rules.spec.agents, jax.random.fold_in(key, turn)), record

    def _roll_out(
        self, state: TrainState, worker: int, seeds: SeedStreams, key: Array, progress: Array
    ) -> Script[tuple[Trajectory, EpisodeStats]]:
        board, games, length = seeds.board, self._games[worker], self.settings.rollout
        numbers = jax.device_put(self.numbers)
        weight = self.config.environment.options.get("shaped_reward", 0)
        share = np.float32(shaping_share(np.asarray(progress), self.numbers))
        order = Order.WATCH if self.sees_endings else Order.PLAY_ON
        rows, start = [], jax.device_get(games.memory)
        for turn in np.arange(length, dtype=np.uint32) + np.uint32(worker * length):
            board["actions"], memory, choice = self._turn(
                state.learner, state.statistics, games, seen_on(board), key, turn, progress, numbers
            )
            board["order"] = np.where(games.lingering, Order.RESET, order)
            yield
            seeds.replace_used()
            # A game that was only lingering had no episode to lose.
            lost = board["broken"] & ~np.asarray(games.lingering)
            shaping = weight * share * board["shaping"] if weight else None
            games, record = self._account(
                games, memory, outcome_on(board), shaping, lost, key, turn
            )
            rows.append((choice, record, lost))
        self._games[worker] = games

        (views, actions, extras), (*steps, tally), lost = jax.tree.map(_stack, *rows)
        last = self._read(seen_on(board), games, progress, numbers)
        views = jax.tree.map(lambda a, b: np.concatenate([a, np.asarray(b)[None]]), views, last)
        trajectory = Trajectory._make([views, actions, *steps, extras, start])
        sums = jax.tree.map(lambda x: x.sum(dtype=np.int32 if x.dtype == bool else None), tally)
        return without_lost_episodes(trajectory, lost), sums


def _stack(*arrays: Any) -> np.ndarray:
    return np.stack([np.asarray(array) for array in arrays])


def without_lost_episodes(trajectory: Trajectory, lost: np.ndarray) -> Trajectory:
    """Take out every row of an episode that was lost at `lost [time, env]`."""
    dropped = lost.copy()
    for row in reversed(range(len(lost) - 1)):
        dropped[row] |= dropped[row + 1] & ~trajectory.views.first[row + 1]
    return trajectory._replace(
        rewards=trajectory.rewards * ~dropped,
        terminated=trajectory.terminated | dropped,
        played=trajectory.played & ~dropped,
    )

"""Playing whole episodes of a hosted simulator with a trained actor."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import jax
import numpy as np
from jaxtyping import Array

from polymode.envs.hosted.board import Order
from polymode.envs.hosted.environment import Hosted
from polymode.envs.hosted.pool import SEEDS, Pool, Script
from polymode.envs.hosted_batch import seen_on
from polymode.errors import RunError
from polymode.nets.actor import Lineup
from polymode.randomness import new_key
from polymode.training.episodes import Episodes
from polymode.training.seating import Seating
from polymode.types import Observation

# Takes a frame of one game: given the pool, the worker, its game and the steps played so far.
Camera = Callable[[Pool, int, int, int], Any]


@dataclass
class _Episode:
    rewards: list[float] = field(default_factory=list)
    actions: list[np.ndarray] = field(default_factory=list)
    won: bool = False
    behaviour: dict[str, tuple[float, float]] = field(default_factory=dict)
    film: list[Any] = field(default_factory=list)


class HostedPlayer:
    """Plays every episode that it begins to its end, so that short ones count no more often."""

    def __init__(
        self, rules: Hosted, seating: Seating, games: int, camera: Camera | None = None
    ) -> None:
        self.rules, self.seating, self.games, self.camera = rules, seating, games, camera
        self._act = jax.jit(self._choose, static_argnums=5)

    def play(
        self, actor: Lineup, episodes: int, seed: int, greedy: bool, record: bool = False
    ) -> Episodes:
        with self.rules.pool(self.games) as pool:
            return self.play_in(pool, actor, episodes, seed, greedy, record)

    def play_in(
        self,
        pool: Pool,
        actor: Lineup,
        episodes: int,
        seed: int,
        greedy: bool,
        record: bool = False,
    ) -> Episodes:
        workers = len(pool.boards)
        # Shared out beforehand, so that the result does not depend on which worker is faster.
        scripts = [
            self._script(pool, range(worker, episodes, workers), actor, seed, greedy, record)
            for worker in range(workers)
        ]
        parts = pool.drive(scripts)
        played = [parts[index % workers][index] for index in range(episodes)]
        return self._gathered(played, record)

    def _choose(
        self,
        actor: Lineup,
        seen: Observation,
        first: Array,
        memory: Array,
        ids: Array,
        greedy: bool,
    ) -> tuple[Array, Array, Array]:
        view = self.seating.read(seen, first)
        key = jax.random.fold_in(jax.random.fold_in(new_key(ids[0]), ids[1]), ids[2])
        chosen, memory = actor.play(view, memory, key, greedy)
        return self.seating.team_actions(view, chosen), self.seating.logged(view, chosen), memory

    def _script(
        self, pool: Pool, numbers: range, actor: Lineup, seed: int, greedy: bool, record: bool
    ) -> Script[dict[int, _Episode]]:
        worker, waiting, played = numbers.start, deque(numbers), {}
        board = pool.boards[worker]
        streams: dict[int, np.random.Generator] = {}
        running: dict[int, tuple[int, _Episode]] = {}
        memory = self.seating.blank_memory(len(board), actor.memory_size)
        board["began"] = True
        for turn in count():
            if not waiting and not running:
                break
            ids = np.array([seed, worker, turn], np.uint32)
            board["actions"], logged, memory = self._act(
                actor, seen_on(board), board["began"].copy(), memory, ids, greedy
            )
            stepped = list(running)
            board["order"] = Order.WAIT
            board["order"][stepped] = Order.STEP
            for game in range(len(board)):
                if waiting and game not in running:
                    running[game] = waiting.popleft(), _Episode()
                    streams[game] = np.random.default_rng([seed, running[game][0]])
                    board["order"][game], board["seed"][game] = (
                        Order.RESET,
                        streams[game].integers(SEEDS),
                    )
            endings = yield
            for game in np.flatnonzero(board["began"]).tolist():
                # For the episode that takes this one's place, should it be lost.
                board["seed"][game] = streams[game].integers(SEEDS) if game in streams else 0
            rewards, actions = board["reward"].tolist(), np.asarray(logged)
            for game in stepped:
                number, episode = running[game]
                if board["broken"][game]:
                    running[game] = number, _Episode()
                    continue
                episode.rewards.append(rewards[game])
                if record:
                    episode.actions.append(actions[game])
            for game, (number, episode) in list(running.items()):
                if self.camera is not None:
                    episode.film.append(self.camera(pool, worker, game, len(episode.rewards)))
                if game in endings:
                    episode.won, episode.behaviour = bool(board["won"][game]), endings[game]
                    played[number] = running.pop(game)[1]
        return played

    def _gathered(self, played: list[_Episode], record: bool) -> Episodes:
        spec = self.rules.spec
        returns = np.array([sum(episode.rewards) for episode in played])
        if not np.isfinite(returns).all():
            raise RunError("A reward in evaluation is not finite (NaN or infinity).")
        lengths = np.array([len(episode.rewards) for episode in played], np.int32)
        wins = np.array([episode.won for episode in played]) if spec.has_wins else None
        behaviour = {}
        for name in dict.fromkeys(name for episode in played for name in episode.behaviour):
            parts = np.array([episode.behaviour.get(name, (0, 0)) for episode in played], float)
            behaviour[name] = parts[:, 0], parts[:, 1]
        films = [episode.film for episode in played if episode.film]
        if not record:
            return Episodes(returns, lengths, wins, behaviour, None, None, films=films)
        rewards = np.zeros((len(played), lengths.max()), np.float32)
        shape = *rewards.shape, spec.agents, *spec.action_shape
        actions = np.full(shape, self.seating.absent, spec.action_dtype)
        for index, episode in enumerate(played):
            rewards[index, : lengths[index]] = episode.rewards
            actions[index, : lengths[index]] = episode.actions
        return Episodes(returns, lengths, wins, behaviour, actions, rewards, films=films)

"""The games that the player steps: a compiled batch, or the games of one worker."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray
from numpy.typing import NDArray

from polymode.envs.base import Environment
from polymode.envs.batching import Batch, BatchState, one_game
from polymode.envs.pool.batch import seen_on
from polymode.envs.pool.board import Order
from polymode.envs.pool.pool import SEEDS, Pool, Script
from polymode.nets.actors.base import JointPolicy
from polymode.play.preprocessing import Preprocessor
from polymode.play.staging import Prompt, prompted
from polymode.randomness import new_key
from polymode.shelf import Shelf
from polymode.types import Observation, View


class Step(NamedTuple):
    """For each game. It means nothing for one that was not stepped."""

    actions: Any
    reward: Any
    ended: Any
    won: Any
    # The simulator lost the episode, and has begun another in its place.
    lost: Any


class Figures(NamedTuple):
    """What the environment says of some episodes that have ended, by their numbers."""

    episodes: Any
    behaviour: dict[str, Any]
    labels: dict[str, Any]


@dataclass(frozen=True)
class Team:
    """Who plays, and how."""

    actor: JointPolicy
    seed: int
    greedy: bool


class Games(ABC):
    size: int

    @abstractmethod
    def advance(
        self, stepping: NDArray[np.bool_], beginning: dict[int, int], prompt: Prompt | None
    ) -> Script[Step | None]:
        """Step some games, and in others begin the episodes with these numbers."""

    @abstractmethod
    def figures(self) -> Iterator[Figures]:
        """Once every episode is over."""

    @abstractmethod
    def observe(self, game: int) -> tuple[NDArray, NDArray]:
        """The standard observation and the global state."""

    @abstractmethod
    def state(self, game: int) -> Any:
        """What a painter draws."""


def _choose(
    preprocessor: Preprocessor,
    actor: JointPolicy,
    view: View,
    memory: Any,
    key: PRNGKeyArray,
    greedy: bool,
    prompt: Prompt | None,
) -> tuple[Array, Array, Any]:
    """The actions for the environment and for the log, and the next memory."""
    if prompt is None:
        chosen, memory = actor.play(view, memory, key, greedy)
    else:
        key, chance = jax.random.split(jax.random.fold_in(key, prompt.take))
        chosen, memory = actor.play(view, memory, key, greedy)
        chosen = prompted(preprocessor.spec, view, chosen, prompt, chance)
    return preprocessor.team_actions(view, chosen), preprocessor.logged(view, chosen), memory


class _Batch(NamedTuple):
    state: BatchState
    memory: Any
    key: PRNGKeyArray
    step: Array


class CompiledKernels:
    """Compiled once, for any number of batches and of actors of one design."""

    def __init__(self, rules: Environment, preprocessor: Preprocessor, shelf: Shelf) -> None:
        self.rules, self.preprocessor = rules, preprocessor
        self.start = shelf.jit(self._start, static_argnums=2)
        self.step = shelf.jit(self._step, static_argnums=3)
        self.observe = jax.jit(rules.observe)
        self.figures = shelf.jit(self._figures)

    def _figures(self, games: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        return self.rules.behaviour(games), self.rules.label(games)

    def _start(self, actor: JointPolicy, seed_and_round: Array, games: int) -> _Batch:
        key = jax.random.fold_in(new_key(seed_and_round[0]), seed_and_round[1])
        start_key, key = jax.random.split(key)
        state = Batch(self.rules, games).start(start_key)
        return _Batch(state, actor.blank_memory(games), key, jnp.int32(0))

    def _step(
        self, actor: JointPolicy, now: _Batch, stepping: Array, greedy: bool, prompt: Prompt | None
    ) -> tuple[_Batch, Step]:
        games, key = len(stepping), jax.random.fold_in(now.key, now.step)
        view = self.preprocessor.look(self.rules, now.state.games, jnp.full(games, now.step == 0))
        actions, logged, memory = _choose(
            self.preprocessor, actor, view, now.memory, key, greedy, prompt
        )
        after, outcome = Batch(self.rules, games).advance(now.state, actions)
        # A finished game stays as it ended, for its behaviour figures.
        kept, clock = jax.tree.map(partial(jnp.where, stepping), after[:2], now.state[:2])
        ended = outcome.terminated | outcome.truncated
        step = Step(logged, outcome.reward, ended, outcome.won, jnp.zeros(games, bool))
        return _Batch(BatchState(kept, clock, after.key), memory, now.key, now.step + 1), step


class CompiledGames(Games):
    """They all begin together, so there must be a game for each episode."""

    def __init__(self, kernels: CompiledKernels, team: Team, size: int, index: int) -> None:
        self._kernels, self._team, self.size, self._index = kernels, team, size, index

    def advance(
        self, stepping: NDArray[np.bool_], beginning: dict[int, int], prompt: Prompt | None
    ) -> Script[Step | None]:
        yield from ()
        team = self._team
        self._seen: Any = None
        if beginning:
            self._episodes, ids = list(beginning.values()), np.uint32([team.seed, self._index])  # type: ignore[arg-type]
            self._now = self._kernels.start(team.actor, ids, self.size)
            return None
        self._now, step = self._kernels.step(team.actor, self._now, stepping, team.greedy, prompt)
        return Step._make(map(np.asarray, step))

    def figures(self) -> Iterator[Figures]:
        found, count = self._kernels.figures(self._now.state.games), len(self._episodes)
        yield Figures(self._episodes, *jax.tree.map(lambda x: np.asarray(x)[:count], found))

    def observe(self, game: int) -> tuple[NDArray, NDArray]:
        self._seen = self._seen or jax.device_get(self._kernels.observe(self._now.state.games))
        return self._seen.obs[game], self._seen.state[game]

    def state(self, game: int) -> Any:
        return one_game(self._now.state.games, game)


def hosted_kernel(preprocessor: Preprocessor) -> Any:
    def choose(
        actor: JointPolicy,
        seen: Observation,
        first: Array,
        memory: Any,
        ids: Array,
        greedy: bool,
        prompt: Prompt | None,
    ) -> tuple[Array, Array, Any]:
        key = jax.random.fold_in(jax.random.fold_in(new_key(ids[0]), ids[1]), ids[2])
        return _choose(
            preprocessor, actor, preprocessor.read(seen, first), memory, key, greedy, prompt
        )

    return jax.jit(choose, static_argnums=5)


class HostedGames(Games):
    def __init__(self, kernel: Any, team: Team, pool: Pool, worker: int) -> None:
        self._kernel, self._team, self._pool, self._worker = kernel, team, pool, worker
        self._board, self._turn = pool.boards[worker], 0
        self.size = len(self._board)
        self._memory = team.actor.blank_memory(self.size)
        self._episodes: dict[int, int] = {}
        self._seeds: dict[int, np.random.Generator] = {}
        self._figures: list[Figures] = []
        self._board["began"] = True

    def advance(
        self, stepping: NDArray[np.bool_], beginning: dict[int, int], prompt: Prompt | None
    ) -> Script[Step | None]:
        board, team = self._board, self._team
        ids = np.array([team.seed, self._worker, self._turn], np.uint32)
        board["actions"], logged, self._memory = self._kernel(
            team.actor,
            seen_on(board),
            board["began"].copy(),
            self._memory,
            ids,
            team.greedy,
            prompt,
        )
        order = Order.STEP if prompt is None else Order.WATCH
        board["order"], self._turn = np.where(stepping, order, Order.WAIT), self._turn + 1
        self._episodes |= beginning
        for game, episode in beginning.items():
            seeds = self._seeds[game] = np.random.default_rng([team.seed, episode])
            board["order"][game], board["seed"][game] = Order.RESET, seeds.integers(SEEDS)
        endings = yield
        for game in np.flatnonzero(board["began"]).tolist():
            # For the episode that takes this one's place, should it be lost.
            board["seed"][game] = self._seeds[game].integers(SEEDS) if game in self._seeds else 0
        self._figures += [Figures(self._episodes[g], found, {}) for g, found in endings.items()]
        ended = np.isin(np.arange(self.size), list(endings))
        return Step(np.asarray(logged), board["reward"], ended, board["won"], board["broken"])

    def figures(self) -> Iterator[Figures]:
        return iter(self._figures)

    def observe(self, game: int) -> tuple[NDArray, NDArray]:
        return self._board["obs"][game].copy(), self.state(game)

    def state(self, game: int) -> NDArray:
        return self._board["state"][game].copy()

    def draw(self, game: int) -> Any:
        """The simulator's own picture."""
        return self._pool.workers[self._worker].ask("draw", game)

"""An environment and a method, joined into one training program."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Int, PRNGKeyArray
from numpy.random import default_rng

from polymode.envs.base import Environment
from polymode.envs.batching import Batch, BatchState
from polymode.methods.base import Metrics
from polymode.methods.registry import find_method
from polymode.nets.actor import Actor
from polymode.randomness import new_key
from polymode.training.config import RunConfig
from polymode.training.episodes import Episodes, Player
from polymode.training.rollout import Games, Tally, new_games, roll_out
from polymode.types import Trajectory, View

# What `TrainState.trouble` can name as not finite. 0 is none.
TROUBLE = {1: "an observation", 2: "a reward", 3: "a loss or a weight"}


class Position(NamedTuple):
    """How far a run has come."""

    key: PRNGKeyArray
    updates: Int[Array, ""]
    # Rows that were not steps: a truncated episode's final observation, or a lost episode.
    idle_rows: Int[Array, ""]


class TrainState(NamedTuple):
    """Everything that the next update depends on."""

    learner: Any
    games: Games | None
    position: Position
    # The episodes and the method's metrics, summed since the last log.
    tally: Tally
    metrics: Metrics
    trouble: Int[Array, ""]


class Program(ABC):
    def __init__(self, config: RunConfig) -> None:
        self.settings, self.seating = config.settings, config.seating()
        self.method = find_method(config.method).build(self.seating.task, self.settings)
        self.devices = jax.local_devices()[:1]
        self._start = jax.jit(self._init)

    @abstractmethod
    def run(self, state: TrainState, updates: Any, total_steps: Any) -> TrainState:
        """Up to `updates` rollouts and updates. `state` is used up, unless this raises."""

    @abstractmethod
    def evaluate(self, state: TrainState, episodes: int, seed: int, greedy: bool) -> Episodes: ...

    @abstractmethod
    def _start_games(self, key: PRNGKeyArray) -> tuple[BatchState | None, View]: ...

    @contextmanager
    def running(self) -> Iterator[None]:
        """Holds whatever `run` and `evaluate` need, for one run."""
        yield

    def cpu_seconds(self) -> float:
        return time.process_time()

    def init(self, seed: int) -> TrainState:
        return self._start(self.method.new_model(default_rng(seed)), np.uint32(seed))

    @cached_property
    def shapes(self) -> TrainState:
        """The shapes and types of a state, without its memory."""
        return jax.eval_shape(lambda: self.init(0))

    def actor(self, state: TrainState) -> Actor:
        return self.method.actor(state.learner)

    def steps(self, state: TrainState) -> int:
        position = state.position
        return int(position.updates) * self.settings.batch_steps - int(position.idle_rows)

    def start_window(self, state: TrainState) -> TrainState:
        """Clear the sums that a row of metrics reports."""
        return state._replace(tally=Tally.empty(), metrics=self._no_metrics())

    def plan(self, position: Position, total_steps: Array) -> tuple[Array, Array, Array, Array]:
        """The keys for later, for the rollout and for the update; and the share of steps used."""
        key, rollout_key, update_key = jax.random.split(position.key, 3)
        steps = position.updates * float(self.settings.batch_steps) - position.idle_rows
        return key, rollout_key, update_key, steps / total_steps

    def act(
        self, learner: Any, view: View, memory: Array, key: PRNGKeyArray, progress: Array
    ) -> tuple[Array, Array, Any]:
        with self._precision():
            return self.method.act(learner, view, memory, key, progress)

    def learn(
        self, state: TrainState, trajectory: Trajectory, tally: Tally, total_steps: Array
    ) -> TrainState:
        position = state.position
        key, _, update_key, progress = self.plan(position, total_steps)
        with self._precision():
            learner, metrics = self.method.update(state.learner, trajectory, update_key, progress)
        broken = [
            _any_not_finite((trajectory.views.obs, trajectory.views.state)),
            _any_not_finite(trajectory.rewards),
            _any_not_finite(ravel_pytree((metrics, self.method.actor(learner)))[0]),
        ]
        return TrainState(
            learner,
            state.games,
            Position(key, position.updates + 1, position.idle_rows + (~trajectory.played).sum()),
            jax.tree.map(jnp.add, state.tally, tally),
            jax.tree.map(jnp.add, state.metrics, metrics),
            jnp.select(broken, list(TROUBLE), 0).astype(jnp.int32),
        )

    def _precision(self) -> AbstractContextManager:
        """With bfloat16, products read it and still add up in float32, as the weights stay."""
        halved = self.settings.precision == "bfloat16"
        return jax.default_matmul_precision("BF16_BF16_F32") if halved else nullcontext()

    def _no_metrics(self) -> Metrics:
        return {name: jax.device_put(np.float32(0)) for name in self.method.metric_names}

    def _init(self, model: Any, seed: Array) -> TrainState:
        key, games_key = jax.random.split(new_key(seed))
        batch, example = self._start_games(games_key)
        learner = self.method.init(model, example)
        size = self.method.actor(learner).memory_size
        memory = self.seating.blank_memory(self.settings.num_envs, size)
        games, zero = None if batch is None else new_games(batch, memory), jnp.zeros((), jnp.int32)
        position = Position(key, zero, zero)
        return TrainState(learner, games, position, Tally.empty(), self._no_metrics(), zero)


class CompiledProgram(Program):
    """Acting, stepping and learning in one loop. Its result never depends on how it is cut up."""

    def __init__(self, rules: Environment, config: RunConfig) -> None:
        super().__init__(config)
        self.batch = Batch(rules, self.settings.num_envs)
        self.player = Player(rules, self.seating)
        self._loop = jax.jit(self._run, donate_argnums=0)

    def run(self, state: TrainState, updates: Any, total_steps: Any) -> TrainState:
        return self._loop(state, updates, total_steps)

    def evaluate(self, state: TrainState, episodes: int, seed: int, greedy: bool) -> Episodes:
        return self.player.play(self.actor(state), episodes, seed, greedy)

    def collect(
        self, state: TrainState, key: PRNGKeyArray, progress: Array
    ) -> tuple[Games, Trajectory, Tally]:
        def act(view: Any, memory: Array, key: PRNGKeyArray) -> tuple[Array, Array, Any]:
            return self.act(state.learner, view, memory, key, progress)

        assert state.games is not None
        return roll_out(self.batch, self.seating, act, state.games, self.settings.rollout, key)

    def _start_games(self, key: PRNGKeyArray) -> tuple[BatchState, View]:
        batch, first = self.batch.start(key), jnp.ones(self.batch.num_envs, bool)
        return batch, self.seating.look(self.batch.rules, batch.games, first)

    def _run(self, state: TrainState, updates: Array, total_steps: Array) -> TrainState:
        def iterate(state: TrainState) -> TrainState:
            _, key, _, progress = self.plan(state.position, total_steps)
            games, trajectory, tally = self.collect(state, key, progress)
            return self.learn(state._replace(games=games), trajectory, tally, total_steps)

        stop = state.position.updates + updates
        return jax.lax.while_loop(
            lambda state: (state.position.updates < stop) & (state.trouble == 0), iterate, state
        )


def _any_not_finite(tree: Any) -> Array:
    floats = [leaf for leaf in jax.tree.leaves(tree) if jnp.issubdtype(leaf.dtype, jnp.floating)]
    return ~jnp.array([jnp.isfinite(leaf).all() for leaf in floats], bool).all()

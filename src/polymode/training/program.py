"""An environment and a method, compiled together into one training program."""

from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Int, PRNGKeyArray
from numpy.random import default_rng

from polymode.envs.base import Environment
from polymode.envs.batching import Batch
from polymode.methods.base import Metrics
from polymode.methods.registry import find_method
from polymode.methods.settings import Settings
from polymode.nets.actor import Actor
from polymode.randomness import new_key
from polymode.training.episodes import Player
from polymode.training.rollout import Games, Tally, roll_out, start_games
from polymode.training.seating import Seating
from polymode.types import Trajectory

# What `TrainState.trouble` can name as not finite. 0 is none.
TROUBLE = {1: "an observation", 2: "a reward", 3: "a loss or a weight"}


class TrainState(NamedTuple):
    """Everything that the next update depends on."""

    learner: Any
    games: Games
    key: PRNGKeyArray
    updates: Int[Array, ""]
    # Rows spent showing a truncated episode's final observation, which are not steps.
    idle_rows: Int[Array, ""]
    # The method's metrics, summed since the last log.
    metrics: Metrics
    trouble: Int[Array, ""]


class Program:
    def __init__(self, rules: Environment, method: str, settings: Settings) -> None:
        self.settings = settings
        self.batch = Batch(rules, settings.num_envs)
        self.seating = Seating.chosen(rules.spec, rules.features, settings)
        self.method = find_method(method).build(self.seating.task, settings)
        self.player = Player(rules, self.seating)
        self._start = jax.jit(self._init)
        self.run = jax.jit(self._run, donate_argnums=0)

    def init(self, seed: int) -> TrainState:
        return self._start(self.method.new_model(default_rng(seed)), np.uint32(seed))

    @cached_property
    def shapes(self) -> TrainState:
        """The shapes and types of a state, without its memory."""
        return jax.eval_shape(lambda: self.init(0))

    def actor(self, state: TrainState) -> Actor:
        return self.method.actor(state.learner)

    def steps(self, state: TrainState) -> int:
        return int(state.updates) * self.settings.batch_steps - int(state.idle_rows)

    def collect(
        self, state: TrainState, key: PRNGKeyArray, progress: Array
    ) -> tuple[Games, Trajectory]:
        def act(view: Any, memory: Array, key: PRNGKeyArray) -> tuple[Array, Array, Any]:
            return self.method.act(state.learner, view, memory, key, progress)

        return roll_out(self.batch, self.seating, act, state.games, self.settings.rollout, key)

    def start_window(self, state: TrainState) -> TrainState:
        """Clear the sums that a row of metrics reports."""
        games = state.games._replace(tally=Tally.empty())
        return state._replace(games=games, metrics=self._no_metrics())

    def _no_metrics(self) -> Metrics:
        return {name: jnp.zeros(()) for name in self.method.metric_names}

    def _init(self, model: Any, seed: Array) -> TrainState:
        key, games_key = jax.random.split(new_key(seed))
        games = start_games(self.batch, jnp.zeros(()), games_key)
        example = self.seating.look(self.batch.rules, games.batch.games, games.first)
        learner = self.method.init(model, example)
        size = self.method.actor(learner).memory_size
        games = games._replace(memory=self.seating.blank_memory(self.settings.num_envs, size))
        zero = jnp.zeros((), jnp.int32)
        return TrainState(learner, games, key, zero, zero, self._no_metrics(), zero)

    def _run(self, state: TrainState, updates: Array, total_steps: Array) -> TrainState:
        """Up to `updates` rollouts and updates. The result never depends on how a run is cut up."""
        stop = state.updates + updates
        return jax.lax.while_loop(
            lambda state: (state.updates < stop) & (state.trouble == 0),
            lambda state: self._iterate(state, total_steps),
            state,
        )

    def _iterate(self, state: TrainState, total_steps: Array) -> TrainState:
        key, rollout_key, update_key = jax.random.split(state.key, 3)
        steps = state.updates * float(self.settings.batch_steps) - state.idle_rows
        progress = steps / total_steps
        games, trajectory = self.collect(state, rollout_key, progress)
        learner, metrics = self.method.update(state.learner, trajectory, update_key, progress)
        broken = [
            _any_not_finite((trajectory.views.obs, trajectory.views.state)),
            _any_not_finite(trajectory.rewards),
            _any_not_finite(ravel_pytree((metrics, self.method.actor(learner)))[0]),
        ]
        return TrainState(
            learner,
            games,
            key,
            state.updates + 1,
            state.idle_rows + (~trajectory.played).sum(),
            jax.tree.map(jnp.add, state.metrics, metrics),
            jnp.select(broken, list(TROUBLE), 0).astype(jnp.int32),
        )


def _any_not_finite(tree: Any) -> Array:
    floats = [leaf for leaf in jax.tree.leaves(tree) if jnp.issubdtype(leaf.dtype, jnp.floating)]
    return ~jnp.array([jnp.isfinite(leaf).all() for leaf in floats], bool).all()

"""Training on a compiled environment: rollouts and updates in one loop."""

from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from polymode.envs.base import Environment
from polymode.envs.batching import Batch, BatchState
from polymode.randomness import new_key
from polymode.runs.config import RunConfig
from polymode.shelf import NO_SHELF, Shelf
from polymode.training.openings import opening_share
from polymode.training.partners import Partners
from polymode.training.program import Numbers, Program, TrainState, shaping_share, whole_window
from polymode.training.rollout import EpisodeStats, Games, roll_out
from polymode.types import Trajectory, View


class CompiledProgram(Program):
    """Acting, stepping and learning in one loop. Its result never depends on how it is cut up."""

    def __init__(
        self,
        rules: Environment,
        config: RunConfig,
        partners: Partners | None = None,
        shelf: Shelf = NO_SHELF,
    ) -> None:
        super().__init__(rules, config, partners, shelf)
        self.batch = Batch(rules, self.settings.num_envs)
        # Traced once, for `trace` and for the loop.
        self._iteration = jax.jit(self._iterate, inline=True)
        self._loop = shelf.jit(self._run, donate_argnums=0)

    def trace(self) -> list[str]:
        return self._metric_names

    @cached_property
    def _metric_names(self) -> list[str]:
        inputs = self.shapes, np.float32(1), self.numbers
        return self._shelf.value(
            "metrics", lambda: list(self._iteration.eval_shape(*inputs).metrics)
        )

    def run(self, state: TrainState, updates: Any, total_steps: Any) -> TrainState:
        sums: Any = {name: state.metrics.get(name, np.float32(0)) for name in self.trace()}
        after = self._run_chunk(state._replace(metrics=sums), updates, total_steps)
        return after._replace(metrics=whole_window(state.metrics, after.metrics))

    def collect(
        self, state: TrainState, key: PRNGKeyArray, progress: Array, numbers: Numbers
    ) -> tuple[Games, Trajectory, EpisodeStats]:
        def act(view: View, memory: Any, key: PRNGKeyArray) -> tuple[Array, Any, Any]:
            return self.act(state.learner, state.statistics, view, memory, key, progress, numbers)

        assert state.games is not None
        length, share = self.settings.rollout, shaping_share(progress, numbers)
        return roll_out(
            self.batch,
            self.preprocessor,
            act,
            state.games,
            length,
            key,
            share,
            self.sees_endings,
            self.partners,
            opening_share(progress, numbers),
        )

    def _spare_rollout(self, state: TrainState) -> Trajectory:
        return jax.jit(self.collect)(state, new_key(0), jnp.zeros(()), self.numbers)[1]

    def _run_chunk(self, state: TrainState, updates: Any, total_steps: Any) -> TrainState:
        return self._loop(state, updates, total_steps, self.numbers)

    def _start_games(self, key: PRNGKeyArray) -> tuple[BatchState, View]:
        batch, first = self.batch.start(key), jnp.ones(self.batch.num_envs, bool)
        return batch, self.preprocessor.look(self.batch.rules, batch.games, first)

    def _iterate(self, state: TrainState, total_steps: Array, numbers: Numbers) -> TrainState:
        key, _, progress = self.plan(state.position, total_steps)
        games, trajectory, tally = self.collect(state, key, progress, numbers)
        return self.learn(state._replace(games=games), trajectory, tally, total_steps, numbers)

    def _run(
        self, state: TrainState, updates: Array, total_steps: Array, numbers: Numbers
    ) -> TrainState:
        def iterate(state: TrainState) -> TrainState:
            after = self._iteration(state._replace(metrics={}), total_steps, numbers)
            return after._replace(metrics=jax.tree.map(jnp.add, state.metrics, after.metrics))

        stop = state.position.updates + updates
        return jax.lax.while_loop(
            lambda state: (state.position.updates < stop) & (state.trouble == 0), iterate, state
        )

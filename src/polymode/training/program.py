"""An environment and a method, joined into one training program."""

import copy
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cached_property
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Int, PRNGKeyArray
from numpy.random import default_rng

from polymode.envs.batching import BatchState
from polymode.envs.family import Rules
from polymode.errors import UsageError
from polymode.layout import channels_of
from polymode.methods.base import Method, Metrics
from polymode.methods.fields import tunable_values, with_values
from polymode.methods.ops.replay import following
from polymode.methods.settings import is_off
from polymode.nets.actors.base import Actor
from polymode.nets.actors.scaled import with_statistics
from polymode.nets.bfloat16 import PRECISION
from polymode.nets.inputs import blank_view
from polymode.nets.scaling import InputStatistics, standardised
from polymode.play.episodes import Episodes, Player
from polymode.play.evaluation import partner_seats
from polymode.play.mixing import MixedActor
from polymode.play.preprocessing import Preprocessor
from polymode.play.wrappers import playable
from polymode.randomness import ShapesOnly, new_key
from polymode.runs.config import RunConfig
from polymode.shelf import NO_SHELF, Shelf
from polymode.stored import stored_as
from polymode.training.input_statistics import updated
from polymode.training.partners import Partners
from polymode.training.rollout import EpisodeStats, Games, new_games
from polymode.types import Trajectory, View

# What `TrainState.trouble` can name as not finite. 0 is none.
TROUBLE = {1: "an observation", 2: "a reward", 3: "a loss or a weight"}
# The run loop's own entries in a row of metrics.
_ROW_KEYS = {"steps", "updates", "seconds", "cpu_seconds", "episodes", "return", "win_rate", "eval"}
# The tunable settings, which compiled code takes as inputs.
Numbers = dict[str, Any]


@stored_as(key="key", updates="updates", idle_rows="idle_rows")
class Position(NamedTuple):
    """How far a run has come."""

    key: PRNGKeyArray
    updates: Int[Array, ""]
    # Rows that were not steps: a truncated episode's final observation, or a lost episode.
    idle_rows: Int[Array, ""]


@stored_as(
    learner="learner",
    games="games",
    position="position",
    tally="tally",
    metrics="metrics",
    trouble="trouble",
    statistics="statistics",
)
class TrainState(NamedTuple):
    """Everything that the next update depends on."""

    learner: Any
    games: Games | None
    position: Position
    # The episodes and the method's metrics, summed since the last log. The metrics are empty then.
    tally: EpisodeStats
    metrics: Metrics
    trouble: Int[Array, ""]
    # With these, rollouts hold raw inputs, and `act` and `learn` standardise them.
    statistics: InputStatistics | None = None


class Program(ABC):
    def __init__(
        self,
        rules: Rules,
        config: RunConfig,
        partners: Partners | None = None,
        shelf: Shelf = NO_SHELF,
    ) -> None:
        self.preprocessor, self.partners, self._shelf = Preprocessor.of(config), partners, shelf
        self.player = Player(rules, self.preprocessor, config.settings.num_envs, shelf)
        plain = Preprocessor(rules.spec, None, None, self.preprocessor.mover_only)
        self._plain_player = Player(rules, plain, config.settings.num_envs)
        self.devices = jax.local_devices()[:1]
        # After a single step there is nothing to see but what was done.
        self.sees_endings = config.settings.sees_endings and config.spec.max_steps > 1
        self._adopt(config)

    def retuned(self, config: RunConfig) -> Self:
        """The same compiled code, for a run with the same `program_key`."""
        other = copy.copy(self)
        other.config = config
        if config.settings != self.settings:
            other._adopt(config)
        return other

    def _adopt(self, config: RunConfig) -> None:
        self.config, self.settings = config, config.settings
        self.method = config.new_method(self.preprocessor.task)
        by_channel = config.scales and config.scales.running and config.scales.running.by_channel
        self._channels = channels_of(config.spec) if by_channel else (None, None)
        self.numbers = {k: np.float32(v) for k, v in tunable_values(self.settings).items()}
        self._start = self._shelf.about(self.numbers).jit(self._init)
        vars(self).pop("shapes", None)

    @abstractmethod
    def trace(self) -> list[str]:
        """Follow one rollout and update without computing, and name the method's metrics."""

    @abstractmethod
    def run(self, state: TrainState, updates: Any, total_steps: Any) -> TrainState:
        """Up to `updates` rollouts and updates. `state` is used up, unless this raises."""

    def evaluate(
        self,
        state: TrainState,
        episodes: int,
        seed: int,
        greedy: bool,
        interrupted: Callable[[], bool] = bool,
    ) -> Episodes:
        actor: Any = playable(self.preprocessor, self.actor(state))
        player = self.plain_player() if self.partners else self.player
        if self.partners:
            pair: Any = actor, self.partners.population
            readers, seats = (
                (self.preprocessor, player.preprocessor),
                partner_seats(self.config.spec),
            )
            actor = MixedActor(pair, readers, np.bool_(False), seats)
        return player.play(actor, episodes, seed, greedy, interrupted=interrupted)

    def plain_player(self) -> Player:
        """For mixed teams, whose actors each read the views in their own way."""
        self._plain_player.pool = self.player.pool
        return self._plain_player

    def example_rollout(self, state: TrainState) -> Trajectory:
        """One that nothing is learned from, as the method would get it."""
        return _as_inputs(self._spare_rollout(state), state.statistics)

    @abstractmethod
    def _spare_rollout(self, state: TrainState) -> Trajectory: ...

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
        return jax.eval_shape(
            lambda: self._start(self.method.new_model(ShapesOnly()), np.uint32(0))
        )

    def actor(self, state: TrainState) -> Actor:
        return with_statistics(self.method.actor(state.learner), state.statistics)

    def steps(self, state: TrainState) -> int:
        position = state.position
        return int(position.updates) * self.settings.batch_steps - int(position.idle_rows)

    def start_window(self, state: TrainState) -> TrainState:
        """Clear the sums that a row of metrics reports."""
        return state._replace(tally=EpisodeStats.empty(), metrics={})

    def plan(self, position: Position, total_steps: Array) -> tuple[Array, Array, Array]:
        """The keys for the rollout and for the update; and the share of steps used."""
        _, rollout_key, update_key = jax.random.split(position.key, 3)
        steps = position.updates * float(self.settings.batch_steps) - position.idle_rows
        return rollout_key, update_key, steps / total_steps

    def act(
        self,
        learner: Any,
        statistics: InputStatistics | None,
        view: View,
        memory: Any,
        key: PRNGKeyArray,
        progress: Array,
        numbers: Numbers,
    ) -> tuple[Array, Any, Any]:
        view = standardised(view, statistics)
        with self._precision():
            return self._tuned(numbers).act(learner, view, memory, key, progress)

    def _tuned(self, numbers: Numbers) -> Method:
        # Built anew, so that nothing that it works out from its settings can be stale.
        return type(self.method)(self.method.task, with_values(self.settings, numbers))

    def learn(
        self,
        state: TrainState,
        trajectory: Trajectory,
        tally: EpisodeStats,
        total_steps: Array,
        numbers: Numbers,
    ) -> TrainState:
        """The state after an update, with that update's metrics alone."""
        position, statistics = state.position, state.statistics
        _, update_key, progress = self.plan(position, total_steps)
        trajectory = _as_inputs(trajectory, statistics)
        with self._precision():
            learner, metrics = self._tuned(numbers).update(
                state.learner, trajectory, update_key, progress
            )
        # Only now, so that the update saw exactly the inputs that the rollout acted on.
        if statistics is not None:
            statistics = updated(statistics, trajectory, self._channels)
            learner = following(learner, statistics)
        for name, value in metrics.items():
            if name in _ROW_KEYS or jnp.ndim(value):
                raise UsageError(f"The metric {name!r} must be one number, with a name of its own.")
        metrics = {name: jnp.float32(value) for name, value in metrics.items()}
        views = trajectory.views
        # A state that nothing reads is then not even stored.
        broken = [
            _any_not_finite((views.obs, None if self.config.spec.joined_state else views.state)),
            _any_not_finite(trajectory.rewards),
            _any_not_finite(ravel_pytree((metrics, self.method.actor(learner)))[0]),
        ]
        return TrainState(
            learner,
            state.games,
            moved_on(position, trajectory.played),
            jax.tree.map(jnp.add, state.tally, tally),
            metrics,
            jnp.select(broken, list(TROUBLE), 0).astype(jnp.int32),
            statistics,
        )

    def _precision(self) -> AbstractContextManager:
        """With bfloat16, products read it and still add up in float32, as the weights stay."""
        halved = self.settings.precision == "bfloat16"
        return jax.default_matmul_precision(PRECISION) if halved else nullcontext()

    def _new_games(
        self, batch: BatchState | None, count: int, actor: Actor, key: PRNGKeyArray
    ) -> Games:
        opens = not is_off(self.settings.opening)
        games = new_games(batch, count, actor, self.method.task, key, self.partners, opens)
        return games._replace(record=self.preprocessor.blank_record(count))

    def _init(self, model: Any, seed: Array) -> TrainState:
        key, games_key = jax.random.split(new_key(seed))
        (batch, example), task = self._start_games(games_key), self.method.task
        count, zero = self.settings.num_envs, jnp.zeros((), jnp.int32)
        statistics = InputStatistics.starting_at(self.config.scales)
        example = standardised(example._replace(latent=blank_view(task, count).latent), statistics)
        learner = self.method.init(model, example)
        if statistics is not None:
            learner = following(learner, statistics)
        actor = self.method.actor(learner)
        games = None if batch is None else self._new_games(batch, count, actor, games_key)
        position = Position(key, zero, zero)
        return TrainState(learner, games, position, EpisodeStats.empty(), {}, zero, statistics)


def moved_on(position: Position, played: Array) -> Position:
    """Past the update on a rollout with these rows."""
    key = jax.random.split(position.key, 3)[0]
    return Position(key, position.updates + 1, position.idle_rows + (~played).sum())


def shaping_share(progress: Any, numbers: Numbers) -> Any:
    """How much of the task's shaped reward is left."""
    decay = numbers.get("shaping_decay")
    return 1.0 if decay is None else (1 - progress / decay).clip(0)


def whole_window(before: Metrics, sums: Metrics) -> Metrics:
    """A metric that was added while the run was stopped waits for the next row."""
    return {name: total for name, total in sums.items() if name in before or not before}


def _as_inputs(trajectory: Trajectory, statistics: InputStatistics | None) -> Trajectory:
    return trajectory._replace(views=standardised(trajectory.views, statistics))


def _any_not_finite(tree: Any) -> Array:
    floats = [leaf for leaf in jax.tree.leaves(tree) if jnp.issubdtype(leaf.dtype, jnp.floating)]
    # A sum shows it too, and takes a fraction of the time.
    return ~jnp.isfinite(sum(leaf.sum(dtype=jnp.float32) for leaf in floats))

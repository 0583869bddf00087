"""Learning from replay against target networks."""

from abc import abstractmethod
from typing import Any, Generic, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, PRNGKeyArray
from numpy.random import Generator

from polymode.methods.action_values import settle_units
from polymode.methods.base import Method, Metrics
from polymode.methods.optimising import Trained, descend, trainable
from polymode.methods.replay import Buffer, Replay
from polymode.methods.returns import n_step_returns
from polymode.methods.settings import ReplaySettings
from polymode.nets.q_team import Units
from polymode.randomness import new_key
from polymode.sharding import split, whole
from polymode.types import Task, Trajectory, View

Options = TypeVar("Options", bound=ReplaySettings)
Model = TypeVar("Model")


class OffPolicyState(NamedTuple):
    online: Trained[Any]
    target: Any
    units: Units
    buffer: Buffer


class Lesson(NamedTuple):
    """What a loss needs beside the model that it trains."""

    batch: Trajectory
    weights: Float[Array, " env"]
    target: Any
    units: Units
    key: PRNGKeyArray
    progress: Array


# The size of each step's error, which sets its sequence's priority, and the metrics.
Details = tuple[Float[Array, "time env"], Metrics]


class OffPolicy(Method[Options, OffPolicyState], Generic[Options, Model]):
    def __init__(self, task: Task, settings: Options) -> None:
        super().__init__(task, settings)
        self.replay = Replay(task, settings)

    @abstractmethod
    def new_model(self, rng: Generator) -> Model: ...

    @abstractmethod
    def loss(self, model: Model, lesson: Lesson) -> tuple[Array, Details]: ...

    def init(self, model: Model, example: View) -> OffPolicyState:
        units = Units.fixed(self.settings.value_scale)
        state = OffPolicyState(trainable(model), model, units, None)  # type: ignore[arg-type]
        return state._replace(buffer=self.replay.empty(self._blank_rollout(state, example)))

    def restarted(self, state: OffPolicyState) -> OffPolicyState:
        return state._replace(target=jax.tree.map(jnp.array, state.online.model))

    def update(
        self, state: OffPolicyState, trajectory: Trajectory, key: PRNGKeyArray, progress: Array
    ) -> tuple[OffPolicyState, Metrics]:
        settings, replay = self.settings, self.replay
        units = settle_units(state.units, trajectory, settings.gamma)
        stored = whole(replay.add(state.buffer, whole(trajectory)))

        def step(carry: tuple, key: PRNGKeyArray) -> tuple[tuple, Metrics]:
            online, target, priorities = carry
            draw_key, loss_key = jax.random.split(key)
            buffer = stored._replace(priorities=priorities)
            indices, weights = replay.draw(buffer, draw_key)
            batch = replay.read(buffer, split(indices, 0))
            lesson = Lesson(batch, weights, target, units, loss_key, progress)
            online, (errors, metrics) = descend(
                online, lambda model: self.loss(model, lesson), settings, progress
            )
            target = optax.incremental_update(online.model, target, settings.target_rate)
            return (online, target, replay.reprioritised(buffer, indices, errors)), metrics

        carry = state.online, state.target, stored.priorities
        keys = jax.random.split(key, settings.updates)
        (online, target, priorities), metrics = jax.lax.scan(step, carry, keys)
        state = OffPolicyState(online, target, units, stored._replace(priorities=priorities))
        return state, jax.tree.map(jnp.mean, metrics)

    def targets(self, lesson: Lesson, next_values: Array, bonus: Array | float = 0.0) -> Array:
        """Targets from the values of the rows after each step. All three are in network units."""
        batch, units, settings = lesson.batch, lesson.units, self.settings
        returns = n_step_returns(
            (batch.rewards + units.size * bonus)[..., None],
            units.from_units(next_values),
            batch.terminated[..., None],
            batch.truncated[..., None],
            settings.gamma,
            settings.n_step,
            settings.td_lambda,
        )
        return jax.lax.stop_gradient(units.to_units(returns))

    def _blank_rollout(self, state: OffPolicyState, view: View) -> Trajectory:
        """Zeros in the shapes that replay will be given."""
        length = self.settings.rollout
        memory = jnp.zeros((*view.agent.shape, self.actor(state).memory_size))
        actions, _, extras = jax.eval_shape(self.act, state, view, memory, new_key(0), 0.0)

        def rows(tree: Any, count: int) -> Any:
            return jax.tree.map(lambda x: jnp.zeros((count, *x.shape), x.dtype), tree)

        flags = rows(view.first, length)
        actions, extras = rows((actions, extras), length)
        rewards = flags.astype(jnp.float32)
        views = rows(view, length + 1)
        return Trajectory(views, actions, rewards, flags, flags, flags, extras, memory)

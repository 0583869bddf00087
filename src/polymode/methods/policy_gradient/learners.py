"""Several PPO learners in one run. Each has its own games, and shares no weight with the others."""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import msgspec
import numpy as np
from jaxtyping import Array, PRNGKeyArray
from numpy.random import Generator

from polymode.errors import UsageError
from polymode.methods.base import Metrics
from polymode.methods.policy_gradient.ppo import PPO, PPOSettings, PPOState
from polymode.nets.actors.separate import SeparateStrategies
from polymode.nets.actors.stochastic import Choice
from polymode.types import Task, Trajectory, View


class Learners:
    """One for each of the task's latents. Every array of their state has a row a learner."""

    def __init__(self, task: Task, settings: PPOSettings) -> None:
        count, games, parts = task.latents, settings.num_envs, settings.minibatches
        if games < count:
            raise UsageError(
                f"With separate, each of the {count} strategies needs games of its own, and "
                f"num_envs is {games}. Raise num_envs to about {16 * count}."
            )
        self._owners = np.arange(games) * count // games
        sizes = np.bincount(self._owners)
        starts, each = sizes.cumsum() - sizes, int(sizes.max())
        if settings.recurrent or each * settings.rollout % parts:
            each += -each % parts
        # A learner with fewer games than the others repeats some.
        self._games = starts[:, None] + np.arange(each) % sizes[:, None]
        self._places = np.arange(games) - starts[self._owners]
        self._one = PPO(replace(task, latents=0), msgspec.structs.replace(settings, num_envs=each))

    def new_model(self, rng: Generator) -> tuple[SeparateStrategies, Any]:
        models = [self._one.new_model(rng) for _ in self._games]
        actors, critics = jax.tree.map(lambda *each: jnp.stack(each), *models)
        return SeparateStrategies(actors), critics

    def init(self, model: tuple, example: View) -> PPOState:
        return _joined(jax.vmap(self._one.init, (0, None))((model[0].networks, model[1]), example))

    def labelled(self, steps: Trajectory) -> Trajectory:
        """Each game's latent names its learner, whatever was drawn."""
        latent = np.eye(len(self._games), dtype=np.float32)[self._owners]
        rows = jnp.broadcast_to(latent, (len(steps.views.first), *latent.shape))
        return steps._replace(views=steps.views._replace(latent=rows))

    def act(
        self, state: PPOState, view: View, memory: Any, key: PRNGKeyArray
    ) -> tuple[Array, Any, Choice]:
        if len(view.first) != len(self._owners):
            raise UsageError("With separate, all games must be in one process: set workers=1.")
        inputs = jax.tree.map(lambda x: x[self._games], (view._replace(latent=None), memory))
        each = _apart(state).actor.model, *inputs, jax.random.split(key, len(self._games))
        outputs = jax.vmap(lambda actor, *own: actor.sample(*own))(*each)
        return jax.tree.map(lambda x: x[self._owners, self._places], outputs)

    def update(
        self, state: PPOState, steps: Trajectory, key: PRNGKeyArray, progress: Array
    ) -> tuple[PPOState, Metrics]:
        rows = steps._replace(views=steps.views._replace(latent=None), memory=None)

        def one(inputs: tuple) -> tuple[PPOState, Metrics]:
            state, games, key = inputs
            own = jax.tree.map(lambda x: x[:, games], rows)
            own = own._replace(memory=jax.tree.map(lambda x: x[games], steps.memory))
            return self._one.update(state, own, key, progress)

        keys = jax.random.split(key, len(self._games))
        after, metrics = jax.lax.map(one, (_apart(state), self._games, keys))
        after = _joined(after)._replace(diversity=state.diversity, events=state.events)
        return after, jax.tree.map(jnp.mean, metrics)

    def reordered(self, state: PPOState, order: np.ndarray) -> PPOState:
        return _joined(jax.tree.map(lambda x: jnp.asarray(np.asarray(x)[order]), _apart(state)))


def _joined(states: Any) -> PPOState:
    return states._replace(
        actor=states.actor._replace(model=SeparateStrategies(states.actor.model))
    )


def _apart(state: Any) -> PPOState:
    actor = state.actor._replace(model=state.actor.model.networks)
    return state._replace(actor=actor, diversity=None, events=None)

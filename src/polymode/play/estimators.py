"""What each family of methods knows of a step's value, and where a run keeps it."""

from abc import abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, Float

from polymode.errors import UsageError
from polymode.methods.base import VALUE_SCALE, Method
from polymode.methods.policy_gradient.ppo import PPO
from polymode.methods.policy_gradient.shared_encoder import SharedEncoderPPO
from polymode.methods.value.maddpg import MADDPG
from polymode.nets.actions import encode_actions
from polymode.nets.actors.base import Actor, Noise
from polymode.nets.actors.q_team import QActor
from polymode.nets.actors.stochastic import StochasticActor
from polymode.nets.critics import Critic, JointActionCritic
from polymode.nets.distributions import best_legal
from polymode.nets.layers import MLP
from polymode.nets.mixers import AdditiveMixer, IndependentMixer
from polymode.nets.recurrent_critic import RecurrentCritic
from polymode.play.preprocessing import Preprocessor
from polymode.runs import tensors
from polymode.runs.config import RunConfig
from polymode.runs.folder import CHECKPOINT
from polymode.stored import by_name
from polymode.types import Task, View


class Estimate(NamedTuple):
    # From the seats' actions to normalised values.
    given: Callable[[Any], Float[Array, "env one_or_seat"]]
    # The policy's own actions; None if the value does not depend on any.
    greedy: Array | None
    memory: Any


class Estimator(eqx.Module):
    normaliser: Any

    def needs(self, task: Task) -> str | None:
        """The field of an `Observation` that it reads beside the agents' own, if any."""
        return None

    @abstractmethod
    def blank_memory(self, games: int) -> Any: ...

    @abstractmethod
    def step(self, view: View, memory: Any) -> Estimate: ...


def _central(task: Task) -> str | None:
    """What `central_inputs` reads."""
    return "state" if not task.standalone else "hidden" if task.spec.hidden_size else None


def _one_row(view: View) -> View:
    return jax.tree.map(lambda x: x[None], view)


class StateValues(Estimator):
    critic: Critic | RecurrentCritic

    def needs(self, task: Task) -> str | None:
        critic = self.critic.critic if isinstance(self.critic, RecurrentCritic) else self.critic
        return _central(task) if critic.central and critic.encoder is None else None

    def blank_memory(self, games: int) -> Any:
        return self.critic.blank_memory(games) if isinstance(self.critic, RecurrentCritic) else None

    def step(self, view: View, memory: Any) -> Estimate:
        if isinstance(self.critic, RecurrentCritic):
            values, memory = self.critic.unroll(_one_row(view), memory)
        else:
            values = self.critic(_one_row(view))
        return Estimate(lambda _: values[0], None, memory)


class SharedEncoderValues(Estimator):
    actor: StochasticActor
    head: MLP
    baseline: Callable[[Array, View], Array] = eqx.field(static=True)

    def blank_memory(self, games: int) -> Any:
        return self.actor.blank_memory(games)

    def step(self, view: View, memory: Any) -> Estimate:
        values = self.head(self.actor.unroll(_one_row(view), memory).hidden)[0, ..., 0]
        return Estimate(
            lambda _: self.baseline(values, view), None, self.actor.encode(view, memory)[1]
        )


class MixedValues(Estimator):
    actor: QActor

    def needs(self, task: Task) -> str | None:
        plain = type(self.actor.team.mixer) in (AdditiveMixer, IndependentMixer)
        return None if plain else _central(task)

    def blank_memory(self, games: int) -> Any:
        return self.actor.blank_memory(games)

    def step(self, view: View, memory: Any) -> Estimate:
        team = self.actor.team
        values, memory = team.step(view, memory)
        greedy = best_legal(values.q, view.legal)
        memory = team.remember(view, memory, greedy)
        return Estimate(lambda actions: team.mixer(values.q, actions, view), greedy, memory)


class JointActionValues(Estimator):
    actor: Actor
    critic: JointActionCritic

    def needs(self, task: Task) -> str | None:
        return "state" if self.critic.reads_state else None

    def blank_memory(self, games: int) -> Any:
        return self.actor.blank_memory(games)

    def step(self, view: View, memory: Any) -> Estimate:
        spec, situation = self.critic.task.spec, self.critic.situation(_one_row(view))[0]
        return Estimate(
            lambda actions: self.critic(situation, encode_actions(spec, view, actions)),
            *self.actor.play_given(view, memory, Noise()),
        )


class RecallingValues(Estimator):
    """Its memory is that of `estimator`, and the record."""

    estimator: Estimator
    preprocessor: Preprocessor = eqx.field(static=True)

    def needs(self, task: Task) -> str | None:
        return self.estimator.needs(task)

    def blank_memory(self, games: int) -> Any:
        return self.estimator.blank_memory(games), self.preprocessor.blank_record(games)

    def step(self, view: View, memory: Any) -> Estimate:
        view, record = self.preprocessor.recalled(view, memory[1])
        estimate = self.estimator.step(view, memory[0])
        return estimate._replace(memory=(estimate.memory, record))


def find_estimator(config: RunConfig, task: Task, actor: Actor, folder: Path | None) -> Estimator:
    """`actor` is without its input statistics."""
    if isinstance(actor, QActor):
        return MixedValues(actor.normaliser, actor)
    method = config.new_method(task)
    if isinstance(method, MADDPG):
        parts = _from_checkpoint(config, method, actor, folder, method.parts)
        return JointActionValues(parts[VALUE_SCALE], actor, parts["critic"])
    if isinstance(method, PPO):
        critic, normaliser = _from_checkpoint(
            config, method, actor, folder, lambda state: (state.critic.model, state.normaliser)
        )
        if isinstance(method, SharedEncoderPPO) and isinstance(actor, StochasticActor):
            return SharedEncoderValues(normaliser, actor, critic, method.baseline)
        if isinstance(critic, Critic | RecurrentCritic):
            return StateValues(normaliser, critic)
    raise UsageError(f"{config.method} has no critic or Q networks of a kind that polymode knows.")


def _from_checkpoint(
    config: RunConfig, method: Method, actor: Actor, folder: Path | None, pick: Callable[[Any], Any]
) -> Any:
    """What `pick` takes from the learner that was saved together with `actor`."""
    if folder is None or not (path := folder / CHECKPOINT).is_file():
        raise UsageError(
            f"The critic of {config.method} is only in the run's {CHECKPOINT}, and "
            f"{folder or 'this policy'} has none."
        )
    arrays, shapes = tensors.read_arrays(path, config)[0], method.state_shapes()
    names = [f"state.learner.{name}" for name in by_name(shapes)]
    names = jax.tree.unflatten(jax.tree.structure(shapes), names)

    def saved(name: str, like: Any) -> np.ndarray:
        if name not in arrays or arrays[name].shape != like.shape:
            raise UsageError(f"{path} has no {name} of the shape that this policy's task needs.")
        return arrays[name]

    theirs = jax.tree.map(saved, method.actor(names), method.actor(shapes))
    if not all(map(np.array_equal, jax.tree.leaves(theirs), jax.tree.leaves(actor))):
        raise UsageError(
            f"The critic in {path} belongs to other weights than this policy's. A run keeps only "
            "its latest critic: load the run again, without best=True."
        )
    return jax.device_put(jax.tree.map(saved, pick(names), pick(shapes)))

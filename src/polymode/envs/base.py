"""What a compiled environment provides: pure `reset`, `step` and `observe`."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Generic, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from polymode.types import Observation, Outcome, Spec

State = TypeVar("State")

# A behaviour figure is sum(numerators) / sum(denominators) over the episodes played.
Behaviour = dict[str, tuple[Float[Array, " env"], Float[Array, " env"]]]


class Environment(ABC, Generic[State]):
    """The rules of a task, for a batch of games at once.

    Every array in a state has the batch as its last axis, which lets a CPU work on many games with
    one instruction. Actions, observations and outcomes have it first. The time limit and automatic
    resets are added from outside. Observations may be bool or small integers, to be stored small.
    """

    #: Raised whenever a change of rules or observations would change a trained policy's score.
    version: ClassVar[int] = 1
    spec: Spec
    #: Whether the rules say what an action out of range does, so that none need be refused.
    rules_on_any_action: ClassVar[bool] = False
    #: Whether all that it shows is whole numbers from 0 to 255, whatever their type.
    shows_bytes: bool = False

    @abstractmethod
    def reset(self, key: PRNGKeyArray, games: int) -> State:
        """The first state of this many games."""

    @abstractmethod
    def step(
        self, state: State, actions: Int[Array, "env agent"], key: PRNGKeyArray
    ) -> tuple[State, Outcome]:
        """Play one step. The action of an agent that sits out is ignored, whatever its value."""

    @abstractmethod
    def observe(self, state: State) -> Observation:
        """What each agent sees and may do, and the global state."""

    def observe_mover(self, state: State) -> tuple[Observation, Int[Array, " env"]]:
        """In a turn-based game: the mover's row alone (an agent axis of 1), and who that is."""
        return select_mover(self.observe(state))

    def scale_state(self, state: Array) -> Array:
        """The observed global state as critics and mixers should read it, with values near 1."""
        return state

    def behaviour(self, state: State) -> Behaviour:
        """Figures that describe how an episode was played, read from its final state."""
        return {}

    def label(self, state: State) -> dict[str, Bool[Array, " env"]]:
        """For each mode by name, which episodes it describes, read from their final states."""
        return {}


class SingleGame(Environment[State]):
    """An environment written for one game, without any batch axis, and batched by `vmap`."""

    @abstractmethod
    def reset_one(self, key: PRNGKeyArray) -> State:
        """The first state of a game, as any tree of arrays."""

    @abstractmethod
    def step_one(
        self, state: State, actions: Int[Array, " agent"], key: PRNGKeyArray
    ) -> tuple[State, Outcome]:
        """The next state, and what the step earned. The time limit is applied from outside."""

    @abstractmethod
    def observe_one(self, state: State) -> Observation:
        """What each agent sees and may do, and the global state."""

    def reset(self, key: PRNGKeyArray, games: int) -> State:
        return jax.vmap(self.reset_one, out_axes=-1)(jax.random.split(key, games))

    def step(
        self, state: State, actions: Int[Array, "env agent"], key: PRNGKeyArray
    ) -> tuple[State, Outcome]:
        keys = jax.random.split(key, len(actions))
        return jax.vmap(self.step_one, (-1, 0, 0), (-1, 0))(state, actions, keys)

    def observe(self, state: State) -> Observation:
        return jax.vmap(self.observe_one, -1)(state)


def ending(reward: Any, terminated: Any, won: Any = False) -> Outcome:
    """The outcome of a step in a game that leaves truncation to the time limit."""
    reward = jnp.asarray(reward, jnp.float32)
    terminated = jnp.broadcast_to(jnp.asarray(terminated, bool), reward.shape)
    return Outcome(
        reward, terminated, jnp.zeros_like(terminated), terminated & jnp.asarray(won, bool)
    )


def select_mover(seen: Observation) -> tuple[Observation, Int[Array, " env"]]:
    """Cut an observation of every agent down to the one that has legal actions."""
    mover = seen.legal.any(-1).argmax(-1)

    def pick(rows: Array) -> Array:
        return jnp.take_along_axis(rows, mover[:, None, None], axis=1)

    hidden = None if seen.hidden is None else pick(seen.hidden)
    return Observation(pick(seen.obs), pick(seen.legal), seen.state, hidden), mover

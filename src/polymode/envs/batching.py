"""A batch of games with a time limit and automatic resets."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Int, PRNGKeyArray

from polymode.envs.base import Environment
from polymode.errors import UsageError
from polymode.randomness import as_key
from polymode.stored import stored_as
from polymode.types import Observation, Outcome, Spec


@stored_as(games="games", clock="clock", key="key")
class BatchState(NamedTuple):
    games: Any
    clock: Int[Array, " env"]
    key: PRNGKeyArray


def checked_actions(spec: Spec, games: int, actions: ArrayLike) -> Array:
    try:
        actions, expected = jnp.asarray(actions), (games, spec.agents, *spec.action_shape)
    except (TypeError, ValueError):
        raise UsageError(f"Actions must be an array, not {type(actions).__name__}.") from None
    continuous = spec.action_kind == "continuous"
    if actions.shape != expected or not (continuous or jnp.issubdtype(actions.dtype, jnp.integer)):
        raise UsageError(
            f"Actions must be {'numbers' if continuous else 'integers'} of shape "
            f"[batch, agent{', part' * len(spec.action_shape)}] = {expected}, "
            f"not {actions.dtype} of shape {actions.shape}."
        )
    return actions.astype(spec.action_dtype)


def check_range(spec: Spec, actions: np.ndarray, acting: Callable[[], Any]) -> None:
    """An agent that sits out may be given anything, so `acting` is asked only if it matters."""
    if spec.action_kind == "continuous":
        outside = ~np.isfinite(actions) & spec.all_legal()
    else:
        counts = spec.all_legal().reshape(*actions.shape[1:], -1).sum(-1)
        outside = ((actions < 0) | (actions >= counts)) & (counts > 0)
    outside = outside.reshape(*actions.shape[:2], -1).any(-1)
    if outside.any() and (outside := outside & np.asarray(acting())).any():
        game, agent = np.argwhere(outside)[0]
        choices = spec.action_choices or spec.action_counts
        has = (
            "finite numbers" if spec.action_bounds else f"{choices[agent]} actions, counted from 0"
        )
        raise UsageError(
            f"Agent {agent} of game {game} cannot play {actions[game, agent]}: it takes {has}."
        )


class Batch:
    """`num_envs` games of one environment. Every method here is pure and works under `jax.jit`."""

    def __init__(self, rules: Environment, num_envs: int) -> None:
        self.rules = rules
        self.spec = rules.spec
        self.num_envs = num_envs
        self._reset = jax.jit(self._start_and_observe)
        self._legal = jax.jit(lambda state: rules.observe(state.games).legal)
        # The state that was last given out and its legal actions, to spare observing it again.
        self._latest: tuple[Any, Any] = None, None
        self._step = jax.jit(self._advance_and_observe)

    def reset(self, key: PRNGKeyArray | int) -> tuple[BatchState, Observation]:
        """Start every game, from a JAX key or an integer seed."""
        return self._noted(self._reset(as_key(key)))

    def step(
        self, state: BatchState, actions: ArrayLike
    ) -> tuple[BatchState, Observation, Outcome]:
        """Play one step. Where an episode ends, the observation is the next episode's first."""
        actions = checked_actions(self.spec, self.num_envs, actions)
        traced = any(isinstance(x, jax.core.Tracer) for x in (actions, state.clock))
        if not traced and not self.rules.rules_on_any_action:
            check_range(self.spec, np.asarray(actions), lambda: self._acting(state))
        return self._noted(self._step(state, actions))

    def close(self) -> None:
        """It holds nothing. This is here so that code can treat hosted games alike."""

    def start(self, key: PRNGKeyArray) -> BatchState:
        key, deal = jax.random.split(key)
        games = self.rules.reset(deal, self.num_envs)
        return BatchState(games, jnp.zeros(self.num_envs, jnp.int32), key)

    def advance(
        self, state: BatchState, actions: Int[Array, "env agent"]
    ) -> tuple[BatchState, Outcome]:
        """Play one step without resetting, so that a final state can still be observed."""
        key, chance = jax.random.split(state.key)
        games, outcome = self.rules.step(state.games, actions, chance)
        clock = state.clock + 1
        truncated = (outcome.truncated | (clock >= self.spec.max_steps)) & ~outcome.terminated
        return BatchState(games, clock, key), outcome._replace(truncated=truncated)

    def restart(self, state: BatchState, which: Bool[Array, " env"]) -> BatchState:
        """Begin a new episode in the chosen games."""
        fresh = self.start(state.key)
        games = jax.tree.map(lambda new, old: jnp.where(which, new, old), fresh.games, state.games)
        return BatchState(games, jnp.where(which, 0, state.clock), fresh.key)

    def observe(self, state: BatchState) -> Observation:
        """The standard observation, in float32."""
        seen = self.rules.observe(state.games)
        return seen._replace(obs=seen.obs.astype(jnp.float32), state=seen.state.astype(jnp.float32))

    def _noted(self, result: Any) -> Any:
        if not isinstance(result[0].clock, jax.core.Tracer):
            self._latest = result[0], result[1].legal
        return result

    def _acting(self, state: BatchState) -> Any:
        latest, legal = self._latest
        return np.asarray(legal if state is latest else self._legal(state)).any(-1)

    def _start_and_observe(self, key: PRNGKeyArray) -> tuple[BatchState, Observation]:
        state = self.start(key)
        return state, self.observe(state)

    def _advance_and_observe(
        self, state: BatchState, actions: Array
    ) -> tuple[BatchState, Observation, Outcome]:
        state, outcome = self.advance(state, actions)
        state = self.restart(state, outcome.terminated | outcome.truncated)
        return state, self.observe(state), outcome


def one_game(games: Any, index: int) -> Any:
    """The state of one game of a batch."""

    def own(leaf: Array) -> Any:
        # NumPy slices faster, but cannot hold a random key.
        is_key = jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)
        return (leaf if is_key else np.asarray(leaf))[..., index]

    return jax.tree.map(own, games)

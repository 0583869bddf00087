"""A policy's values as pure functions, in the reward's units."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from polymode.envs.base import Environment
from polymode.envs.family import CUSTOM
from polymode.errors import UsageError
from polymode.nets.actors.base import Actor
from polymode.nets.scaling import InputStatistics, standardised
from polymode.play.arguments import Arguments
from polymode.play.estimators import Estimate, Estimator, RecallingValues, find_estimator
from polymode.play.memory import MemoryLayout
from polymode.play.preprocessing import Preprocessor
from polymode.play.wrappers import unwrapped
from polymode.runs.config import RunConfig
from polymode.types import View

_NEEDED = {"state": "the global state", "hidden": "the facts that the agents cannot see"}


class ValueFunction(eqx.Module):
    """A pytree like `PurePolicy`. Its memory is its own, and not that of `act`."""

    estimator: Estimator
    statistics: InputStatistics | None
    preprocessor: Preprocessor = eqx.field(static=True)
    scale_state: Callable[[Array], Array] | None = eqx.field(static=True)

    def blank_memory(self, *batch: int) -> Float[Array, "*batch row size"] | None:
        return self._layout.blank(*batch)

    def values(
        self,
        obs: ArrayLike,
        legal: ArrayLike | None = None,
        memory: ArrayLike | None = None,
        *,
        state: ArrayLike | None = None,
        hidden: ArrayLike | None = None,
        actions: ArrayLike | None = None,
    ) -> tuple[Float[Array, "*batch agent"], Array | None]:
        """The team's return to come, by each agent's estimate, which a central one makes alike."""
        given = Arguments(self.preprocessor, obs, legal)
        _, estimate, chosen = self._step(given, memory, state, hidden, actions)
        values = self.estimator.normaliser.denormalise(estimate.given(chosen))
        values = jnp.broadcast_to(values, (given.games, given.spec.agents))
        return given.as_given((values, self._layout.pack(estimate.memory)))

    def action_values(
        self,
        obs: ArrayLike,
        legal: ArrayLike | None = None,
        memory: ArrayLike | None = None,
        *,
        state: ArrayLike | None = None,
        hidden: ArrayLike | None = None,
        actions: ArrayLike | None = None,
    ) -> tuple[Float[Array, "*batch agent action"], Array | None]:
        """The value if one agent took each action, and the rest `actions` or their greedy ones."""
        given = Arguments(self.preprocessor, obs, legal)
        view, estimate, chosen = self._step(given, memory, state, hidden, actions)
        if chosen is None:
            raise UsageError("This policy's critic gives no action a value. Use `values`.")
        if given.spec.action_kind != "discrete":
            raise UsageError("Continuous actions cannot be listed. Pass `actions` to `values`.")
        seats = jnp.arange(chosen.shape[-1])

        def deviating(seat: Array, action: Array) -> Array:
            values = estimate.given(jnp.where(seats == seat, action, chosen))
            return jnp.broadcast_to(values, view.agent.shape)[:, seat]

        each = jax.vmap(jax.vmap(deviating, (None, 0), 1), (0, None), 1)
        values = self.estimator.normaliser.denormalise(each(seats, jnp.arange(given.spec.actions)))
        values = jnp.where(given.legal, values, -jnp.inf)
        return given.as_given((values, self._layout.pack(estimate.memory)))

    @property
    def _layout(self) -> MemoryLayout:
        return MemoryLayout(self.estimator, self.preprocessor.task.seats)

    def _step(
        self, given: Arguments, memory: Any, state: Any, hidden: Any, actions: Any
    ) -> tuple[View, Estimate, Array | None]:
        spec, needed = given.spec, self.estimator.needs(self.preprocessor.task)
        if needed and {"state": state, "hidden": hidden}[needed] is None:
            raise UsageError(
                f"This policy's values read {_NEEDED[needed]}: pass {needed}=seen.{needed}."
            )
        if state is None:
            # So that a network that reads it after all cannot give a plausible number.
            state = jnp.full((given.games, spec.state_size), jnp.nan)
        else:
            state = given.rows("state", state, spec.state_size).astype(jnp.float32)
            state = state if self.scale_state is None else self.scale_state(state)
        if hidden is not None:
            hidden = given.rows("hidden", hidden, spec.agents, spec.hidden_size) != 0
        view = standardised(given.view(state, hidden), self.statistics)
        estimate = self.estimator.step(view, given.memory(self._layout, memory))
        if actions is None:
            return view, estimate, estimate.greedy
        if estimate.greedy is None:
            raise UsageError("This policy's critic gives no action a value. Leave `actions` out.")
        return view, estimate, given.actions(view, actions)


def open_values(
    config: RunConfig, preprocessor: Preprocessor, actor: Actor, folder: Path | None
) -> ValueFunction:
    if preprocessor.latents:
        raise UsageError("This policy draws a latent, without which it has no values.")
    actor, statistics = unwrapped(actor)
    estimator = find_estimator(config, preprocessor.task, actor, folder)
    if preprocessor.record:
        estimator = RecallingValues(estimator.normaliser, estimator, preprocessor)
    return ValueFunction(estimator, statistics, preprocessor, _state_scaling(config))


def _state_scaling(config: RunConfig) -> Callable[[Array], Array] | None:
    """A built-in environment's own. Adapters, which all take options, have none."""
    definition = config.environment
    if definition.options or definition.names_code or definition.family == CUSTOM:
        return None
    rules = config.rules()
    return rules.scale_state if isinstance(rules, Environment) else None

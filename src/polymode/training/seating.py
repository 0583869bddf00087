"""Between an environment's agents and a method's seats."""

from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from polymode.envs.base import Environment, select_mover
from polymode.methods.settings import Settings
from polymode.types import Features, Observation, Spec, Task, View


@dataclass(frozen=True)
class Seating:
    spec: Spec
    features: Features | None
    mover_only: bool

    @classmethod
    def chosen(cls, spec: Spec, features: Features | None, settings: Settings) -> "Seating":
        mover_only = spec.turn_based and not settings.watches_off_turn
        return cls(spec, features if settings.features else None, mover_only)

    @property
    def task(self) -> Task:
        seats = 1 if self.mover_only else self.spec.agents
        if self.features is None:
            return Task(self.spec, seats)
        features = self.features
        return Task(self.spec, seats, features.size, features.obs_scale, features.cues)

    def look(self, rules: Environment, games: Any, first: Bool[Array, " env"]) -> View:
        seen, mover = (
            rules.observe_mover(games) if self.mover_only else (rules.observe(games), None)
        )
        return self._view(seen._replace(state=rules.scale_state(seen.state)), mover, first)

    def read(self, seen: Observation, first: Bool[Array, " env"]) -> View:
        """The view of an observation that came from outside."""
        if self.mover_only:
            return self._view(*select_mover(seen), first)
        return self._view(seen, None, first)

    def team_actions(self, view: View, actions: Int[Array, "env seat"]) -> Int[Array, "env agent"]:
        """One action an agent, and -1 for those that sit out."""
        actions = jnp.where(view.acting, actions, -1)
        if self.mover_only:
            return jnp.where(view.agent == jnp.arange(self.spec.agents), actions, -1)
        return actions

    def blank_memory(self, games: int, size: int) -> Float[Array, "env seat memory"]:
        return jnp.zeros((games, self.task.seats, size))

    def _view(self, seen: Observation, mover: Array | None, first: Array) -> View:
        rows = seen.obs.shape[:2]
        agent = jnp.arange(rows[1]) if mover is None else mover[:, None]
        derived = jnp.zeros((*rows, 0)) if self.features is None else self.features(seen.obs)
        return View(
            seen.obs,
            jnp.round(derived * 255).astype(jnp.uint8),
            seen.legal,
            jnp.broadcast_to(agent, rows).astype(jnp.int8),
            seen.state,
            seen.hidden,
            first,
        )

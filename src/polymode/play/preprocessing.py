"""From an environment's observations to a method's views, and its actions back."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Shaped, UInt8

from polymode.envs.base import Environment, select_mover
from polymode.envs.features import Features, Record
from polymode.fusion import apart, written
from polymode.nets.actions import in_own_units, per_action
from polymode.runs.config import RunConfig
from polymode.spec import Scales
from polymode.types import Cue, Observation, Spec, Task, View

# No standardised input strays further than this.
INPUT_LIMIT = 10.0


@dataclass(frozen=True)
class Preprocessor:
    spec: Spec
    features: Features | None
    # Frozen ones. Running statistics belong to the actor.
    scales: Scales | None
    mover_only: bool
    latents: int = 0
    byte_scale: float | None = None
    record: Record | None = None

    @classmethod
    def of(cls, config: RunConfig) -> "Preprocessor":
        settings, spec = config.settings, config.spec
        mover_only = spec.turn_based and not settings.watches_off_turn
        scales = config.scales
        byte_scale = scales.byte_scale if scales else None
        frozen = None if scales and (scales.running or byte_scale) else scales
        features = config.features()
        record = features.record() if features and settings.recall else None
        return cls(spec, features, frozen, mover_only, settings.latents, byte_scale, record)

    @property
    def task(self) -> Task:
        seats = 1 if self.mover_only else self.spec.agents
        scale = self.byte_scale or 1.0
        if self.features is None:
            return Task(self.spec, seats, obs_scale=scale, latents=self.latents)
        features = self.features
        size, cues = features.size, features.cues
        if self.record:
            roles = 1 + max((cue.role for cue in cues), default=-1)
            size, start = size + self.record.size, self._record_start
            cues = (*cues, *(Cue(a, start + f, roles + r) for a, f, r in self.record.cues()))
        layout = size, scale * features.obs_scale, cues, features.central
        return Task(self.spec, seats, *layout, features.standalone, features.points, self.latents)

    @property
    def _record_start(self) -> int:
        """It stands after the features that networks read, and before those that point."""
        assert self.features is not None
        return self.features.size - self.features.points * self.spec.actions

    def blank_record(self, games: int) -> UInt8[Array, "env seat size"] | None:
        if self.record is None:
            return None
        return jnp.zeros((games, self.task.seats, self.record.size), jnp.uint8)

    def recalled(
        self, view: View, record: Array | None, alone: bool = False
    ) -> tuple[View, Array | None]:
        """The view with its record filled in, from that of the step before; and that record.

        A single seat goes from mover to mover, unless one agent plays `alone` in it.
        """
        if self.record is None or record is None:
            return view, None
        before = jnp.where(view.first[:, None, None], 0, record)
        before, derived = (x.reshape(-1, x.shape[-1]) for x in (before, view.derived))
        passed = self.mover_only and not alone
        record = written(self.record.after(before, derived, passed).reshape(record.shape))
        return self.showing(view, record), record

    def showing(self, view: View, record: Array) -> View:
        at = 0, 0, self._record_start
        return view._replace(derived=jax.lax.dynamic_update_slice(view.derived, record, at))

    def look(self, rules: Environment, games: Any, first: Bool[Array, " env"]) -> View:
        seen, mover = (
            rules.observe_mover(games) if self.mover_only else (rules.observe(games), None)
        )
        view = self._view(seen._replace(state=rules.scale_state(seen.state)), mover, first)
        if self.byte_scale and rules.shows_bytes:
            return view._replace(obs=view.obs.astype(jnp.uint8), state=view.state.astype(jnp.uint8))
        return view

    def read(self, seen: Observation, first: Bool[Array, " env"]) -> View:
        """The view of an observation that came from outside."""
        if self.mover_only:
            return self._view(*select_mover(seen), first)
        return self._view(seen, None, first)

    def reread(self, plain: View) -> View:
        """The view of what a preprocessor without features or scales shows."""
        seen = Observation(plain.obs, plain.legal, plain.state, plain.hidden)
        if self.mover_only and plain.agent.shape[-1] == 1:
            return self._view(seen, plain.agent[:, 0], plain.first)
        return self.read(seen, plain.first)

    @property
    def absent(self) -> float:
        """What a log of actions holds for an agent that sat out."""
        return np.nan if self.spec.action_kind == "continuous" else -1

    def team_actions(self, view: View, actions: Array) -> Shaped[Array, "env agent *part"]:
        """One action an agent. For those that sit out it is -1, or zeros if continuous."""
        logged = self.logged(view, actions)
        return jnp.nan_to_num(logged) if self.spec.action_kind == "continuous" else logged

    def logged(self, view: View, actions: Array) -> Shaped[Array, "env agent *part"]:
        acting = view.acting & (view.agent == jnp.arange(self.spec.agents))
        if self.spec.action_kind == "continuous":
            actions = in_own_units(self.spec, actions)
        return jnp.where(per_action(self.spec, acting), actions, self.absent)

    def _view(self, seen: Observation, mover: Array | None, first: Array) -> View:
        rows = seen.obs.shape[:2]
        agent = jnp.arange(rows[1]) if mover is None else mover[:, None]
        derived = jnp.zeros((*rows, 0)) if self.features is None else self.features(seen.obs)
        derived = written(as_bytes(derived))
        if (blank := self.blank_record(rows[0])) is not None:
            read, pointing = jnp.split(derived, [self._record_start], -1)
            derived = jnp.concatenate([read, blank, pointing], -1)
        obs, state = seen.obs, seen.state
        if (scales := self.scales) is not None:
            obs = _standardised(obs, scales.obs_centre, scales.obs_size)
            # A saved policy is given no state, or that of another environment.
            if state.shape[-1] == self.spec.state_size:
                state = _standardised(state, scales.state_centre, scales.state_size)
        # Each is made once, or XLA repeats its transposition for the network and for the rollout.
        return View(
            apart(lambda: obs),
            derived,
            written(seen.legal),
            jnp.broadcast_to(agent, rows).astype(jnp.int8),
            state,
            seen.hidden,
            first,
        )


def as_bytes(derived: Array) -> Array:
    # Fractions such as 3/10 fall halfway between two levels. Without the nudge their last bit
    # would decide, and that differs between XLA and ONNX runtimes.
    return jnp.round(derived * 255 + 1e-3).astype(jnp.uint8)


def _standardised(values: Array, centre: tuple[float, ...], size: tuple[float, ...]) -> Array:
    scaled = (values - np.array(centre, np.float32)) / np.array(size, np.float32)
    # An infinity stays, so that training can name it.
    return jnp.where(jnp.isinf(values), values, scaled.clip(-INPUT_LIMIT, INPUT_LIMIT))

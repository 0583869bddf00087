"""A team that never samples."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Float

from polymode.nets.actions import bounded
from polymode.nets.actors.base import Actor, Noise
from polymode.nets.actors.stochastic import IndependentActor
from polymode.stored import stored_as
from polymode.types import View


@stored_as(network="network")
class DeterministicActor(Actor):
    """Always plays its highest logit, or its mean squashed into the bounds."""

    network: IndependentActor

    def blank_memory(self, games: int) -> Any:
        return self.network.blank_memory(games)

    def play_given(self, view: View, memory: Any, noise: Noise) -> tuple[Array, Any]:
        actions, memory = self.network.play_given(view, memory, Noise())
        continuous = self.network.spec.action_kind == "continuous"
        return self.squashed(actions, view) if continuous else actions, memory

    def squashed(self, means: Array, view: View) -> Float[Array, "*batch seat part"]:
        actions = jnp.where(bounded(self.network.spec, view), jnp.tanh(means), means)
        return jnp.where(view.legal, actions, 0)

"""A network for each strategy, so that what one learns first does not decide for the others."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from numpy.random import Generator

from polymode.nets.actors.stochastic import IndependentActor, StochasticActor
from polymode.nets.config import NetworkConfig
from polymode.nets.routing import routed
from polymode.nets.torso import Torso
from polymode.stored import stored_as
from polymode.types import Task, View


@stored_as(networks="networks")
class SeparateStrategies(StochasticActor):
    """Each game passes through its own strategy's network alone."""

    networks: tuple[IndependentActor, ...]

    def __init__(self, task: Task, config: NetworkConfig, rng: Generator) -> None:
        alone = replace(task, latents=0)
        self.networks = tuple(IndependentActor(alone, config, rng) for _ in range(task.latents))

    @property  # type: ignore[misc]
    def torso(self) -> Torso:  # type: ignore[override]
        return self.networks[0].torso

    @property
    def codes(self) -> np.ndarray:
        """Equal only for a strategy and its copies."""
        return np.array([jax.tree.leaves(own.head)[0] for own in self.networks])

    def reordered(self, order: Sequence[int]) -> "SeparateStrategies":
        networks = tuple(jax.tree.map(jnp.copy, self.networks[index]) for index in order)
        return eqx.tree_at(lambda own: own.networks, self, networks)

    draw, decide = IndependentActor.draw, IndependentActor.decide
    conditional, distributions = IndependentActor.conditional, IndependentActor.distributions

    def logits(self, views: View, memory: Any) -> Array:
        return jax.lax.scan(lambda own, view: self.encode(view, own)[::-1], memory, views)[1]

    def encode(self, view: View, memory: Any) -> tuple[Array, Any]:
        assert view.latent is not None
        inputs = view._replace(latent=None), memory
        return routed(IndependentActor.encode, self.networks, view.latent.argmax(-1), *inputs)

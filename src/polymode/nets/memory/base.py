"""A recurrent layer, after the hidden layers of any method's agents."""

from abc import abstractmethod
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float
from numpy.random import Generator

from polymode.nets.config import NetworkConfig
from polymode.types import Task


def blanked(state: Any, first: Bool[Array, " env"]) -> Any:
    """Zeros in the games whose episode begins."""

    def blank(leaf: Array) -> Array:
        return jnp.where(first.reshape(-1, *[1] * (leaf.ndim - 1)), jnp.zeros_like(leaf), leaf)

    return jax.tree.map(blank, state)


class Memory(eqx.Module):
    """Its state is any pytree of arrays with the game as their first axis. Zeros are blank."""

    @abstractmethod
    def __init__(self, task: Task, config: NetworkConfig, rng: Generator) -> None: ...

    @abstractmethod
    def blank(self, games: int, seats: int) -> Any: ...

    @abstractmethod
    def step(
        self, inputs: Float[Array, "env seat size"], state: Any
    ) -> tuple[Float[Array, "env seat width"], Any]:
        """The outputs and the next state."""

    def unroll(
        self, inputs: Float[Array, "time env seat size"], state: Any, first: Bool[Array, "time env"]
    ) -> tuple[Float[Array, "time env seat width"], Any]:
        """Every step's outputs and the last state. Override it where there is a parallel form."""

        def step(state: Any, row: tuple[Array, Array]) -> tuple[Any, Array]:
            return self.step(row[0], blanked(state, row[1]))[::-1]

        return jax.lax.scan(step, state, (inputs, first))[::-1]

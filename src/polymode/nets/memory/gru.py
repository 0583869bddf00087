"""The gated recurrent unit (Cho et al., 2014)."""

import jax
import jax.numpy as jnp
from jaxtyping import Array
from numpy.random import Generator

from polymode.nets.config import NetworkConfig
from polymode.nets.layers import Dense
from polymode.nets.memory.base import Memory
from polymode.stored import stored_as
from polymode.types import Task


@stored_as(from_input="from_input", from_memory="from_memory")
class GRU(Memory):
    from_input: Dense
    from_memory: Dense

    def __init__(self, task: Task, config: NetworkConfig, rng: Generator) -> None:
        self.from_input = Dense(config.width, 3 * config.width, rng, config.copies)
        self.from_memory = Dense(config.width, 3 * config.width, rng, config.copies)

    def blank(self, games: int, seats: int) -> Array:
        return jnp.zeros((games, seats, self.from_memory.weight.shape[1]))

    def step(self, inputs: Array, state: Array) -> tuple[Array, Array]:
        """`inputs` have been through `from_input`."""
        reset_x, keep_x, new_x = jnp.split(inputs, 3, -1)
        reset_m, keep_m, new_m = jnp.split(self.from_memory(state), 3, -1)
        keep = jax.nn.sigmoid(keep_x + keep_m)
        new = jnp.tanh(new_x + jax.nn.sigmoid(reset_x + reset_m) * new_m)
        state = keep * state + (1 - keep) * new
        return state, state

    def unroll(self, inputs: Array, state: Array, first: Array) -> tuple[Array, Array]:
        # One large product outside the loop is faster than a small one each step.
        return super().unroll(self.from_input(inputs), state, first)

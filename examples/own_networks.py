"""An encoder, a memory and a mixer. The first two work in every method.

polymode train bridge pg-id --set encoder=examples/own_networks.py:CommNet
polymode train bridge vdn --set network=examples/own_networks.py:LSTM
polymode train bridge examples/own_networks.py:WeightedSum
"""

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array
from numpy.random import Generator

from polymode import parts
from polymode.nets.config import NetworkConfig
from polymode.nets.layers import Dense
from polymode.types import Task, View


class CommNet(parts.Encoder):
    """Each agent also reads the mean of the team's embeddings (Sukhbaatar et al., 2016)."""

    embed: Dense
    task: Task = eqx.field(static=True)

    def __init__(self, task: Task, config: NetworkConfig, rng: Generator) -> None:
        self.task = task
        self.embed = Dense(parts.seat_size(task), config.width, rng, config.copies)

    def __call__(self, views: View) -> Array:
        own = jnp.tanh(self.embed(parts.seat_inputs(self.task, views), views.agent))
        message = jnp.broadcast_to(own.mean(-2, keepdims=True), own.shape)
        return jnp.concatenate([own, message], -1)


class LSTM(parts.Memory):
    """Long short-term memory (Hochreiter and Schmidhuber, 1997)."""

    gates: Dense
    width: int = eqx.field(static=True)

    def __init__(self, task: Task, config: NetworkConfig, rng: Generator) -> None:
        self.width = config.width
        self.gates = Dense(2 * config.width, 4 * config.width, rng, config.copies)

    def blank(self, games: int, seats: int) -> dict:
        return {name: jnp.zeros((games, seats, self.width)) for name in ("hidden", "cell")}

    def step(self, inputs: Array, state: dict) -> tuple[Array, dict]:
        gates = self.gates(jnp.concatenate([inputs, state["hidden"]], -1))
        write, keep, read, new = jnp.split(gates, 4, -1)
        cell = jax.nn.sigmoid(keep + 1) * state["cell"] + jax.nn.sigmoid(write) * jnp.tanh(new)
        hidden = jax.nn.sigmoid(read) * jnp.tanh(cell)
        return hidden, {"hidden": hidden, "cell": cell}


class WeightedSum(parts.Mixer):
    """The state gives each agent's value a positive weight, and the team's a bias."""

    network: parts.MLP
    task: Task = eqx.field(static=True)

    def __init__(self, task: Task, width: int, rng: Generator) -> None:
        self.task = task
        self.network = parts.MLP(parts.central_size(task), task.seats + 1, width, 1, rng)

    def __call__(self, q: Array, actions: Array, view: View) -> Array:
        made = self.network(parts.central_inputs(self.task, view))
        weighted = jnp.abs(made[..., 1:]) * parts.chosen_values(q, actions, view)
        return made[..., :1] + weighted.sum(-1, keepdims=True)

"""Value networks for the actor-critic methods."""

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float
from numpy.random import Generator

from polymode.nets.inputs import (
    central_inputs,
    central_size,
    flatten_seats,
    seat_inputs,
    seat_size,
    with_latent,
)
from polymode.nets.layers import MLP, Dense, activate
from polymode.stored import stored_as
from polymode.types import Task, View


@stored_as(network="network")
class Critic(eqx.Module):
    """One value for the team from the global state, or one a seat from its own observation."""

    network: MLP
    task: Task = eqx.field(static=True)
    central: bool = eqx.field(static=True)

    def __init__(self, task: Task, width: int, depth: int, central: bool, rng: Generator) -> None:
        self.task, self.central = task, central
        size = central_size(task) if central else seat_size(task) + task.spec.agents + task.latents
        self.network = MLP(size, 1, width, depth, rng, gain=0.1)

    def __call__(self, view: View) -> Float[Array, "*batch one_or_seat"]:
        if self.central:
            return self.network(central_inputs(self.task, view))
        return self.network(with_latent(seat_inputs(self.task, view, named=True), view))[..., 0]


@stored_as(from_observations="from_observations", from_actions="from_actions", rest="rest")
class JointActionCritic(eqx.Module):
    """The value of a joint action, from every seat's observation and perhaps the global state."""

    from_observations: Dense
    # One copy a seat, so that swapping one seat's action does not need the others' again.
    from_actions: Dense
    rest: MLP
    task: Task = eqx.field(static=True)
    reads_state: bool = eqx.field(static=True)

    def __init__(self, task: Task, width: int, reads_state: bool, rng: Generator) -> None:
        self.task, self.reads_state = task, reads_state
        actions = task.spec.actions
        size = task.seats * seat_size(task) + reads_state * task.spec.state_size
        self.from_observations = Dense(size + task.latents, width, rng)
        self.from_actions = Dense(actions, width, rng, task.seats)
        self.rest = MLP(width, 1, width, 1, rng, gain=0.1)

    def situation(self, view: View) -> Float[Array, "*batch width"]:
        inputs = flatten_seats(seat_inputs(self.task, view))
        if self.reads_state:
            inputs = jnp.concatenate([inputs, view.state * self.task.obs_scale], -1)
        return self.from_observations(with_latent(inputs, view))

    def __call__(
        self, situation: Array, actions: Float[Array, "*batch seat action"]
    ) -> Float[Array, "*batch 1"]:
        return self.rest(activate(situation + self.from_actions(actions).sum(-2)))

    def each_deviating(
        self, situation: Array, taken: Array, proposed: Array
    ) -> Float[Array, "*batch seat"]:
        """For each seat, the value if it alone played its proposed action."""
        effects = self.from_actions(taken)
        others = (situation + effects.sum(-2))[..., None, :] - effects
        return self.rest(activate(others + self.from_actions(proposed)))[..., 0]

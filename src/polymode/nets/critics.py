"""Value networks for policy gradient."""

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from polymode.nets.inputs import central_inputs, central_size, identities, seat_inputs, seat_size
from polymode.nets.layers import MLP
from polymode.types import Task, View


class Critic(eqx.Module):
    """One value for the team from the global state, or one a seat from its own observation."""

    network: MLP
    task: Task = eqx.field(static=True)
    central: bool = eqx.field(static=True)

    def __init__(
        self, task: Task, width: int, depth: int, central: bool, key: PRNGKeyArray
    ) -> None:
        self.task, self.central = task, central
        size = central_size(task) if central else seat_size(task) + task.spec.agents
        self.network = MLP(size, 1, width, depth, key, gain=0.1)

    def __call__(self, view: View) -> Float[Array, "*batch one_or_seat"]:
        if self.central:
            return self.network(central_inputs(self.task, view))
        own = jnp.concatenate([seat_inputs(self.task, view), identities(self.task, view)], -1)
        return self.network(own)[..., 0]

"""A critic for each strategy. A shared one steers them all to the routine that is found first."""

from collections.abc import Sequence

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from polymode.nets.critics import Critic
from polymode.nets.routing import routed
from polymode.stored import stored_as
from polymode.types import View


@stored_as(networks="networks")
class SeparateCritics(eqx.Module):
    networks: tuple[Critic, ...]

    def __call__(self, view: View) -> Float[Array, "*batch one_or_seat"]:
        batch = view.first.shape
        rows = jax.tree.map(lambda x: x.reshape(view.first.size, *x.shape[len(batch) :]), view)
        strategy = rows.latent.argmax(-1)
        values = routed(Critic.__call__, self.networks, strategy, rows._replace(latent=None))
        return values.reshape(*batch, -1)

    def reordered(self, order: Sequence[int]) -> "SeparateCritics":
        return SeparateCritics(tuple(jax.tree.map(jnp.copy, self.networks[i]) for i in order))

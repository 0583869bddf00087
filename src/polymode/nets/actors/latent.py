"""Playing an actor whose inputs include a draw that the team shares for a whole episode."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from polymode.nets.actors.base import Actor, Noise
from polymode.nets.distributions import Distribution
from polymode.types import View


class LatentActor(Actor):
    """It keeps the latent in its memory, and draws one where that is blank."""

    actor: Actor
    latents: int = eqx.field(static=True)

    def blank_memory(self, games: int) -> tuple[Any, Array]:
        return self.actor.blank_memory(games), jnp.zeros((games, self.latents))

    def draw(self, view: View, key: PRNGKeyArray) -> Noise:
        own_key, key = jax.random.split(key)
        latent = jax.random.uniform(own_key, (len(view.first), self.latents))
        return self.actor.draw(view, key)._replace(latent=latent)

    def play_given(self, view: View, memory: Any, noise: Noise) -> tuple[Array, Any]:
        memory, latent = memory
        drawn = jax.nn.one_hot(0 if noise.latent is None else noise.latent.argmax(-1), self.latents)
        latent = jnp.where((view.first | (latent.sum(-1) == 0))[:, None], drawn, latent)
        actions, memory = self.actor.play_given(view._replace(latent=latent), memory, noise)
        return actions, (memory, latent)

    def remember(self, view: View, memory: Any, actions: Array) -> Any:
        return self.actor.remember(view, memory[0], actions), memory[1]


class PinnedActor(Actor):
    """It always plays one latent. That is data, so one compiled step serves them all."""

    actor: Actor
    latent: Float[Array, " latent"]

    def blank_memory(self, games: int) -> Any:
        return self.actor.blank_memory(games)

    def draw(self, view: View, key: PRNGKeyArray) -> Noise:
        return self.actor.draw(self._pinned(view), key)

    def play_given(self, view: View, memory: Any, noise: Noise) -> tuple[Array, Any]:
        return self.actor.play_given(self._pinned(view), memory, noise)

    @property
    def autoregressive(self) -> bool:
        return self.actor.autoregressive

    @property
    def random_order(self) -> bool:
        return self.actor.random_order

    def encode(self, view: View, memory: Any) -> tuple[Any, Any]:
        return self.actor.encode(self._pinned(view), memory)

    def conditional(self, view: View, encoding: Any, seat: Array, actions: Array) -> Distribution:
        return self.actor.conditional(self._pinned(view), encoding, seat, actions)

    def remember(self, view: View, memory: Any, actions: Array) -> Any:
        return self.actor.remember(self._pinned(view), memory, actions)

    def conclude(self, view: View, encoding: Any, memory: Any, actions: Array) -> Any:
        return self.actor.conclude(self._pinned(view), encoding, memory, actions)

    def _pinned(self, view: View) -> View:
        return view._replace(
            latent=jnp.broadcast_to(self.latent, (len(view.first), len(self.latent)))
        )


def each_strategy(actor: Actor) -> list[Actor]:
    """One actor for each of its latents, or else itself."""
    if not isinstance(actor, LatentActor):
        return [actor]
    return [PinnedActor(actor.actor, row) for row in jnp.eye(actor.latents)]

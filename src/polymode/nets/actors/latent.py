"""Playing an actor whose inputs include a draw that the team shares for a whole episode."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from polymode.nets.actors.base import Actor, Noise
from polymode.types import Task, View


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


def playable(task: Task, actor: Actor) -> Actor:
    """Outside training nothing else supplies the latent."""
    return LatentActor(actor, task.latents) if task.latents else actor

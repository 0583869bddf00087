"""Choosing among legal actions."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

_HALF_LOG_TWO_PI = math.log(2 * math.pi) / 2


def best_legal(
    scores: Float[Array, "*batch action"], legal: Bool[Array, "*batch action"]
) -> Int[Array, "*batch"]:
    """The legal action with the highest score; 0 where none is legal."""
    lowest = jnp.finfo(scores.dtype).min
    return jnp.where(legal, jnp.maximum(scores, lowest), -jnp.inf).argmax(-1)


def value_of(values: Float[Array, "*batch action"], actions: Int[Array, "*batch"]) -> Array:
    """Each action's entry, and 0 for an action out of range. Its gradient needs no scatter."""
    chosen = actions[..., None] == jnp.arange(values.shape[-1])
    return jnp.where(chosen, values, 0).sum(-1)


def epsilon_greedy(
    greedy: Int[Array, "*batch"],
    legal: Bool[Array, "*batch action"],
    epsilon: Array | float,
    key: PRNGKeyArray,
) -> Int[Array, "*batch"]:
    """With probability `epsilon`, swap each action for a uniformly drawn legal one."""
    explore, pick = jax.random.uniform(key, (2, *greedy.shape))
    count = legal.sum(-1)
    rank = jnp.minimum((pick * count).astype(jnp.int32), count - 1)
    random = (legal.cumsum(-1) > rank[..., None]).argmax(-1)
    return jnp.where(explore < epsilon, random, greedy)


class Categorical(NamedTuple):
    """A distribution over legal actions. An agent with none has log probability and entropy 0."""

    # 0 at illegal actions, so that sums over them stay finite.
    log_probs: Float[Array, "*batch action"]
    legal: Bool[Array, "*batch action"]

    @classmethod
    def from_logits(cls, logits: Array, legal: Array) -> "Categorical":
        lowest = jnp.finfo(logits.dtype).min
        top = jax.lax.stop_gradient(jnp.where(legal, logits, lowest).max(-1, keepdims=True))
        shifted = jnp.maximum(jnp.where(legal, logits, top) - top, lowest)
        total = jnp.where(legal, jnp.exp(shifted), 0).sum(-1, keepdims=True)
        # The top action adds 1 to the total, so only a row with no legal action has less.
        return cls(jnp.where(legal, shifted - jnp.log(jnp.where(total > 0, total, 1)), 0), legal)

    @property
    def probs(self) -> Float[Array, "*batch action"]:
        return jnp.where(self.legal, jnp.exp(self.log_probs), 0)

    def choose(self, noise: Array | None) -> Int[Array, "*batch"]:
        """Gumbel noise gives a sample, and None the most likely action."""
        return best_legal(self.log_probs + (0.0 if noise is None else noise), self.legal)

    def log_prob(self, actions: Int[Array, "*batch"]) -> Float[Array, "*batch"]:
        return value_of(self.log_probs, actions)

    def entropy(self) -> Float[Array, "*batch"]:
        # Masked last: XLA sums a bare product over a short axis several times slower.
        return -jnp.where(self.legal, jnp.exp(self.log_probs) * self.log_probs, 0).sum(-1)

    def log_barrier(self) -> Float[Array, "*batch"]:
        """The mean log probability. Unlike entropy, it still pulls on an action that has faded."""
        return self.log_probs.sum(-1) / jnp.maximum(self.legal.sum(-1), 1)


class MultiCategorical(NamedTuple):
    """Independent choices, one for each part of an action."""

    parts: Categorical

    def choose(self, noise: Array | None) -> Int[Array, "*batch part"]:
        return self.parts.choose(None if noise is None else noise.reshape(self.parts.legal.shape))

    def log_prob(self, actions: Int[Array, "*batch part"]) -> Float[Array, "*batch"]:
        return self.parts.log_prob(actions).sum(-1)

    def entropy(self) -> Float[Array, "*batch"]:
        return self.parts.entropy().sum(-1)

    def log_barrier(self) -> Float[Array, "*batch"]:
        return self.parts.log_barrier().sum(-1)


class Gaussian(NamedTuple):
    """Independent normal draws. Parts that are not legal are 0 and count for nothing."""

    mean: Float[Array, "*batch part"]
    log_std: Float[Array, "*batch part"]
    legal: Bool[Array, "*batch part"]

    @classmethod
    def from_outputs(cls, outputs: Array, legal: Array) -> "Gaussian":
        mean, spread = jnp.split(outputs, 2, -1)
        # Bounded, so that a ratio cannot overflow; a new network starts near 0.6.
        return cls(mean, 0.5 - 5 * jax.nn.sigmoid(-1.4 - spread), legal)

    def choose(self, noise: Array | None) -> Float[Array, "*batch part"]:
        offset = 0.0 if noise is None else jnp.exp(self.log_std) * noise
        return jnp.where(self.legal, self.mean + offset, 0)

    def log_prob(self, actions: Float[Array, "*batch part"]) -> Float[Array, "*batch"]:
        distance = jnp.where(self.legal, actions - self.mean, 0) * jnp.exp(-self.log_std)
        densities = -jnp.square(distance) / 2 - self.log_std - _HALF_LOG_TWO_PI
        return jnp.where(self.legal, densities, 0).sum(-1)

    def entropy(self) -> Float[Array, "*batch"]:
        return jnp.where(self.legal, self.log_std + _HALF_LOG_TWO_PI + 0.5, 0).sum(-1)

    def log_barrier(self) -> Float[Array, "*batch"]:
        """Entropy's pull on the spread never fades."""
        return self.entropy()


Distribution = Categorical | MultiCategorical | Gaussian

"""Choosing among legal actions."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray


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

    def choose(self, key: PRNGKeyArray, greedy: bool) -> Int[Array, "*batch"]:
        noise = 0.0 if greedy else jax.random.gumbel(key, self.log_probs.shape)
        return best_legal(self.log_probs + noise, self.legal)

    def log_prob(self, actions: Int[Array, "*batch"]) -> Float[Array, "*batch"]:
        return value_of(self.log_probs, actions)

    def entropy(self) -> Float[Array, "*batch"]:
        return -(self.probs * self.log_probs).sum(-1)

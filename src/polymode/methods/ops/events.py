"""Crowding among episodes that differ in how often something happens in them.

An event is a flag of the state being raised. Each flag's counts are compared on their own.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from polymode.methods.ops.crowding import Signatures
from polymode.methods.ops.moments import TINY
from polymode.stored import stored_as
from polymode.types import Task, Trajectory

# Higher counts are all alike.
MOST = 24
# The episodes of a strategy that its shares rest on.
REMEMBERED = 200
# No count is taken to be rarer, or one lucky episode would swamp a batch.
RAREST = 0.003
# Of the kernel, in log(1 + count): 1 is unlike 2, but 11 is much like 12.
BANDWIDTH = 0.2
# The Kolmogorov distance beyond which two strategies' counts differ.
UNLIKE = 0.3

_LOGS = np.log1p(np.arange(MOST + 1, dtype=np.float32))
_KERNEL = np.exp(-np.square((_LOGS[:, None] - _LOGS) / BANDWIDTH) / 2)
_KERNEL /= _KERNEL.sum(1, keepdims=True)


def _raised(steps: Trajectory) -> Bool[Array, "time env flag"]:
    """A leap from a feature's least value to its greatest, whatever units it is in."""
    states = steps.views.state
    low, high = states.min((0, 1)), states.max((0, 1))
    leaps = (states[:-1] == low) & (states[1:] == high) & (high > low)
    return leaps & (steps.played & ~steps.terminated)[..., None]


@stored_as(counts="counts", episodes="episodes", quality="quality")
class Events(NamedTuple):
    # Of the episodes in progress.
    counts: Int[Array, "env flag"]
    # How many of a strategy's latest episodes ended with each count, and their mean quality.
    episodes: Float[Array, "strategy flag count"]
    quality: Float[Array, " strategy"]

    @classmethod
    def empty(cls, task: Task, games: int) -> "Events":
        strategies, flags = max(task.latents, 1), task.spec.state_size
        episodes = jnp.zeros((strategies, flags, MOST + 1))
        return cls(jnp.zeros((games, flags), jnp.int32), episodes, jnp.zeros(strategies))

    @property
    def variety(self) -> Float[Array, ""]:
        """How many equally common counts would be as varied as those of the most varied flag."""
        return jnp.exp(_entropy(_shares(self.episodes)).max())

    def reordered(self, order: np.ndarray) -> "Events":
        return self._replace(episodes=self.episodes[order], quality=self.quality[order])

    def unlike(self, strategies: Sequence[int]) -> list[int]:
        """Those whose counts differ from the counts of every earlier one that is returned."""
        below, kept = np.cumsum(_shares(self.episodes), -1), list[int]()
        for own in strategies:
            if all(np.abs(below[own] - below[other]).max() > UNLIKE for other in kept):
                kept.append(own)
        return kept

    def costs(
        self, steps: Trajectory, signatures: Signatures, loyalty: float = 0.0
    ) -> tuple["Events", Float[Array, "time env"]]:
        """Over an episode they add up to the logarithm of how common its counts are.

        They are paid as the events happen, because the critic does not know the counts.
        """

        def add(counts: Array, row: tuple[Array, Array]) -> tuple[Array, tuple]:
            before = jnp.where(row[0][:, None], 0, counts)
            after = jnp.minimum(before + row[1], MOST)
            return after, (before, after)

        rows = steps.views.first[:-1], _raised(steps)
        counts, history = jax.lax.scan(add, self.counts, rows)
        before, after = history
        ended, latent = signatures.ended, steps.views.latent
        strategy = jnp.zeros(ended.shape, int) if latent is None else latent[:-1].argmax(-1)
        whose = strategy[..., None], np.arange(counts.shape[1])
        episodes = self.episodes.at[*whose, after].add(ended[..., None].astype(jnp.float32))
        before_now, now = (own[:, 0].sum(-1) for own in (self.episodes, episodes))
        quality = (self.quality * before_now).at[strategy].add(signatures.quality) / (now + TINY)
        episodes /= jnp.maximum(now / REMEMBERED, 1)[:, None, None]
        crowding = _crowding(episodes, loyalty)
        cost = (crowding[*whose, after] - crowding[*whose, before]).sum(-1)
        # By quality, or a team would only vary its events and never learn the task.
        return Events(counts, episodes, quality), quality[strategy] * cost


def _shares(episodes: Array) -> Array:
    return episodes / (episodes.sum(-1, keepdims=True) + TINY)


def _entropy(shares: Array) -> Float[Array, " flag"]:
    return jax.scipy.special.entr(shares.mean(0)).sum(-1)


def _crowding(episodes: Array, loyalty: float) -> Float[Array, "strategy flag count"]:
    shares = _shares(episodes)
    # Several flags often tell of the same event, so together they count as the most varied one.
    entropy = _entropy(shares)
    own = shares @ _KERNEL + RAREST
    logs = jnp.log(own.mean(0)) - loyalty * jnp.log(own)
    return logs * entropy.max() / (entropy.sum() + TINY)

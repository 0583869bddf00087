"""Episodes of training in which the whole team begins by repeating one random action.

Agents who explore on their own never make a manoeuvre that pays only if all keep it up. An opening
narrows the legal actions, so no method needs to know of it, and PG learns nothing from those steps.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from polymode.nets.distributions import best_legal
from polymode.stored import stored_as
from polymode.types import View

LONGEST = 8
# The shares of the run between which they fade, so that it ends on the task as it is.
FADE_FROM, FADE_TO = 0.65, 0.9
_STREAM = 2**31 + 3


@stored_as(left="left", luck="luck", liking="liking")
class Openings(NamedTuple):
    left: Int[Array, " env"]
    # An episode has its opening while this is under the share of episodes that should.
    luck: Float[Array, " env"]
    # Each agent takes the legal action that stands highest here.
    liking: Float[Array, "env action"]

    @classmethod
    def blank(cls, games: int, actions: int) -> "Openings":
        return cls(jnp.zeros(games, jnp.int32), jnp.zeros(games), jnp.zeros((games, actions)))

    def stepped(self, first: Bool[Array, " env"], key: PRNGKeyArray) -> "Openings":
        """One step on, and drawn anew where an episode begins."""
        games, actions = self.liking.shape
        drawn = jax.random.uniform(jax.random.fold_in(key, _STREAM), (games, actions + 2))
        length = 1 + (LONGEST * drawn[:, 0]).astype(jnp.int32)
        return Openings(
            jnp.where(first, length, jnp.maximum(self.left - 1, 0)),
            jnp.where(first, drawn[:, 1], self.luck),
            jnp.where(first[:, None], drawn[:, 2:], self.liking),
        )


def opening_share(progress: Any, numbers: Mapping[str, Any]) -> Any:
    return numbers.get("opening", 0.0) * ((FADE_TO - progress) / (FADE_TO - FADE_FROM)).clip(0, 1)


def narrowed(view: View, openings: Openings | None, share: Array | float) -> View:
    if openings is None:
        return view
    bound = (openings.left > 0) & (openings.luck < share)
    liked = best_legal(openings.liking[:, None], view.legal)
    only = liked[..., None] == jnp.arange(view.legal.shape[-1])
    return view._replace(legal=view.legal & (only | ~bound[:, None, None]))

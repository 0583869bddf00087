"""What a football player would want to know, worked out from its simple115v2 observation."""

from functools import reduce
from itertools import accumulate
from operator import add, mul

import jax.numpy as jnp
from jaxtyping import Array, Float

from polymode.envs.adapters.football import simulator as layout
from polymode.envs.features import Features
from polymode.fusion import apart, written

GOAL = 1.0, 0.0
# Offsets are squashed, so that a byte resolves the near ones finely. The pitch is 2 long.
NEAR, STRIDE, TOUCH = 0.25, 0.015, 0.02


def _length(offset: Float[Array, "*player 2 row"]) -> Float[Array, "*player 1 row"]:
    return jnp.sqrt(jnp.square(offset[..., :1, :]) + jnp.square(offset[..., 1:, :]))


def _signed(values: Array, unit: float) -> Array:
    return 0.5 + 0.5 * jnp.tanh(values / unit)


def _bearing(offset: Array) -> list[Array]:
    """Five numbers: the offset, its direction and its length."""
    length = _length(offset)
    direction = offset / jnp.maximum(length, 1e-6)
    return [_signed(offset, NEAR), 0.5 + 0.5 * direction.clip(-1, 1), jnp.tanh(length / NEAR / 2)]


class FootballFeatures(Features):
    """A row for each outfield teammate, one for each opponent, and one for the player itself."""

    obs_scale = 0.5
    central = True

    def __init__(self, scenario: str) -> None:
        self.ours, self.theirs = layout.SCENARIOS[scenario]
        self.size = (self.ours - 2 + self.theirs) * layout.OTHER_FEATURES + layout.OWN_FEATURES

    def __call__(self, obs: Float[Array, "*batch 115"]) -> Float[Array, "*batch derived"]:
        columns = written(obs.reshape(-1, obs.shape[-1]).T)
        return apart(lambda: self._from_columns(columns)).T.reshape(*obs.shape[:-1], self.size)

    def _from_columns(self, obs: Float[Array, "115 row"]) -> Float[Array, "derived row"]:
        def players(positions: int, motions: int, count: int) -> Float[Array, "player 4 row"]:
            parts = [obs[start : start + 2 * count] for start in (positions, motions)]
            return jnp.concatenate([part.reshape(count, 2, -1) for part in parts], 1)

        outfield = players(layout.OURS, layout.OUR_MOTION, self.ours)[1:]
        is_self = list(obs[layout.ACTIVE + 1 : layout.ACTIVE + self.ours])
        own = apart(lambda: reduce(add, map(mul, outfield, is_self)))
        past_self = jnp.stack(list(accumulate(is_self)))[:-1, None] > 0
        allies = jnp.where(past_self, outfield[1:], outfield[:-1])
        others = jnp.concatenate([allies, players(layout.THEIRS, layout.THEIR_MOTION, self.theirs)])

        ball, place = obs[layout.BALL : layout.BALL + 2], own[:2]
        goal, offsets = jnp.array(GOAL)[:, None], others[:, :2] - place
        rows = [
            *_bearing(offsets),
            _signed(others[:, 2:], STRIDE),
            jnp.exp(-_length(others[:, :2] - ball) / (2 * TOUCH)),
            jnp.tanh(_length(others[:, :2] - goal) / NEAR / 2),
        ]
        at_feet = jnp.exp(-_length(ball - place) / (2 * TOUCH))
        own_row = [
            *_bearing(ball - place),
            *_bearing(goal - place),
            _signed(goal - ball, NEAR),
            _signed(own[2:], STRIDE),
            _signed(obs[layout.BALL_MOTION : layout.BALL_MOTION + 2], 2 * STRIDE),
            jnp.tanh(jnp.abs(obs[layout.BALL + 2 : layout.BALL + 3])),
            at_feet,
            at_feet * obs[layout.OWNER + 1 : layout.OWNER + 2],
            jnp.tanh(_length(offsets[-self.theirs :]).min(0) / NEAR * 2),
        ]
        return jnp.concatenate([jnp.concatenate(rows, 1).reshape(-1, obs.shape[-1]), *own_row])

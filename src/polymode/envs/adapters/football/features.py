"""What a football player would want to know, worked out from its simple115v2 observation."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from polymode.envs.adapters.football import simulator as layout
from polymode.envs.features import Features

GOAL = 1.0, 0.0
# Offsets are squashed, so that a byte resolves the near ones finely. The pitch is 2 long.
NEAR, STRIDE, TOUCH = 0.25, 0.015, 0.02


def _length(offset: Array) -> Array:
    return jnp.sqrt(jnp.square(offset).sum(-1, keepdims=True))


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
        def players(positions: int, motions: int, count: int) -> Array:
            parts = [obs[..., start : start + 2 * count] for start in (positions, motions)]
            return jnp.concatenate([part.reshape(*obs.shape[:-1], -1, 2) for part in parts], -1)

        outfield = players(layout.OURS, layout.OUR_MOTION, self.ours)[..., 1:, :]
        is_self = obs[..., layout.ACTIVE + 1 : layout.ACTIVE + self.ours, None]
        own = (outfield * is_self).sum(-2)
        past_self = is_self.cumsum(-2)[..., :-1, :] > 0
        allies = jnp.where(past_self, outfield[..., 1:, :], outfield[..., :-1, :])
        opponents = players(layout.THEIRS, layout.THEIR_MOTION, self.theirs)
        others = jnp.concatenate([allies, opponents], -2)

        ball, place = obs[..., layout.BALL : layout.BALL + 2], own[..., :2]
        goal = jnp.array(GOAL)
        rows = [
            *_bearing(others[..., :2] - place[..., None, :]),
            _signed(others[..., 2:], STRIDE),
            jnp.exp(-_length(others[..., :2] - ball[..., None, :]) / (2 * TOUCH)),
            jnp.tanh(_length(others[..., :2] - goal) / NEAR / 2),
        ]
        at_feet = jnp.exp(-_length(ball - place) / (2 * TOUCH))
        own_row = [
            *_bearing(ball - place),
            *_bearing(goal - place),
            _signed(goal - ball, NEAR),
            _signed(own[..., 2:], STRIDE),
            _signed(obs[..., layout.BALL_MOTION : layout.BALL_MOTION + 2], 2 * STRIDE),
            jnp.tanh(jnp.abs(obs[..., layout.BALL + 2 : layout.BALL + 3])),
            at_feet,
            at_feet * obs[..., layout.OWNER + 1 : layout.OWNER + 2],
            jnp.tanh(_length(opponents[..., :2] - place[..., None, :]).min(-2) / NEAR * 2),
        ]
        flat_rows = jnp.concatenate(rows, -1).reshape(*obs.shape[:-1], -1)
        return jnp.concatenate([flat_rows, *own_row], -1)

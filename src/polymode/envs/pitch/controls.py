"""The 19 actions: directions, sprinting and dribbling stick, and a kick waits for the ball."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int

from polymode.envs.pitch.geometry import Vector, floats
from polymode.envs.pitch.state import Controls

# Actions 1 to 8 are the directions, clockwise from the left as the pitch is drawn.
LONG_PASS, HIGH_PASS, SHORT_PASS, SHOT, SPRINT = range(9, 14)
RELEASE_DIRECTION, RELEASE_SPRINT, SLIDE, DRIBBLE, RELEASE_DRIBBLE = range(14, 19)
KICKS = LONG_PASS, HIGH_PASS, SHORT_PASS, SHOT
# Steps after which a kick that was not played is forgotten.
PATIENCE = 20

_ANGLES = np.pi / 4 * np.arange(3, 12)
HEADINGS = floats([np.cos(_ANGLES), np.sin(_ANGLES)]) * (np.arange(9) > 0)


def heading(direction: Int[Array, "agent env"]) -> Vector:
    return jnp.asarray(HEADINGS)[:, direction]


def pressed(
    old: Controls, actions: Int[Array, "agent env"], in_play: Bool[Array, "agent env"]
) -> Controls:
    """Only the agent that is `in_play`, the first who could reach the ball, keeps an order."""
    steers = (actions >= 1) & (actions < LONG_PASS)
    direction = jnp.where(steers, actions, old.direction * (actions != RELEASE_DIRECTION))
    kicks = (actions >= LONG_PASS) & (actions <= SHOT)
    waiting = (old.order > 0) & in_play & (old.order_age < old.held_for + PATIENCE)
    # A short pass calls off a shot, though too late if the leg already swings.
    feints = waiting & (actions == SHORT_PASS) & (old.order == SHOT)
    waiting &= ~feints
    new = kicks & in_play & ~waiting
    holds = waiting & (actions == old.order) & (old.held_for == old.order_age + 1)
    return Controls(
        direction,
        jnp.concatenate([old.direction[None], old.earlier[:-1]]),
        (old.turn_age + 1) * (direction == old.direction),
        (old.sprint | (actions == SPRINT)) & (actions != RELEASE_SPRINT),
        (old.dribble | (actions == DRIBBLE)) & (actions != RELEASE_DRIBBLE),
        actions,
        jnp.where(new, actions, old.order * waiting),
        (old.order_age + 1) * waiting,
        jnp.where(new, 1, (old.held_for + holds) * waiting),
        jnp.where(new, direction, old.aim),
        feints | old.feinted & waiting,
        jnp.where(kicks, actions, old.kick),
        (old.kick_age + 1) * ~kicks,
        (old.slide_age + 1) * (actions != SLIDE),
    )

"""Whether their keeper stops a shot. It is decided once, as the ball leaves.

His dive takes a step or two and must be right to a hand's width, which no fitted run is.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from polymode.envs.pitch.flight import GRAVITY
from polymode.envs.pitch.geometry import (
    BAR,
    LENGTH,
    POST,
    RADIUS,
    SECONDS,
    Vector,
    dot,
    length,
    seen_along,
    unit,
)
from polymode.envs.pitch.laws import Laws, Physics
from polymode.envs.pitch.scenarios import KEEPER
from polymode.envs.pitch.situation import KICK, fading, stacked
from polymode.envs.pitch.state import NOBODY, Form, State

# A shot's fates. Any other ball has 0.
SAVED, BEATEN = 1, 2
# A shot is at least this fast, and passes no further outside the frame.
SPEED, MARGIN = 14.0, 0.4
# The log odds of what cannot happen, and of what must.
NEVER, SURE = -30.0, 12.0


def _arrival(ball: Vector, flight: Vector, spin: Vector, way: Array) -> tuple[Array, Array, Array]:
    """After `way` metres: the seconds taken, how far it has curled, and its height."""
    drag, way, speed = Physics().drag, way.clip(0, 60), length(flight).clip(1)
    seconds = jnp.expm1(drag * way) / (drag * speed)
    curl, lift = spin * way * seconds / 2
    height = ball[2] + flight[2] * way / speed + lift
    height -= GRAVITY * seconds**2 / 2 * (1 - drag * way / 3)
    # It may have bounced.
    return seconds, curl, jnp.maximum(height, -height / 2).clip(RADIUS)


def _at_line(ball: Vector, flight: Vector, spin: Vector) -> tuple[Array, Array, Array]:
    """When it crosses their goal line, how far from the middle, and how high."""
    direction = unit(flight[:2])
    way = (LENGTH - ball[0]) / direction[0].clip(0.02)
    seconds, curl, height = _arrival(ball, flight, spin, way)
    return seconds, ball[1] + way * direction[1] + curl / direction[0].clip(0.3), height


def on_target(ball: Vector, flight: Vector, spin: Vector) -> Bool[Array, " env"]:
    _, side, height = _at_line(ball, flight, spin)
    return (flight[0] > 0) & (jnp.abs(side) < POST + MARGIN) & (height < BAR + MARGIN)


def is_shot(state: State) -> Bool[Array, " env"]:
    *_, ball, flight, owner = state.bodies
    return (owner == NOBODY) & (length(flight) > SPEED) & on_target(ball, flight, state.spin)


def odds_of_saving(laws: Laws, state: State) -> Float[Array, " env"]:
    bodies = state.bodies
    ball, flight, frame = bodies.ball, bodies.flight, unit(bodies.flight[:2])
    keeper = bodies.place[:, KEEPER] - ball[:2], bodies.motion[:, KEEPER], state.swing[:, KEEPER]
    (way, aside), (along, across), (lunge, lean) = (seen_along(frame, x) for x in keeper)
    seconds, curl, height = _arrival(ball, flight, state.spin, way)
    to_line, side, over_line = _at_line(ball, flight, state.spin)
    aside -= curl
    # A dive to the left is one to the right.
    gap = aside + across * seconds.clip(max=0.5)
    sign = jnp.sign(gap)
    inputs = [
        jnp.tanh(sign * gap / 3) * 3,
        jnp.tanh(sign * aside / 3) * 3,
        jnp.tanh(sign * gap / (seconds + 0.15) / 6) * 3,
        sign * across / 3,
        sign * lean,
        along / 3,
        lunge,
        jnp.tanh(way / 2),
        *fading(seconds, 0.25, 1),
        *fading(to_line, 1),
        height.clip(max=4) - 1,
        over_line - 1,
        jnp.abs(side).clip(max=5) / 2 - 1,
        length(flight) / 10 - 2.5,
        jnp.tanh((LENGTH - bodies.place[0, KEEPER]) / 5) * 2 - 1,
    ]
    return laws.save(stacked(inputs))[0]


def decided(laws: Laws, state: State, choice: Float[Array, " env"]) -> Int[Array, " env"]:
    """The fate of a ball that was played in the last step; otherwise what it was."""
    odds = odds_of_saving(laws, state) + Form(*state.form).keepers_touch
    fate = jnp.where(choice < jax.nn.sigmoid(odds), SAVED, BEATEN)
    parried = state.touch.player == state.bodies.place.shape[1] + KEEPER
    return jnp.where(state.touch.age == 0, fate * (is_shot(state) & ~parried), state.shot)


def enforced(state: State, odds: Float[Array, "kind player env"]) -> Array:
    """A keeper who is beaten never touches the ball. One who is not does so before it passes."""
    (place, _, ball, flight, _), own = state.bodies, odds[:, KEEPER]
    then = ball[:2] + flight[:2] * SECONDS
    passes = (dot(place[:, KEEPER] - then, flight) < 0) | (then[0] > LENGTH)
    hands = np.arange(len(own))[:, None] != KICK
    sure = jnp.where(hands, own - own.max(0) + SURE, NEVER)
    own = jnp.where((state.shot == SAVED) & passes, sure, own)
    return odds.at[:, KEEPER].set(jnp.where(state.shot == BEATEN, NEVER, own))


def parry(state: State, by_keeper: Bool[Array, " env"], struck: Vector) -> Vector:
    """A saved shot does not go on into the goal."""
    slips = by_keeper & (state.shot == SAVED) & on_target(state.bodies.ball, struck, 0 * state.spin)
    return struck.at[0].multiply(jnp.where(slips, -0.5, 1))

"""A batch of games. Places are in metres, speeds in metres a second, and games the last axis."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from polymode.envs.pitch.geometry import RADIUS, floats
from polymode.envs.pitch.scenarios import Scenario
from polymode.stored import stored_as

NOBODY, LONG_AGO, LAGS = -1, 100, 4


@stored_as(place="place", motion="motion", ball="ball", flight="flight", owner="owner")
class Bodies(NamedTuple):
    """All that an observation shows."""

    place: Float[Array, "2 player env"]
    motion: Float[Array, "2 player env"]
    ball: Float[Array, "3 env"]
    flight: Float[Array, "3 env"]
    owner: Int[Array, " env"]


@stored_as(
    direction="direction",
    earlier="earlier",
    turn_age="turn_age",
    sprint="sprint",
    dribble="dribble",
    last="last",
    order="order",
    order_age="order_age",
    held_for="held_for",
    aim="aim",
    feinted="feinted",
    kick="kick",
    kick_age="kick_age",
    slide_age="slide_age",
)
class Controls(NamedTuple):
    """Each agent's controller. Directions and kicks are kept as their actions, with 0 for none."""

    direction: Int[Array, "agent env"]
    # Those of the last few steps, the latest first: a touch follows the one held as it began.
    earlier: Int[Array, "lag agent env"]
    turn_age: Int[Array, "agent env"]
    sprint: Bool[Array, "agent env"]
    dribble: Bool[Array, "agent env"]
    last: Int[Array, "agent env"]
    # The kick that waits for the ball, how long its button was held, and the direction then.
    order: Int[Array, "agent env"]
    order_age: Int[Array, "agent env"]
    held_for: Int[Array, "agent env"]
    aim: Int[Array, "agent env"]
    feinted: Bool[Array, "agent env"]
    # The latest kick that was asked for, whether or not it became the order.
    kick: Int[Array, "agent env"]
    kick_age: Int[Array, "agent env"]
    slide_age: Int[Array, "agent env"]


@stored_as(player="player", kind="kind", age="age")
class Touch(NamedTuple):
    """The last time that the ball was won, lost or kicked."""

    player: Int[Array, " env"]
    kind: Int[Array, " env"]
    age: Int[Array, " env"]


@stored_as(
    checkpoints="checkpoints", holder="holder", passes="passes", chain="chain", longest="longest"
)
class Tally(NamedTuple):
    checkpoints: Int[Array, " env"]
    # Who last owned the ball.
    holder: Int[Array, " env"]
    passes: Int[Array, " env"]
    chain: Int[Array, " env"]
    longest: Int[Array, " env"]


class Form(NamedTuple):
    """How far an episode's uncertain parameters lie from their fitted values."""

    our_pace: Array
    their_pace: Array
    our_touch: Array
    their_touch: Array
    keepers_touch: Array
    readiness: Array
    power: Array
    swerve: Array


# The standard deviation of each: a share of a speed, a change of log odds, or radians.
SPREAD = floats([0.02, 0.04, 0.25, 0.35, 0.4, 0.25, 0.03, 0.01])


@stored_as(
    spin="spin",
    swing="swing",
    rolling="rolling",
    shot="shot",
    bodies="bodies",
    controls="controls",
    touch="touch",
    tally="tally",
    clock="clock",
    form="form",
)
class State(NamedTuple):
    bodies: Bodies
    controls: Controls
    touch: Touch
    # The radians a second by which a kicked ball curls, and by which it lifts.
    spin: Float[Array, "2 env"]
    # The last step's change of each velocity, and the steps since the ball's changed. They stand
    # for the movement that a player is in the middle of.
    swing: Float[Array, "2 player env"]
    rolling: Int[Array, " env"]
    # Whether the ball is a shot, and whether their keeper will stop it.
    shot: Int[Array, " env"]
    tally: Tally
    clock: Int[Array, " env"]
    form: Float[Array, "parameter env"]


def kick_off(scenario: Scenario, games: int) -> State:
    """With every parameter at its fitted value."""
    zero, each = jnp.zeros(games, jnp.int32), jnp.zeros((scenario.agents, games), jnp.int32)
    place = jnp.broadcast_to(scenario.homes, (2, scenario.players, games))
    ball = jnp.broadcast_to(floats([*scenario.ball, RADIUS])[:, None], (3, games))
    off, never, lags = each.astype(bool), each + LONG_AGO, jnp.stack([each] * LAGS)
    return State(
        Bodies(place, jnp.zeros_like(place), ball, jnp.zeros_like(ball), zero + NOBODY),
        Controls(
            each, lags, never, off, off, each, each, each, each, each, off, each, never, never
        ),
        Touch(zero + NOBODY, zero, zero + LONG_AGO),
        jnp.zeros((2, games)),
        jnp.zeros_like(place),
        zero + LONG_AGO,
        zero,
        Tally(zero, zero + NOBODY, zero, zero, zero),
        zero,
        jnp.zeros((len(SPREAD), games)),
    )

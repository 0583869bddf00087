"""Each player's situation as the fitted regressions read it, in a frame that faces the ball."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from polymode.envs.pitch.controls import SHOT, heading
from polymode.envs.pitch.geometry import (
    LENGTH,
    SECONDS,
    Vector,
    dot,
    floats,
    length,
    of_player,
    seen_along,
    unit,
)
from polymode.envs.pitch.race import Race
from polymode.envs.pitch.scenarios import Scenario
from polymode.envs.pitch.state import NOBODY, Controls, State

# What a player can do to the ball in a step. Its owner loses it by deflecting it.
CONTROL, DEFLECT, KICK = range(3)
# An agent who is further from the ball, and not in play, only follows his controller.
NEAR = 3.0
# The seconds by which the defence looks ahead.
ANTICIPATION = 0.3


class Situation(NamedTuple):
    frame: Float[Array, "2 player env"]
    inputs: Float[Array, "input player env"]
    # Those of the agents' controllers.
    buttons: Float[Array, "input agent env"]
    # How the attack stands, for everybody but the agents.
    threat: Float[Array, "input other env"]
    # How close the ball comes to him in this step, if neither changes course.
    gap: Float[Array, "player env"]


def fading(value: Array, *spans: float) -> list[Array]:
    return [jnp.exp(-value / span) for span in spans]


def squashed(a: Vector, size: float) -> Vector:
    return a / (size + length(a))


def stacked(rows: list[ArrayLike]) -> Array:
    return jnp.stack(jnp.broadcast_arrays(*rows)).astype(jnp.float32)


def situation(scenario: Scenario, state: State, race: Race, wish: Vector) -> Situation:
    (place, motion, ball, flight, owner), touch = state.bodies, state.touch
    number, agents = np.arange(scenario.players)[:, None], scenario.roles[0]
    offset, closing = ball[:2, None] - place, flight[:2, None] - motion
    distance = length(offset)
    away = (number < scenario.agents) & ~race.in_play & (distance > NEAR)
    frame = unit(jnp.where(away, wish + 0.3 * motion, offset))
    nearest = (-dot(offset, closing) / length(closing) ** 2).clip(0)
    gap = length(offset + closing * jnp.minimum(nearest, SECONDS))
    rival, rivals_motion = _nearest_rivals(scenario, place, motion)
    to_goal = scenario.own_goals - place

    def sides(player: Array) -> list[Array]:
        """Whether it is he, a teammate or an opponent."""
        ally = (of_player(scenario.ours, player) > 0) == scenario.ours
        return [number == player, (player != NOBODY) & ally, (player != NOBODY) & ~ally]

    vectors = [
        motion / 4,
        wish / 4,
        squashed(state.swing, 1) * 2,
        squashed(offset, 1),
        squashed(flight[:2, None], 8) * 2,
        squashed(closing, 4) * 2,
        squashed(race.miss, 1.5) * 2,
        squashed(race.miss / (race.passing + SECONDS), 2) * 2,
        squashed(race.meeting - place, 3) * 2,
        squashed(rival, 2) * 2,
        rivals_motion / 5,
        squashed(to_goal, 4) * 2,
    ]
    inputs = [
        *(row for vector in vectors for row in seen_along(frame, vector)),
        *fading(distance, 1, 4, 15),
        *fading(gap, 0.5, 1.5),
        *fading(race.passing, 0.15, 0.6),
        *fading(length(rival), 1),
        *fading(length(to_goal), 4, 25),
        *fading(ball[2], 0.4, 2),
        flight[2] / 5,
        length(flight) / 15,
        *fading(race.seconds, 0.4, 2),
        race.in_play,
        jnp.tanh(race.lead * 2),
        *sides(owner),
        *sides(touch.player),
        touch.kind == KICK,
        *fading(touch.age, 2, 6),
        (number == touch.player) * jnp.exp(-touch.age / 3),
        *fading(state.rolling, 1, 4),
        *fading(state.clock, 2),
    ]
    buttons = _buttons(state.controls, frame[:, agents])
    return Situation(frame, stacked(inputs), buttons, _threat(scenario, state, race, frame), gap)


def _threat(scenario: Scenario, state: State, race: Race, frame: Vector) -> Array:
    """A keeper comes out when his defenders are beaten, unless a second attacker is as near."""
    (agents, defenders, _), (place, motion, *_) = scenario.roles, state.bodies
    ahead, goal = place + ANTICIPATION * motion, floats([[LENGTH], [0]])
    ranges, first = length(ahead - goal[:, None])[agents], race.seconds[agents].argmin(0)
    helpers = jnp.where(np.arange(scenario.agents)[:, None] == first, 1e3, ranges)
    attacker, helper = (of_player(ahead, who) for who in (first, helpers.argmin(0)))
    distance = length(attacker - goal)
    cover = length(ahead[:, defenders] - (attacker + goal)[:, None] / 2).min(0) - distance / 2
    others = slice(scenario.agents, None)
    vectors = (
        squashed(attacker[:, None] - place[:, others], 8) * 2,
        squashed(helper[:, None] - place[:, others], 8) * 2,
        of_player(motion, first)[:, None] / 5,
    )
    inputs = [
        *(row for vector in vectors for row in seen_along(frame[:, others], vector)),
        *(jnp.tanh((cover - 1) / span) for span in (1.5, 6)),
        jnp.tanh(3 * (helpers.min(0) / (distance + 1) - 1)),
        *fading(distance, 15),
    ]
    return stacked(inputs) * ~scenario.ours[others]


def _buttons(controls: Controls, frame: Vector) -> Array:
    waits = controls.order > 0
    return stacked(
        [
            *seen_along(frame, heading(controls.direction)),
            *(row for held in controls.earlier for row in seen_along(frame, heading(held))),
            *fading(controls.turn_age, 0.7, 3),
            controls.direction > 0,
            controls.sprint,
            controls.dribble,
            waits,
            controls.order == SHOT,
            waits & controls.feinted,
            *(waits & (controls.order_age >= age) for age in (1, 2, 3, 4, 7)),
            waits & (controls.last == controls.order),
            *fading(controls.kick_age, 2, 8),
            *fading(controls.slide_age, 5),
        ]
    )


def _nearest_rivals(scenario: Scenario, place: Vector, motion: Vector) -> tuple[Vector, Vector]:
    """Where each player's nearest opponent is from him, and how that one moves."""
    offset, moves = jnp.full_like(place, 1e3), motion
    for other, ours in enumerate(scenario.ours[:, 0]):
        own = place[:, other, None] - place
        nearer = (scenario.ours != ours) & (dot(own, own) < dot(offset, offset))
        offset = jnp.where(nearer, own, offset)
        moves = jnp.where(nearer, motion[:, other, None], moves)
    return offset, moves

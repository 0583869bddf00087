"""The race to the ball: when and where each player could meet it."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from polymode.envs.pitch.flight import flown
from polymode.envs.pitch.geometry import SECONDS, Vector, dot, floats, length
from polymode.envs.pitch.laws import Physics
from polymode.envs.pitch.scenarios import Scenario
from polymode.envs.pitch.state import Bodies, State

# Players foresee the ball's path for this many steps, and guess the rest in two stretches.
_FORESIGHT = 14
_MOMENTS = floats([*(SECONDS * np.arange(_FORESIGHT + 1)), 2.0, 3.0])[:, None, None]
# How long a player keeps his course, his speed, his reach, and the height of his chest.
_INERTIA, _SPEED, _REACH, _CHEST = 0.25, 7.0, 0.5, 1.4


class Race(NamedTuple):
    """When and where each player could first reach the ball."""

    seconds: Float[Array, "player env"]
    meeting: Float[Array, "2 player env"]
    # The first of his team. A team's orders go to him, and the opponents' pressing.
    in_play: Bool[Array, "player env"]
    # How much sooner than the other team's first player he is there.
    lead: Float[Array, "player env"]
    # By how much he would miss the ball on his present course, and in how many seconds.
    miss: Float[Array, "2 player env"]
    passing: Float[Array, "player env"]


def _path(bodies: Bodies, spin: Vector) -> Float[Array, "3 moment 1 env"]:
    def fly(now: tuple, _: None) -> tuple[tuple, Vector]:
        return flown(Physics(), *now), now[0]

    start = bodies.ball, bodies.flight, spin
    (ball, flight, _), near = jax.lax.scan(fly, start, length=_FORESIGHT)
    far = [ball + flight * floats([[ahead], [ahead], [0]]) for ahead in (0, 0.5, 1.1)]
    return jnp.concatenate([near, jnp.stack([far[0], far[1], far[2].at[2].set(0)])]).swapaxes(0, 1)[
        :, :, None
    ]


def _at_lowest(costs: Array, *values: Array) -> list[Array]:
    """The lowest cost of all moments, and the values there."""
    lowest = costs.min(0)
    there = costs == lowest
    return [lowest, *(jnp.where(there, x, 0).sum(-3) / there.sum(0) for x in values)]


def race_of(scenario: Scenario, state: State) -> Race:
    bodies = state.bodies
    path, place, motion = _path(bodies, state.spin), bodies.place[:, None], bodies.motion[:, None]
    too_high = jnp.maximum(path[2] - _CHEST, 0)
    way = length(path[:2] - place - motion * np.minimum(_MOMENTS, _INERTIA))
    late = jnp.maximum((way - _REACH) / _SPEED - _MOMENTS, 0)
    seconds, meeting = _at_lowest(_MOMENTS + 3 * late + 2 * too_high + 0.01 * way, path[:2])
    seconds = jnp.where(np.arange(scenario.players)[:, None] == bodies.owner, 0, seconds)
    ours, theirs = (seconds[team].min(0) for team in scenario.teams)
    in_play = seconds == jnp.where(scenario.ours, ours, theirs)

    apart = path[:2] - place - motion * _MOMENTS
    start, change = apart[:, :-1], jnp.diff(apart, axis=1)
    share = (-dot(start, change) / length(change) ** 2).clip(0, 1)
    misses, moments = start + share * change, _MOMENTS[:-1] + share * np.diff(_MOMENTS, axis=0)
    _, miss, passing = _at_lowest(
        length(misses) + 3 * too_high[1:] + 0.5 * moments, misses, moments
    )
    lead = jnp.where(scenario.ours, theirs, ours) - seconds
    return Race(seconds, meeting, in_play, lead, miss, passing)

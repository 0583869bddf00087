"""Where each player wants to run, and how fast he can change his course."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import ArrayLike

from polymode.envs.pitch.controls import heading
from polymode.envs.pitch.geometry import SECONDS, Vector, capped, length, unit
from polymode.envs.pitch.laws import Physics
from polymode.envs.pitch.race import Race
from polymode.envs.pitch.scenarios import Scenario
from polymode.envs.pitch.state import NOBODY, Bodies, State

# A player homes in on the ball this long before it comes, and removes this share of his error
# each step. He does not try if it would take more than a swerve, which grows with the time left.
_HOMING_SECONDS, _HOMING, _SWERVE, _SWERVE_RATE, _FULL_SPEED = 1.3, 0.6, 2.0, 4.0, 8.0


def wishes(physics: Physics, scenario: Scenario, state: State, race: Race) -> Vector:
    """The velocity that each player's controller or script asks for."""
    (agents, defenders, keepers), bodies, controls = scenario.roles, state.bodies, state.controls
    place, ball, goal = bodies.place, bodies.ball[:2, None], scenario.own_goals
    owns = np.arange(scenario.players)[:, None] == bodies.owner
    way = race.meeting - place
    chase = capped(way / jnp.maximum(race.seconds, 2 * SECONDS), physics.sprinting)

    pace = jnp.where(controls.dribble, physics.dribbling, physics.running)
    steered = heading(controls.direction) * jnp.where(controls.sprint, physics.sprinting, pace)
    drawn = race.in_play * ~owns * jax.nn.sigmoid(4 * (1 - race.seconds / physics.attraction))
    attack = steered + drawn[agents] * (chase[:, agents] - steered)

    press = race.meeting + unit(goal - race.meeting) * physics.cover * length(way) * (race.lead < 0)
    post = physics.formation * scenario.homes + physics.ball_pull * ball + physics.goal_pull * goal
    target = jnp.where(owns, -goal, jnp.where(race.in_play, press, post))
    defence = capped(physics.urgency * (target - place), physics.defending)[:, defenders]

    out = physics.keeper_out + physics.keeper_follows * length(ball - goal)
    guard = capped(physics.urgency * (goal + unit(ball - goal) * out - place), physics.defending)
    keeping = jnp.where(race.in_play & (race.lead > 0), chase, guard)[:, keepers]
    return jnp.concatenate([attack, defence, keeping], 1)


def accelerated(physics: Physics, motion: Vector, wish: Vector, steering: ArrayLike) -> Vector:
    """The faster a player runs who is only `steering`, the more slowly he changes his velocity."""
    left = jnp.maximum(1 - length(motion) / physics.top_speed, 0.1)
    steered = capped(wish - motion, physics.acceleration * SECONDS * left)
    return motion + jnp.where(steering, steered, physics.reaction * (wish - motion))


def homing(scenario: Scenario, bodies: Bodies, race: Race, course: Vector) -> Vector:
    """The change to a new `course` that takes a player exactly to a loose ball within his reach."""
    needed = bodies.motion + race.miss / jnp.maximum(race.passing, SECONDS)
    homes = (
        race.in_play
        & ~scenario.keeps_goal
        & (bodies.owner == NOBODY)
        & (race.passing < _HOMING_SECONDS)
    )
    slack = _SWERVE + _SWERVE_RATE * race.passing
    homes &= (
        (length(needed - bodies.motion) < slack)
        & (length(needed) < _FULL_SPEED)
        & (race.passing > 0.05)
    )
    return homes * capped(_HOMING * (needed - course), _SWERVE)

"""The ball when nobody touches it: drag, spin, gravity, bounces and the grass."""

import jax.numpy as jnp
from jaxtyping import Array

from polymode.envs.pitch.geometry import RADIUS, SECONDS, Vector, length, on_pitch
from polymode.envs.pitch.laws import Physics

GRAVITY, MOST_SPIN = 9.81, 0.8


def turned(flight: Vector, angle: Array) -> Vector:
    """Over the pitch, by a small angle."""
    return on_pitch(jnp.stack([1 - angle**2 / 2, angle]), flight)


def flown(
    physics: Physics, ball: Vector, flight: Vector, spin: Vector
) -> tuple[Vector, Vector, Vector]:
    """Its place, velocity and spin a step later."""
    speed, height, rise = length(flight), jnp.maximum(ball[2] - RADIUS, 0), flight[2]
    rise += (spin[1] - physics.drag * rise) * speed * SECONDS
    next_height = height + (rise - GRAVITY * SECONDS / 2) * SECONDS
    lands = next_height < 0
    impact = jnp.sqrt(rise**2 + 2 * GRAVITY * height + 1e-6)
    since = (SECONDS - (rise + impact) / GRAVITY).clip(0, SECONDS)
    rebound = physics.bounce * impact
    hop = jnp.maximum((rebound - GRAVITY * since / 2) * since, 0)
    next_height = jnp.where(lands, hop, next_height)
    next_rise = jnp.where(lands, (rebound - GRAVITY * since) * (hop > 0), rise - GRAVITY * SECONDS)

    in_grass = jnp.exp(-(height + next_height) / 2 / physics.grass)
    slowing = (physics.drag + in_grass * physics.rolling_drag) * speed**2
    slowing += in_grass * physics.rolling_friction
    kept = jnp.maximum(1 - slowing * SECONDS / speed - lands * physics.grip * impact, 0)
    onward = turned(flight, spin[0] * SECONDS) * kept
    moved = ball[:2] + (flight[:2] + onward) / 2 * SECONDS
    fade = physics.spin_fade + in_grass * physics.spin_grass + lands * physics.spin_grip * impact
    return (
        jnp.stack([*moved, next_height + RADIUS]),
        jnp.stack([*onward, next_rise]),
        spin * jnp.exp(-fade),
    )

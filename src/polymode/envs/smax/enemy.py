"""The scripts that command the enemy."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from polymode.envs.smax.arrays import lowest, pick, total
from polymode.envs.smax.state import (
    EAST,
    FIRST_ATTACK,
    NOBODY,
    NORTH,
    SOUTH,
    STOP,
    WEST,
    Figures,
    Plans,
    Units,
)

PerEnemy = Int[Array, "enemy env"]


def smax_orders(
    figures: Figures, units: Units, plans: Plans, luck: Float[Array, "enemy env"]
) -> tuple[PerEnemy, Plans]:
    """SMAX's script: keep shooting one ally, or else walk at a visible one, or else at the goal."""
    allies = len(units.x) - len(luck)
    gaps = _gaps(units, allies)
    visible = gaps < figures.sight[allies:]
    shootable = visible & (gaps < figures.range[allies:])
    nearest = lowest(jnp.where(shootable, gaps, jnp.inf))
    quarry = jnp.where(pick(shootable, plans.quarry, False), plans.quarry, nearest)

    # Count down through the visible allies to the one that luck chose.
    left = jnp.floor(luck * total(visible.astype(jnp.float32)))
    goal_x, goal_y = plans.goal_x, plans.goal_y
    for ally in range(allies):
        chosen = visible[ally] & (left >= 0)
        goal_x = jnp.where(chosen, units.x[ally], goal_x)
        goal_y = jnp.where(chosen, units.y[ally], goal_y)
        left -= visible[ally]
    walk = _compass(goal_x - units.x[allies:], goal_y - units.y[allies:])
    return _attack_or(walk, quarry, allies), plans._replace(quarry=quarry)


def retaliation_orders(units: Units, plans: Plans) -> tuple[PerEnemy, Plans]:
    """Hunt the quarry wherever it is and, without a living one, the nearest ally."""
    allies = len(units.x) - len(plans.quarry)
    quarry_lives = pick(units.health[:allies], plans.quarry, 0) > 0
    quarry = jnp.where(quarry_lives, plans.quarry, lowest(_gaps(units, allies)))
    return _attack_or(STOP, quarry, allies), plans._replace(quarry=quarry)


def provoke(units: Units, plans: Plans, shot: Bool[Array, "ally enemy env"]) -> Plans:
    """Turn each enemy on the ally that shot it in this step: the nearest, if several did."""
    shooter = lowest(jnp.where(shot, _gaps(units, len(shot)), jnp.inf))
    return plans._replace(quarry=jnp.where(shooter == NOBODY, plans.quarry, shooter))


def _gaps(units: Units, allies: int) -> Float[Array, "ally enemy env"]:
    """Distances between the teams, infinite where either unit is dead."""
    x, y, alive = units.x, units.y, units.health > 0
    squared = (x[:allies, None] - x[allies:]) ** 2 + (y[:allies, None] - y[allies:]) ** 2
    return jnp.sqrt(jnp.where(alive[:allies, None] & alive[allies:], squared, jnp.inf))


def _compass(east: Array, north: Array) -> PerEnemy:
    """The move that gains most along a vector; the lowest-numbered of equals."""
    most = jnp.maximum(jnp.abs(east), jnp.abs(north))
    return jnp.where(
        north == most, NORTH, jnp.where(east == most, EAST, jnp.where(-north == most, SOUTH, WEST))
    )


def _attack_or(otherwise: PerEnemy | int, quarry: PerEnemy, allies: int) -> PerEnemy:
    return jnp.where(quarry == NOBODY, otherwise, FIRST_ATTACK + allies - 1 - quarry)

"""Walking, shooting and jostling, over the eight ticks of a step."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int

from polymode.envs.smax.arrays import pick, total
from polymode.envs.smax.maps import Map
from polymode.envs.smax.state import FIRST_ATTACK, NOBODY, Figures, PerUnit, Units, heading

TICKS = 8
# Where a dead or missing target is taken to be: out of every range.
_FAR = 1e9


def targets_of(battle: Map, actions: Int[Array, "unit env"]) -> Int[Array, "unit env"]:
    """The unit that each action attacks, or NOBODY. Enemies number the allies backwards."""
    allies, slot = len(battle.allies), actions - FIRST_ATTACK
    return jnp.where(slot < 0, NOBODY, jnp.where(battle.is_ally, allies + slot, allies - 1 - slot))


def play_ticks(
    battle: Map, figures: Figures, units: Units, actions: Int[Array, "unit env"], luck: PerUnit
) -> tuple[Units, Bool[Array, "unit env"]]:
    """Carry out one step's actions, and say who fired. `luck`, in (0, 1), varies the cooldowns."""
    seconds = battle.step_seconds / TICKS
    targets = targets_of(battle, actions)
    stride = figures.speed * seconds
    east, north = (direction * stride for direction in heading(actions))
    # One draw a step is enough: no standard weapon can fire twice within it.
    reload = figures.cooldown + (3 * luck - 1) * seconds
    if battle.single_shots:
        # Here a tick's delay could cost a whole step.
        reload = jnp.where(battle.is_ally, figures.cooldown, reload)

    def tick(number: Array, units: Units) -> Units:
        alive = units.health > 0
        to_x = pick(jnp.where(alive, units.x, _FAR), targets, _FAR) - units.x
        to_y = pick(units.y, targets, _FAR) - units.y
        gap = jnp.sqrt(to_x**2 + to_y**2)
        fires = alive & (gap < figures.range) & (units.cooldown <= 0)
        if battle.single_shots:
            fires &= (number == 0) | ~battle.is_ally

        step_x, step_y = east, north
        if battle.enemy_script == "retaliate":
            chases = ~battle.is_ally & (gap >= figures.range) & (gap < _FAR / 2)
            step_x = jnp.where(chases, to_x / gap * stride, step_x)
            step_y = jnp.where(chases, to_y / gap * stride, step_y)
        x = jnp.where(alive, jnp.clip(units.x + step_x, 0, battle.width), units.x)
        y = jnp.where(alive, jnp.clip(units.y + step_y, 0, battle.height), units.y)

        health = _wound(battle, figures, units.health, jnp.where(fires, targets, NOBODY))
        if battle.walls_kill:
            at_wall = (x <= 0) | (y <= 0) | (x >= battle.width) | (y >= battle.height)
            health = jnp.where(at_wall, 0.0, health)
        x, y = push_apart(x, y, health > 0, figures.radius)
        return Units(x, y, health, jnp.where(fires, reload, units.cooldown - seconds))

    after = jax.lax.fori_loop(0, TICKS, tick, units)
    return after, has_fired(battle, units.cooldown, after.cooldown)


def has_fired(battle: Map, before: Any, after: Any) -> Any:
    """Who fired in a step, from the cooldowns before and after it."""
    # A weapon that did not fire cooled for the whole step; one that did, for a tick less at most.
    return after > before - battle.step_seconds + battle.step_seconds / TICKS / 16


def push_apart(
    x: PerUnit, y: PerUnit, alive: Bool[Array, "unit env"], radius: Array
) -> tuple[PerUnit, PerUnit]:
    """Move each living unit away from every other that it overlaps, by half of the overlap."""
    away_x, away_y = x - x[:, None], y - y[:, None]
    gap = jnp.sqrt(away_x**2 + away_y**2) + 1e-6
    reach = jnp.where(alive, radius, -_FAR)
    closeness = (reach + reach[:, None]) / gap
    overlap = jnp.maximum(closeness - 1, 0)
    return x + total(away_x * overlap) / 2, y + total(away_y * overlap) / 2


def _wound(battle: Map, figures: Figures, health: PerUnit, struck: Array) -> PerUnit:
    """The health left after each unit's attack lands on the unit that it `struck`."""
    lands = struck[:, None] == np.arange(len(health))[:, None]
    damage = total(jnp.where(lands, (figures.damage * figures.hits)[:, None], 0.0))
    if any(unit.armour for unit in battle.kinds.values()):
        shields = jnp.maximum(health - (figures.full_health - figures.shields), 0)
        through = jnp.maximum(damage - shields, 0)
        hits = total(jnp.where(lands, figures.hits[:, None], 0.0))
        # Armour blunts each hit that gets past the shields, in whole or in part.
        blunted = jnp.ceil(hits * through / jnp.maximum(damage, 1e-6) - 1e-4)
        damage -= jnp.minimum(figures.armour * blunted, through)
    return jnp.maximum(health - damage, 0)

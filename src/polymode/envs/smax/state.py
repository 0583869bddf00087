"""A batch of battles. Units are allies first, then enemies; games are the last axis."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from polymode.envs.smax.maps import RANDOM, Map
from polymode.stored import stored_as

NORTH, EAST, SOUTH, WEST, STOP, FIRST_ATTACK = range(6)
NOBODY = -1

PerUnit = Float[Array, "unit env"]


@stored_as(x="x", y="y", health="health", cooldown="cooldown")
class Units(NamedTuple):
    x: PerUnit
    y: PerUnit
    # Shields included: they are the part above the kind's own health. Zero is dead.
    health: PerUnit
    # Seconds until the weapon is ready. It keeps falling below zero, and the world state shows it.
    cooldown: PerUnit


@stored_as(goal_x="goal_x", goal_y="goal_y", quarry="quarry")
class Plans(NamedTuple):
    """What the enemy's script remembers."""

    goal_x: Float[Array, "enemy env"]
    goal_y: Float[Array, "enemy env"]
    # The ally that it is after, or NOBODY.
    quarry: Int[Array, "enemy env"]


@stored_as(
    firing_steps="firing_steps",
    solo_steps="solo_steps",
    shooter_changes="shooter_changes",
    last_solo_shooter="last_solo_shooter",
    distance="distance",
)
class Tally(NamedTuple):
    """Counts of what the allies have done in this episode."""

    firing_steps: Float[Array, " env"]
    solo_steps: Float[Array, " env"]
    shooter_changes: Float[Array, " env"]
    last_solo_shooter: Int[Array, " env"]
    distance: Float[Array, " env"]


@stored_as(units="units", kinds="kinds", last_actions="last_actions", plans="plans", tally="tally")
class State(NamedTuple):
    units: Units
    # None unless the map draws kinds: fixed ones are compiled in as constants.
    kinds: Int[Array, "unit env"] | None
    last_actions: Int[Array, "unit env"]
    plans: Plans
    tally: Tally


class Figures(NamedTuple):
    """Each unit's figures, `[unit, env]` or, where they are the same in all games, `[unit, 1]`."""

    kind: Array
    # Shields included.
    full_health: Array
    shields: Array
    armour: Array
    damage: Array
    hits: Array
    cooldown: Array
    range: Array
    sight: Array
    speed: Array
    radius: Array


def listed_kinds(battle: Map) -> np.ndarray:
    """Each unit's kind as a column, with -1 where it is drawn."""
    index = {name: kind for kind, name in enumerate(battle.kinds)} | {RANDOM: -1}
    return np.array([[index[name]] for name in battle.allies + battle.enemies], np.int32)


def figures_of(battle: Map, kinds: Int[Array, "unit env"] | None) -> Figures:
    def look_up(figure: str) -> Array:
        table = np.array([getattr(unit, figure) for unit in battle.kinds.values()], np.float32)
        if kinds is None:
            return jnp.asarray(table[listed_kinds(battle)])
        return jnp.asarray(table).at[kinds].get(mode="promise_in_bounds")

    return Figures(
        jnp.asarray(listed_kinds(battle)) if kinds is None else kinds,
        look_up("health") + look_up("shields"),
        *map(look_up, Figures._fields[2:]),
    )


def heading(actions: Int[Array, "unit env"]) -> tuple[PerUnit, PerUnit]:
    """The direction that each action walks in."""

    def along(forward: int, back: int) -> PerUnit:
        return jnp.where(actions == forward, 1.0, jnp.where(actions == back, -1.0, 0.0))

    return along(EAST, WEST), along(NORTH, SOUTH)

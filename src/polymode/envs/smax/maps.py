"""What describes a map, and the built-in ones."""

from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Meta, Struct

# Memory and time grow with the square of the number of units.
MAX_TEAM = 64
MAX_KINDS = 16
# In place of a unit's name: a kind drawn anew for every episode.
RANDOM = "random"

# The upper bounds also keep out infinity and NaN.
Positive = Annotated[float, Meta(ge=0.001, le=10_000)]
NonNegative = Annotated[float, Meta(ge=0, le=10_000)]
Team = Annotated[list[str], Meta(min_length=1, max_length=MAX_TEAM)]
Side = Annotated[float, Meta(ge=8, le=1_000)]


class Unit(Struct, frozen=True):
    """A kind of unit. Times are in seconds, and distances run from centre to centre."""

    health: Positive
    damage: NonNegative
    cooldown: Annotated[float, Meta(ge=0.05, le=10_000)]
    range: Positive
    sight: Positive
    speed: NonNegative
    radius: Positive
    hits: Annotated[int, Meta(ge=1, le=100)] = 1
    shields: NonNegative = 0.0
    armour: NonNegative = 0.0


# In the order of the observation's one-hot code.
STANDARD_UNITS = {
    "marine": Unit(45, damage=9, cooldown=0.61, range=5, sight=9, speed=3.15, radius=0.375),
    "marauder": Unit(125, damage=10, cooldown=1.07, range=6, sight=10, speed=2.25, radius=0.5625),
    "stalker": Unit(160, damage=13, cooldown=1.87, range=6, sight=10, speed=4.13, radius=0.625),
    "zealot": Unit(150, damage=8, cooldown=0.86, range=2, sight=9, speed=3.15, radius=0.5),
    "zergling": Unit(35, damage=5, cooldown=0.5, range=2, sight=8, speed=4.13, radius=0.375),
    "hydralisk": Unit(80, damage=12, cooldown=0.59, range=5, sight=9, speed=3.15, radius=0.625),
}


class Map(Struct, frozen=True):
    """A battle. The defaults are those of JaxMARL's `HeuristicEnemySMAX`."""

    allies: Team
    enemies: Team
    # Changes to the standard kinds, and new kinds.
    units: Annotated[dict[str, Unit], Meta(max_length=MAX_KINDS)] = {}
    width: Side = 32.0
    height: Side = 32.0
    start: Literal["sides", "smacv2"] | list[tuple[NonNegative, NonNegative]] = "sides"
    start_spread: NonNegative = 2.0
    # JaxMARL's limit of 100 is tested before its counter moves, so it plays 101 steps.
    max_steps: Annotated[int, Meta(ge=1, le=10_000)] = 101
    step_seconds: Annotated[float, Meta(ge=0.01, le=2)] = 0.5
    enemy_script: Literal["smax", "retaliate"] = "smax"
    # An ally's attack order is one shot at the start of the step, not fire at will throughout it.
    single_shots: bool = False
    walls_kill: bool = True
    see_enemy_actions: bool = True
    win_bonus: NonNegative = 1.0

    @property
    def is_ally(self) -> np.ndarray:
        """A column with one row a unit: allies first, then enemies."""
        return np.arange(len(self.allies) + len(self.enemies))[:, None] < len(self.allies)

    @property
    def kinds(self) -> dict[str, Unit]:
        """Every kind of unit. New ones go by name, since saving may reorder the keys."""
        return STANDARD_UNITS | dict(sorted(self.units.items()))


def _smacv2(size: int) -> dict[str, Any]:
    return {"allies": {RANDOM: size}, "enemies": {RANDOM: size}, "start": "smacv2"}


def _marines(allies: int, enemies: int) -> dict[str, Any]:
    return {"allies": {"marine": allies}, "enemies": {"marine": enemies}}


# Each is what a user's map file would hold.
MAPS: dict[str, dict[str, Any]] = {
    "3m": _marines(3, 3),
    "8m": _marines(8, 8),
    "25m": _marines(25, 25),
    "5m_vs_6m": _marines(5, 6),
    "10m_vs_11m": _marines(10, 11),
    "27m_vs_30m": _marines(27, 30),
    "2s3z": {"allies": {"stalker": 2, "zealot": 3}, "enemies": {"stalker": 2, "zealot": 3}},
    "3s5z": {"allies": {"stalker": 3, "zealot": 5}, "enemies": {"stalker": 3, "zealot": 5}},
    "3s5z_vs_3s6z": {"allies": {"stalker": 3, "zealot": 5}, "enemies": {"stalker": 3, "zealot": 6}},
    "3s_vs_5z": {"allies": {"stalker": 3}, "enemies": {"zealot": 5}},
    "6h_vs_8z": {"allies": {"hydralisk": 6}, "enemies": {"zealot": 8}},
    "smacv2_5_units": _smacv2(5),
    "smacv2_10_units": _smacv2(10),
    "smacv2_20_units": _smacv2(20),
    "2m_vs_1z": {
        "allies": {"marine": 2},
        "enemies": {"zealot": 1},
        "units": {
            "marine": {"damage": 6, "range": 6},
            # Melee: the two radii and a gap of 0.1.
            "zealot": {"health": 100, "shields": 50, "armour": 1, "hits": 2, "range": 0.975},
        },
        "start": [[14, 13], [14, 19], [18, 16]],
        "start_spread": 0.25,
        "max_steps": 150,
        # SMAC's 8 game loops a step, at StarCraft II's 22.4 a second.
        "step_seconds": 8 / 22.4,
        "enemy_script": "retaliate",
        "single_shots": True,
        "walls_kill": False,
    },
}

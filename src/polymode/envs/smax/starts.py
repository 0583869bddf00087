"""Who fights, and where they stand when an episode begins."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, PRNGKeyArray

from polymode.envs.smax.arrays import pick, uniform_pair
from polymode.envs.smax.maps import Map
from polymode.envs.smax.state import PerUnit, listed_kinds


def draw_kinds(battle: Map, key: PRNGKeyArray, games: int) -> Int[Array, "unit env"] | None:
    """Fill the random places. Where ally k and enemy k are both random, they are the same kind."""
    listed = listed_kinds(battle)
    if (listed >= 0).all():
        return None
    twins = _twins(battle)
    twins = np.where(listed[twins, 0] < 0, twins, np.arange(len(listed)))
    luck, _ = uniform_pair(jax.random.fold_in(key, 1), len(listed), games)
    return jnp.where(listed < 0, (luck[twins] * len(battle.kinds)).astype(jnp.int32), listed)


def draw_positions(battle: Map, key: PRNGKeyArray, games: int) -> tuple[PerUnit, PerUnit]:
    """Positions before overlapping units are pushed apart."""
    if battle.start == "smacv2":
        return _mirrored_or_surrounded(battle, key, games)
    if battle.start == "sides":
        left, right = ((battle.width * share, battle.height / 2) for share in (0.25, 0.75))
        points = np.array([left] * len(battle.allies) + [right] * len(battle.enemies), np.float32)
    else:
        points = np.array(battle.start, np.float32)
    across, up = uniform_pair(key, len(points), games)
    return _near(battle, points[:, :1], across), _near(battle, points[:, 1:], up)


def _mirrored_or_surrounded(battle: Map, key: PRNGKeyArray, games: int) -> tuple[PerUnit, PerUnit]:
    is_ally, units = battle.is_ally, len(battle.is_ally)
    first, second = uniform_pair(key, units + max(units, 5), games)
    across, up, corner_luck = first[:units], second[:units], first[units : 2 * units]
    mirrored, depths = second[units] < 0.5, second[units + 1 : units + 5]
    # Read only where the start is not mirrored: half of those.
    allies_inside = second[units] < 0.75

    # Mirrored: allies anywhere in the left half, and each enemy opposite its twin.
    twins = _twins(battle)
    from_edge = across[twins] * battle.width / 2
    mirror_x = jnp.where(is_ally, from_edge, battle.width - from_edge)
    mirror_y = up[twins] * battle.height

    # Surrounded: one team in the centre, the other in groups somewhere along the four diagonals.
    corner = (corner_luck * 4).astype(jnp.int32)
    outwards = jnp.where(is_ally == allies_inside, 0.0, pick(depths, corner, 0)) / 2
    group_x = battle.width * (0.5 + jnp.where(corner < 2, -outwards, outwards))
    group_y = battle.height * (0.5 + jnp.where(corner & 1, -outwards, outwards))
    return (
        jnp.where(mirrored, mirror_x, _near(battle, group_x, across)),
        jnp.where(mirrored, mirror_y, _near(battle, group_y, up)),
    )


def _near(battle: Map, centre: Array | np.ndarray, luck: PerUnit) -> PerUnit:
    return (2 * luck - 1) * battle.start_spread + centre


def _twins(battle: Map) -> np.ndarray:
    """For enemy k, ally k if there is one. Every other unit is its own twin."""
    allies = len(battle.allies)
    units = np.arange(allies + len(battle.enemies))
    return np.where((allies <= units) & (units < 2 * allies), units - allies, units)

"""Figures that show whether the allies stand still and fire in turn."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from polymode.envs.base import Behaviour
from polymode.envs.smax.arrays import total
from polymode.envs.smax.state import NOBODY, Tally


def blank_tally(games: int) -> Tally:
    zero = jnp.zeros(games, jnp.float32)
    return Tally(zero, zero, zero, jnp.full(games, NOBODY, jnp.int32), zero)


def count_step(
    tally: Tally, fired: Bool[Array, "ally env"], walked: Float[Array, "ally env"]
) -> Tally:
    shots = total(fired.astype(jnp.int32))
    solo = shots == 1
    shooter = total(jnp.where(fired, np.arange(len(fired))[:, None], 0))
    last = tally.last_solo_shooter
    return Tally(
        firing_steps=tally.firing_steps + (shots > 0),
        solo_steps=tally.solo_steps + solo,
        shooter_changes=tally.shooter_changes + (solo & (last != NOBODY) & (shooter != last)),
        last_solo_shooter=jnp.where(solo, shooter, last),
        distance=tally.distance + total(walked),
    )


def shares(tally: Tally) -> Behaviour:
    return {
        "solo_fire_share": (tally.solo_steps, tally.firing_steps),
        "shooter_change_share": (tally.shooter_changes, jnp.maximum(tally.solo_steps - 1, 0)),
        "distance_walked": (tally.distance, jnp.ones_like(tally.distance)),
    }

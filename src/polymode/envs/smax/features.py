"""What a unit can work out about each enemy from its own observation."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from polymode.envs.features import Features
from polymode.envs.smax.arrays import total
from polymode.envs.smax.maps import Map
from polymode.envs.smax.observation import spec_of
from polymode.envs.smax.state import FIRST_ATTACK
from polymode.fusion import apart
from polymode.types import Cue

# Where things stand in another unit's row, and where the kind begins there and in one's own.
_HEALTH, _X, _Y, _TARGET, _KIND, _OWN_KIND = 0, 1, 2, 5, 7, 4
BLOCKS = 6
# The margin to an enemy is resolved over this many units of distance, either side of the range.
MARGIN = 3.0


class BattleFeatures(Features):
    """Six blocks with an entry an enemy, 0 for one out of sight.

    How far inside the unit's range it is; whether it is in range; its share of health; whether it
    is the weakest in range; whether it is the nearest; and the share of allies that last shot it.
    """

    # The state already shows every unit, so critics and mixers are spared these.
    central = False

    def __init__(self, battle: Map) -> None:
        self.battle, self.enemies = battle, len(battle.enemies)
        self.size = BLOCKS * self.enemies
        self.cues = tuple(
            Cue(FIRST_ATTACK + enemy, block * self.enemies + enemy, block)
            for block in range(BLOCKS)
            for enemy in range(self.enemies)
        )

    def __call__(self, obs: Float[Array, "*batch feature"]) -> Float[Array, "*batch derived"]:
        # With games last, as the environment made it, so that XLA drops both transpositions.
        games = len(obs) if obs.ndim > 1 else 1
        seats = obs.reshape(games, -1).T.reshape(-1, obs.shape[-1], games)
        derived = apart(lambda: jax.vmap(self._from_columns)(seats))
        return derived.reshape(-1, games).T.reshape(*obs.shape[:-1], self.size)

    def _from_columns(self, obs: Float[Array, "feature row"]) -> Float[Array, "derived row"]:
        kinds, layout = list(self.battle.kinds.values()), spec_of(self.battle).entities
        assert layout is not None
        others = obs[: -layout.own_size].reshape(-1, layout.other_size, obs.shape[-1])
        allies, enemies = others[: -self.enemies], others[-self.enemies :]
        own_kind = obs[-layout.own_size + _OWN_KIND :]
        sight = sum(own_kind[k] * unit.sight for k, unit in enumerate(kinds))
        reach = sum(own_kind[k] * unit.range for k, unit in enumerate(kinds))
        full = sum(enemies[:, _KIND + k] * (u.health + u.shields) for k, u in enumerate(kinds))

        health = enemies[:, _HEALTH]
        gap = sight * jnp.sqrt(jnp.square(enemies[:, _X]) + jnp.square(enemies[:, _Y]))
        visible = health > 0
        in_range = visible & (gap < reach)
        shots = allies[:, _TARGET] * (FIRST_ATTACK - 1 + self.enemies) - FIRST_ATTACK
        aimed = jnp.abs(shots[:, None] - np.arange(self.enemies)[:, None]) < 0.5
        blocks = [
            jnp.clip(0.5 + (reach - gap) / (2 * MARGIN), 0, 1),
            in_range,
            health,
            _is_least(health * full, in_range),
            _is_least(gap, visible),
            total(aimed / len(allies)) if len(allies) else jnp.zeros_like(gap),
        ]
        return jnp.concatenate([jnp.where(visible, block, 0.0) for block in blocks])


def _is_least(values: Array, among: Array) -> Array:
    values = jnp.where(among, values, jnp.inf)
    return among & (values <= values.min(0))

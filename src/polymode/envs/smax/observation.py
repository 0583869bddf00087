"""What the allies see, in SMAX's layout."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from polymode.envs.smax.maps import Map
from polymode.envs.smax.state import FIRST_ATTACK, Figures, State, figures_of, heading
from polymode.fusion import games_first
from polymode.types import Entities, Observation, Spec

# Where a unit's position stands in its row.
_X, _Y = 1, 2


def spec_of(battle: Map) -> Spec:
    allies, enemies, kinds = len(battle.allies), len(battle.enemies), len(battle.kinds)
    entities = Entities(
        enemies, other_size=7 + kinds, own_size=4 + kinds, first_target_action=FIRST_ATTACK
    )
    return Spec(
        action_counts=(FIRST_ATTACK + enemies,) * allies,
        obs_size=(allies + enemies - 1) * entities.other_size + entities.own_size,
        state_size=(allies + enemies) * (entities.own_size + 2),
        max_steps=battle.max_steps,
        has_wins=True,
        entities=entities,
    )


def observe(battle: Map, state: State) -> Observation:
    def with_games_last() -> tuple[Array, ...]:
        figures = figures_of(battle, state.kinds)
        return *_agent_views(battle, figures, state), _world_state(battle, figures, state)

    return Observation(*games_first(with_games_last))


def _agent_views(
    battle: Map, figures: Figures, state: State
) -> tuple[Float[Array, "agent feature env"], Bool[Array, "agent action env"]]:
    """Each ally's observation and legal actions."""
    x, y, health, cooldown = state.units
    allies, games = len(battle.allies), x.shape[-1]
    alive = health > 0
    to_x, to_y = _others(x, allies) - x[:allies, None], _others(y, allies) - y[:allies, None]
    both_alive = _others(alive, allies) & alive[:allies, None]
    gap = jnp.sqrt(jnp.where(both_alive, to_x**2 + to_y**2, jnp.inf))
    sight = figures.sight[:allies, None]
    reloading = jnp.clip(cooldown / figures.cooldown, 0, 1)

    rows = _rows(battle, figures, state, x, y, *_last_orders(battle, state), reloading)
    feature = np.arange(rows.shape[1])[:, None]
    seen = _others(rows, allies)
    seen = jnp.where(feature == _X, (to_x / sight)[:, :, None], seen)
    seen = jnp.where(feature == _Y, (to_y / sight)[:, :, None], seen)
    seen = jnp.where((gap < sight)[:, :, None], seen, 0.0)
    own = _rows(battle, figures, state, x / battle.width, y / battle.height, reloading)[:allies]
    obs = jnp.concatenate([seen.reshape(allies, -1, games), own], axis=1)

    moves = jnp.broadcast_to(alive[:allies, None], (allies, FIRST_ATTACK, games))
    attacks = gap[:, allies - 1 :] < figures.range[:allies, None]
    return obs, jnp.concatenate([moves, attacks], axis=1)


def _world_state(battle: Map, figures: Figures, state: State) -> Float[Array, "state env"]:
    x, y, _, cooldown = state.units
    rows = _rows(battle, figures, state, x, y, cooldown).reshape(-1, x.shape[-1])
    teams, kinds = (jnp.broadcast_to(part, x.shape) for part in (~battle.is_ally, figures.kind))
    return jnp.concatenate([rows, teams, kinds], dtype=jnp.float32)


def scale_state(battle: Map, state: Float[Array, "env state"]) -> Float[Array, "env state"]:
    """SMAX's state holds raw positions, and cooldowns that keep falling while a unit rests."""
    units, kinds = len(battle.allies) + len(battle.enemies), len(battle.kinds)
    row = [1, 4 / battle.width, 4 / battle.height, 1] + [1] * kinds
    rows = state[:, : units * len(row)].reshape(len(state), units, len(row))
    centred = rows * np.array(row) - np.array([0, 2, 2, 0] + [0] * kinds)
    floor = np.array([0, -2, -2, 0] + [0] * kinds)
    scaled = jnp.where(rows[..., :1] > 0, jnp.maximum(centred, floor), 0).reshape(len(state), -1)
    # What follows the rows, each unit's team and kind number, says nothing new.
    return jnp.pad(scaled, ((0, 0), (0, 2 * units)))


def _rows(
    battle: Map, figures: Figures, state: State, *middle: Array
) -> Float[Array, "unit feature env"]:
    """Each unit's share of health, the `middle` features and its kind; zeros for the dead."""
    health = state.units.health
    code = [figures.kind == kind for kind in range(len(battle.kinds))]
    features = [health / figures.full_health, *middle, *code]
    rows = jnp.stack([jnp.broadcast_to(f, health.shape) for f in features], 1, dtype=jnp.float32)
    return jnp.where(health[:, None] > 0, rows, 0.0)


def _last_orders(battle: Map, state: State) -> list[Array]:
    """The direction last walked in, and the last attack action as a share of the highest one."""
    actions = state.last_actions
    highest = FIRST_ATTACK - 1 + np.where(battle.is_ally, len(battle.enemies), len(battle.allies))
    orders = [*heading(actions), jnp.where(actions >= FIRST_ATTACK, actions / highest, 0.0)]
    if battle.see_enemy_actions:
        return orders
    return [jnp.where(battle.is_ally, order, 0.0) for order in orders]


def _others(per_unit: Array, allies: int) -> Array:
    """`[unit, ...]` as `[ally, unit - 1, ...]`: for each ally, every unit but itself."""
    earlier = np.arange(len(per_unit) - 1) < np.arange(allies)[:, None]
    earlier = earlier.reshape(earlier.shape + (1,) * (per_unit.ndim - 1))
    return jnp.where(earlier, per_unit[:-1], per_unit[1:])

"""What the allies see, in SMAX's layout."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from polymode.envs.smax.maps import Map
from polymode.envs.smax.state import FIRST_ATTACK, Figures, State, heading
from polymode.types import Entities, Observation, Spec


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


def observe(battle: Map, figures: Figures, state: State) -> Observation:
    x, y, health, cooldown = state.units
    allies, (units, games) = len(battle.allies), x.shape
    is_ally = np.arange(units)[:, None] < allies
    alive = health > 0
    fitness = health / figures.full_health
    reloading = jnp.clip(cooldown / figures.cooldown, 0, 1)
    actions = state.last_actions
    highest = FIRST_ATTACK - 1 + np.where(is_ally, units - allies, allies)
    orders = [*heading(actions), jnp.where(actions >= FIRST_ATTACK, actions / highest, 0.0)]
    if not battle.see_enemy_actions:
        orders = [jnp.where(is_ally, order, 0.0) for order in orders]
    code = [figures.kind == kind for kind in range(len(battle.kinds))]

    def table(*columns: Array) -> Array:
        """[unit, feature, env]"""
        rows = jnp.stack([jnp.broadcast_to(c, x.shape).astype(jnp.float32) for c in (*columns, *code)], 1)
        return jnp.where(alive[:, None], rows, 0.0)

    before = np.arange(units - 1)[None] < np.arange(allies)[:, None]

    def others(rows: Array) -> Array:
        mask = before.reshape(before.shape + (1,) * (rows.ndim - 1))
        return jnp.where(mask, rows[:-1], rows[1:])

    to_x, to_y = others(x) - x[:allies, None], others(y) - y[:allies, None]
    gap = jnp.sqrt(jnp.where(others(alive) & alive[:allies, None], to_x**2 + to_y**2, jnp.inf))
    sight = figures.sight[:allies, None]
    rows = others(table(fitness, x, y, *orders, reloading))
    feature = np.arange(rows.shape[2])[:, None]
    rows = jnp.where(feature == 1, (to_x / sight)[:, :, None], rows)
    rows = jnp.where(feature == 2, (to_y / sight)[:, :, None], rows)
    rows = jnp.where((gap < sight)[:, :, None], rows, 0.0)
    own = table(fitness, x / battle.width, y / battle.height, reloading)[:allies]
    obs = jnp.concatenate([rows.reshape(allies, -1, games), own], 1)

    moves = jnp.broadcast_to(alive[:allies, None], (allies, FIRST_ATTACK, games))
    legal = jnp.concatenate([moves, gap[:, allies - 1 :] < figures.range[:allies, None]], 1)
    world = jnp.concatenate(
        [
            table(fitness, x, y, cooldown).reshape(-1, games),
            jnp.broadcast_to(~is_ally, x.shape),
            jnp.broadcast_to(figures.kind, x.shape),
        ],
        dtype=jnp.float32,
    )
    return Observation(jnp.moveaxis(obs, -1, 0), jnp.moveaxis(legal, -1, 0), world.T)

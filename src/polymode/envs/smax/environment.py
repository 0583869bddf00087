"""A map as an environment: the allies are the agents, and a script commands the enemy."""

from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, PRNGKeyArray

from polymode.envs.base import Behaviour, Environment, ending
from polymode.envs.smax import behaviour, enemy, observation, physics, starts
from polymode.envs.smax.arrays import any_of, total, uniform_pair
from polymode.envs.smax.map_files import check_map
from polymode.envs.smax.painter import BattlePainter
from polymode.envs.smax.state import NOBODY, STOP, Figures, PerUnit, Plans, State, Units, figures_of
from polymode.fusion import apart
from polymode.types import Observation, Outcome


class Smax(Environment[State]):
    """The battle that `description` lays out: what `read_map` returns, or a map file's contents."""

    painter = BattlePainter

    def __init__(self, description: Mapping[str, Any]) -> None:
        self.map = check_map(description)
        self.spec = observation.spec_of(self.map)

    def reset(self, key: PRNGKeyArray, games: int) -> State:
        battle, allies = self.map, self.spec.agents
        kinds = starts.draw_kinds(battle, key, games)
        figures = figures_of(battle, kinds)
        x, y = apart(lambda: starts.draw_positions(battle, key, games))
        x, y = physics.push_apart(x, y, jnp.ones(x.shape, bool), figures.radius)
        units = Units(x, y, jnp.broadcast_to(figures.full_health, x.shape), jnp.zeros_like(x))
        # The goal lies across the centre, so an enemy that sees nobody still meets the allies.
        plans = Plans(
            goal_x=battle.width - x[allies:],
            goal_y=battle.height - y[allies:],
            quarry=jnp.full(x[allies:].shape, NOBODY, jnp.int32),
        )
        standing = jnp.full(x.shape, STOP, jnp.int32)
        return State(units, kinds, standing, plans, behaviour.blank_tally(games))

    def step(
        self, state: State, actions: Int[Array, "env agent"], key: PRNGKeyArray
    ) -> tuple[State, Outcome]:
        return self.step_with_luck(state, actions, *uniform_pair(key, *state.units.x.shape))

    def step_with_luck(
        self,
        state: State,
        actions: Int[Array, "env agent"],
        reload_luck: PerUnit,
        chase_luck: PerUnit,
    ) -> tuple[State, Outcome]:
        """A step with its random draws given, each between 0 and 1."""
        battle, allies, before = self.map, self.spec.agents, state.units
        figures = figures_of(battle, state.kinds)
        orders = actions.T.astype(jnp.int32)
        obeyed = (before.health[:allies] > 0) & (orders >= 0) & (orders < self.spec.actions)
        orders = jnp.where(obeyed, orders, STOP)
        if battle.enemy_script == "smax":
            replies, plans = enemy.smax_orders(figures, before, state.plans, chase_luck[allies:])
        else:
            replies, plans = enemy.retaliation_orders(before, state.plans)
        everyone = jnp.concatenate([orders, replies])

        after, fired = physics.play_ticks(battle, figures, before, everyone, reload_luck)
        if battle.enemy_script == "retaliate":
            struck = jnp.where(fired, physics.targets_of(battle, everyone), NOBODY)[:allies, None]
            plans = enemy.provoke(after, plans, struck == np.arange(allies, len(fired))[:, None])

        moved = jnp.sqrt((after.x - before.x) ** 2 + (after.y - before.y) ** 2)[:allies]
        tally = behaviour.count_step(
            state.tally, fired[:allies], jnp.where(orders < STOP, moved, 0)
        )
        outcome = self._score(figures, before, after)
        return State(after, state.kinds, everyone, plans, tally), outcome

    def observe(self, state: State) -> Observation:
        return observation.observe(self.map, state)

    def scale_state(self, state: Array) -> Array:
        return observation.scale_state(self.map, state)

    def behaviour(self, state: State) -> Behaviour:
        return behaviour.shares(state.tally)

    def _score(self, figures: Figures, before: Units, after: Units) -> Outcome:
        allies = self.spec.agents
        harm = ((before.health - after.health) / figures.full_health)[allies:]
        allies_live, enemies_live = map(any_of, jnp.split(after.health > 0, [allies]))
        won = allies_live & ~enemies_live
        reward = total(harm) / len(harm) + won * self.map.win_bonus
        return ending(reward, ~(allies_live & enemies_live), won)

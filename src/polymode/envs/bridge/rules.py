"""Two agents swap corners over a bridge that only one can cross at a time."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Int, PRNGKeyArray

from polymode.envs.base import Behaviour, SingleGame, ending
from polymode.envs.bridge.grid import CELLS, COLUMNS, DESTINATIONS, DISTANCES, GOAL, MOVES
from polymode.envs.bridge.painter import BridgePainter
from polymode.stored import stored_as
from polymode.types import Observation, Outcome, Spec

COST_PER_CELL = 0.01
# To four decimals. The tests find it by searching every joint plan.
BEST_RETURN = -0.4822


def _turned(cell: Array) -> Array:
    """The same cell as the other agent numbers it. The grid looks the same turned by 180°."""
    return GOAL - cell


@stored_as(cells="cells", first_across="first_across")
class BridgeState(NamedTuple):
    # In each agent's own frame, so both start at cell 0. An agent at GOAL has left the grid.
    cells: Int[Array, " agent"]
    # The agent that reached the far bank first, or -1.
    first_across: Int[Array, ""]


class Bridge(SingleGame[BridgeState]):
    spec = Spec((len(MOVES),) * 2, 2 * CELLS, 2 * CELLS, max_steps=30, has_wins=True)
    painter = BridgePainter

    def reset_one(self, key: PRNGKeyArray) -> BridgeState:
        return BridgeState(jnp.zeros(2, jnp.int32), jnp.int32(-1))

    def step_one(
        self, state: BridgeState, actions: Array, key: PRNGKeyArray
    ) -> tuple[BridgeState, Outcome]:
        cells = state.cells
        present = cells != GOAL
        actions = jnp.where(present & (actions >= 0) & (actions < len(MOVES)), actions, 0)
        wanted = jnp.asarray(DESTINATIONS)[cells, actions]
        into_other = wanted == _turned(cells[::-1])
        same_cell = wanted[0] == _turned(wanted[1])
        # Of two agents that want one cell, whoever stands on it keeps it, or else the first.
        loses_cell = same_cell & jnp.stack([into_other[0], ~into_other[0]])
        blocked = present.all() & (into_other.all() | loses_cell)
        cells = jnp.where(blocked, cells, wanted)

        across = cells % COLUMNS >= COLUMNS - 2
        undecided = (state.first_across < 0) & across.any()
        first_across = jnp.where(undecided, across.argmax(), state.first_across)
        reward = -COST_PER_CELL * jnp.asarray(DISTANCES)[cells].sum()
        return BridgeState(cells, first_across), ending(reward, (cells == GOAL).all(), True)

    def observe_one(self, state: BridgeState) -> Observation:
        """Each agent's own cell and the other's, one-hot in its own frame; none once it left."""
        present = (state.cells != GOAL)[:, None]
        own = (state.cells[:, None] == jnp.arange(CELLS)) & present
        obs = jnp.concatenate([own, own[::-1, ::-1]], -1)
        return Observation(obs & present, jnp.repeat(present, len(MOVES), -1), obs[0])

    def behaviour(self, state: BridgeState) -> Behaviour:
        episodes = jnp.ones(state.first_across.shape)
        return {
            f"agent_{agent}_first_share": ((state.first_across == agent) * episodes, episodes)
            for agent in range(2)
        }

    def label(self, state: BridgeState) -> dict[str, Array]:
        return {f"agent {agent} first": state.first_across == agent for agent in range(2)}

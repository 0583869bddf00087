"""What a move of a turn-based PettingZoo game pays each agent."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from polymode.errors import UsageError


class MoveRewards:
    """They are in `rewards`, unless the game leaves that clear and pays only through `last()`."""

    def __init__(self, env: Any) -> None:
        self.env = env
        self.fills_rewards = False
        last = getattr(getattr(env, "unwrapped", env), "last", None)
        self.own_last = last is not None and not last.__module__.startswith("pettingzoo.")

    def reset(self) -> None:
        self.accumulated = self._read("_cumulative_rewards")
        # What each agent has been paid since it last moved, which is what `last()` should show.
        self.paid = dict(self.accumulated)

    def of_move(self, mover: Any) -> dict[Any, float]:
        """Call it once, straight after the move."""
        rewards, before = self._read("rewards"), self.accumulated
        self.accumulated, self.paid[mover] = self._read("_cumulative_rewards"), 0.0
        if any(rewards.values()):
            self.fills_rewards = True
        else:
            rewards = {
                agent: total - self.paid.get(agent, 0.0)
                for agent, total in self.accumulated.items()
                # A game that fills `rewards` may never clear its totals, or clear them early.
                if not (self.fills_rewards and total in (0, before.get(agent)))
            }
        for agent, reward in rewards.items():
            self.paid[agent] = self.paid.get(agent, 0.0) + reward
        self._check_last()
        return rewards

    def _read(self, name: str) -> dict[Any, float]:
        table: Mapping[Any, Any] = getattr(self.env, name, None) or {}
        return {agent: np.asarray(value or 0, float).item() for agent, value in table.items()}

    def _check_last(self) -> None:
        agent = self.env.agent_selection
        unchecked = self.own_last and not self.fills_rewards and agent in self.env.agents
        if unchecked and not self.accumulated.get(agent) and self.env.last()[1]:
            raise UsageError(
                "The game's own last() reports a reward that is in neither `rewards` nor "
                "`_cumulative_rewards`. Set `rewards` in step(), so that it belongs to a move."
            )

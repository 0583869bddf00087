"""A PettingZoo task with two modes: two walkers must meet at either end of a corridor.

Some seeds settle for walking to the nearer end, and then meet about half the time.

polymode train examples/rendezvous.py:make pg-ind --steps 50000 --set env.length=7
"""

import numpy as np
from gymnasium.spaces import Discrete
from pettingzoo import ParallelEnv


class Rendezvous(ParallelEnv):
    def __init__(self, length: int) -> None:
        self.length = length
        self.possible_agents = ["ann", "bob"]

    def observation_space(self, agent: str) -> Discrete:
        return Discrete(self.length)

    def action_space(self, agent: str) -> Discrete:
        """Left, stay or right."""
        return Discrete(3, start=-1)

    def reset(self, seed: int | None = None, options: dict | None = None) -> tuple[dict, dict]:
        rng = np.random.default_rng(seed)
        self.agents, self.clock = list(self.possible_agents), 0
        self.places = {agent: int(rng.integers(1, self.length - 1)) for agent in self.agents}
        return dict(self.places), self.for_each({})

    def step(self, actions: dict) -> tuple[dict, ...]:
        self.clock += 1
        for agent, move in actions.items():
            self.places[agent] = min(max(self.places[agent] + move, 0), self.length - 1)
        met = set(self.places.values()) in ({0}, {self.length - 1})
        late = self.clock >= self.length
        if met or late:
            self.agents = []
        return dict(self.places), *map(self.for_each, (float(met), met, late, {}))

    def for_each(self, value: object) -> dict:
        return dict.fromkeys(self.possible_agents, value)


def make(length: int = 5) -> Rendezvous:
    return Rendezvous(length)

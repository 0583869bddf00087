"""A task whose inputs random play says little about. Workers import it, so it has no JAX."""

import numpy as np
from gymnasium.spaces import Box, Discrete
from pettingzoo import ParallelEnv

RUNGS, METRES_A_RUNG = 80, 250.0


class Ladder(ParallelEnv):
    """Both agents see their height. On the first ten rungs the leader falls unless it plays 0.

    The team is paid for playing 0 on the lower half and 1 on the upper half, 1 in all. Random play
    rarely gets far, and a team that cannot tell the higher rungs apart earns about half.
    """

    possible_agents = ("leader", "second")

    def __init__(self, top=None):
        self.top = np.inf if top is None else top

    def observation_space(self, agent):
        return Box(0, self.top, (1,))

    def action_space(self, agent):
        return Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents, self.rung = list(self.possible_agents), 0
        return self.each(self.height()), self.each({})

    def step(self, actions):
        rewards = {a: (actions[a] == (self.rung >= RUNGS // 2)) / RUNGS for a in self.agents}
        fell = self.rung < 10 and actions["leader"] != 0
        self.rung += 1
        over = bool(fell or self.rung == RUNGS)
        self.agents = [] if over else self.agents
        return self.each(self.height()), rewards, self.each(over), self.each(False), self.each({})

    def height(self):
        return np.float32([self.rung * METRES_A_RUNG])

    def each(self, value):
        return dict.fromkeys(self.possible_agents, value)

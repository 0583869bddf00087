"""Stands in for oxwhirl/smac's StarCraft2Env, with its interface and its traps.

Two marines and one enemy with 4 health. Action 1 stops and 2 attacks. Marine 0 dies on step 2.
"""

import numpy as np


class StarCraft2Env:
    def __init__(self, map_name, seed=None, continuing_episode=False, drops=0.0, installed=True):
        if map_name != "2m":
            raise KeyError(map_name)
        self.rng = np.random.default_rng(seed)
        self.continuing_episode, self.drops, self.installed = continuing_episode, drops, installed
        self.clock, self._episode_count, self.processes = None, 0, 0

    def get_env_info(self):
        sizes = {"n_agents": 2, "n_actions": 3, "obs_shape": 2, "state_shape": 3}
        return sizes | {"episode_limit": 5}

    def reset(self):
        if not self.installed:
            raise RuntimeError("Expected to find StarCraft II installed at '~/StarCraftII'.")
        assert self.clock != 0, "reset twice in a row"
        self.processes += self._episode_count == 0
        self.clock, self.health, self.over = 0, 4, False
        return self.get_obs(), self.get_state()

    def step(self, actions):
        assert not self.over
        assert all(self.get_avail_actions()[i][a] for i, a in enumerate(actions)), "illegal"
        self.clock += 1
        if self.rng.random() < self.drops:
            self.over = True
            return 0, True, {}
        damage = min(actions.count(2), self.health)
        self.health -= damage
        info = {"battle_won": self.health == 0}
        self.over = self.health == 0 or self.clock == 5
        if self.over and self.health and self.continuing_episode:
            info["episode_limit"] = True
        self._episode_count += self.over
        return damage, self.over, info

    def get_avail_actions(self):
        return [[1, 0, 0] if self.clock >= 2 else [0, 1, 1], [0, 1, 1]]

    def get_obs(self):
        seen = np.array([self.health, self.clock < 2], np.float32)
        return [seen * (self.clock < 2), seen]

    def get_state(self):
        return np.array([self.health, self.clock < 2, 1], np.float32)

    def close(self):
        self.processes -= 1

"""Prints the steps a second of JaxMARL's `smax:2s3z` or the like; then with every frame stored."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxmarl import make
from jaxmarl.environments.smax import map_name_to_scenario
from jaxtyping import Array, PRNGKeyArray

from benchmarks.peers.random_play import Frame, Simulator, Storage, best_rate


def jaxmarl_hanabi(players: str) -> tuple[Any, Callable]:
    env: Any = make("hanabi", num_agents=int(players or 2))
    return env, env.get_legal_moves


def jaxmarl_smax(map_name: str) -> tuple[Any, Callable]:
    env = make("HeuristicEnemySMAX", scenario=map_name_to_scenario(map_name))
    return env, env.get_avail_actions


# For each family: JaxMARL's environment and its function for legal actions.
PEERS = {"hanabi": jaxmarl_hanabi, "smax": jaxmarl_smax}


def peer(name: str, games: int) -> Simulator:
    family, _, argument = name.partition(":")
    env, legal_by_agent = PEERS[family](argument)

    def frame(state: Any, shown: Any) -> Frame:
        legal = legal_by_agent(state)
        return Frame(state, jnp.stack([legal[agent] for agent in env.agents]) > 0, shown)

    def reset_one(key: PRNGKeyArray) -> Frame:
        return frame(env.reset(key)[1], None)

    def step_one(state: Any, actions: Array, key: PRNGKeyArray) -> Frame:
        by_agent = dict(zip(env.agents, actions, strict=True))
        obs, state, rewards, dones, _ = env.step(key, state, by_agent)
        return frame(state, (obs, rewards, dones))

    return Simulator(
        lambda key: jax.vmap(reset_one)(jax.random.split(key, games)),
        lambda state, actions, key: jax.vmap(step_one)(
            state, actions, jax.random.split(key, games)
        ),
    )


if __name__ == "__main__":
    print(*(best_rate(partial(peer, sys.argv[1]), storage) for storage in Storage))

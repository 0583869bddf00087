"""Play a trained policy in JaxMARL's SMAX: `python -m benchmarks.jaxmarl_smax RUN`."""

import argparse
import contextlib
import functools
import sys
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy.stats import binomtest

import polymode
from polymode.envs.smax.state import STOP
from polymode.errors import UsageError

with contextlib.redirect_stdout(sys.stderr):  # JaxMARL prints as it is imported.
    from jaxmarl.environments.smax import HeuristicEnemySMAX, smax_env

MAX_BATCH = 250


def referee(map_name: str) -> HeuristicEnemySMAX:
    """JaxMARL's environment for a map, with its class defaults."""
    maps = smax_env.MAP_NAME_TO_SCENARIO
    if map_name.lower() not in maps:
        raise UsageError(f"JaxMARL has no map {map_name!r}. It has: {', '.join(maps)}.")
    return HeuristicEnemySMAX(scenario=maps[map_name.lower()])


@functools.cache
def compiled(map_name: str) -> tuple[Callable, Callable]:
    """The referee's batched `reset` and `step`, with arrays laid out as a policy takes them."""
    env = referee(map_name)

    def view(obs: dict[str, jax.Array], state: Any) -> tuple[jax.Array, jax.Array]:
        legal = env.get_avail_actions(state)
        rows, masks = (jnp.stack([table[agent] for agent in env.agents]) for table in (obs, legal))
        # JaxMARL lets the dead stop. Here they have no legal action.
        return rows, (masks > 0) & state.state.unit_alive[: env.num_allies, None]

    @jax.jit
    @jax.vmap
    def reset(key: jax.Array) -> tuple[Any, ...]:
        obs, state = env.reset(key)
        # Weakly typed entries would make the step compile twice.
        return jax.tree.map(lambda leaf: jnp.array(leaf, leaf.dtype), state), view(obs, state)

    @jax.jit
    @jax.vmap
    def step(key: jax.Array, state: Any, actions: jax.Array) -> tuple[Any, ...]:
        named = dict(zip(env.agents, jnp.where(actions < 0, STOP, actions), strict=True))
        obs, state, _, done, _ = env.step_env(key, state, named)
        allies, enemies = jnp.split(state.state.unit_alive, [env.num_allies])
        return state, view(obs, state), done["__all__"], allies.any() & ~enemies.any()

    return reset, step


def play(policy: Any, map_name: str, games: int, seed: int, greedy: bool = True) -> int:
    """The wins in exactly `games` episodes, each played to its end."""
    reset, step = compiled(map_name)
    batch, rng = min(games, MAX_BATCH), np.random.default_rng(seed)

    def draw() -> int:
        return int(rng.integers(2**31))

    wins = 0
    for first in range(0, games, batch):
        state, seen = reset(jax.random.split(jax.random.key(draw()), batch))
        # Finished games idle until the round ends: restarting them would favour short episodes.
        playing, memory = first + np.arange(batch) < games, None
        while playing.any():
            obs, legal = jax.device_get(seen)
            actions, memory = policy.act(obs, legal, memory, seed=draw(), greedy=greedy)
            keys = jax.random.split(jax.random.key(draw()), batch)
            state, seen, done, won = step(keys, state, np.asarray(actions, np.int32))
            wins += int((playing & np.asarray(won)).sum())
            playing &= ~np.asarray(done)
    return wins


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", help="the folder of a run trained on smax:MAP")
    parser.add_argument("--games", type=int, default=1000, help="episodes to play")
    parser.add_argument("--sample", action="store_true", help="sample actions, not the likeliest")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    if args.games < 1 or args.seed < 0:
        parser.error("--games must be at least 1, and --seed at least 0.")
    try:
        policy = polymode.load(args.run)
        family, _, map_name = policy.env.partition(":")
        if family.lower() != "smax":
            raise UsageError(f"{args.run} was trained on {policy.env}, not on an SMAX map.")
        wins = play(policy, map_name, args.games, args.seed, greedy=not args.sample)
    except UsageError as error:
        parser.error(str(error))
    low, high = binomtest(wins, args.games).proportion_ci(method="wilson")
    print(
        f"{map_name} in JaxMARL: won {wins} of {args.games} games, "
        f"{wins / args.games:.1%} (95% interval {low:.1%} to {high:.1%})"
    )


if __name__ == "__main__":
    main()

"""Steps a second of our environments and of JaxMARL's, under legal random play.

python -m benchmarks.stepping hanabi:2 hanabi:5 smax:2s3z
"""

import argparse
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int, PRNGKeyArray

import polymode
from benchmarks.harness import hardware
from polymode.errors import UsageError

STEPS_PER_CALL = 32
CPU_BATCHES = (64, 256, 1024)
ACCELERATOR_BATCHES = (4096, 16384, 65536)


class Frame(NamedTuple):
    state: Any
    legal: Bool[Array, "env agent action"]
    # Everything else that a learner would be given.
    shown: Any


class Simulator(NamedTuple):
    reset: Callable[[PRNGKeyArray], Frame]
    step: Callable[[Any, Int[Array, "env agent"], PRNGKeyArray], Frame]


def ours(name: str, games: int) -> Simulator:
    env = polymode.make(name, num_envs=games)

    def reset(key: PRNGKeyArray) -> Frame:
        state, seen = env.reset(key)
        return Frame(state, seen.legal, None)

    def step(state: Any, actions: Array, _key: PRNGKeyArray) -> Frame:
        state, seen, outcome = env.step(state, actions)
        return Frame(state, seen.legal, (seen.obs, seen.state, seen.hidden, outcome))

    return Simulator(reset, step)


def jaxmarl_hanabi(players: str) -> tuple[Any, Callable]:
    from jaxmarl import make

    env: Any = make("hanabi", num_agents=int(players or 2))
    return env, env.get_legal_moves


def jaxmarl_smax(map_name: str) -> tuple[Any, Callable]:
    from jaxmarl import make
    from jaxmarl.environments.smax import map_name_to_scenario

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


def random_legal(key: PRNGKeyArray, legal: Bool[Array, "env agent action"]) -> Array:
    """One random number an agent, so that choosing costs little beside the step itself."""
    width = legal.shape[-1]
    legal_so_far = legal.astype(jnp.float32) @ jnp.triu(jnp.ones((width, width)))
    choice = jax.random.uniform(key, (*legal.shape[:-1], 1)) * legal_so_far[..., -1:]
    return (legal_so_far <= choice).sum(-1) % width


def steps_per_second(simulator: Simulator, seconds: float, clock: Callable[[], float]) -> float:
    def advance(frame: Frame, key: PRNGKeyArray) -> Frame:
        choosing, chance = jax.random.split(key)
        return simulator.step(frame.state, random_legal(choosing, frame.legal), chance)

    @jax.jit
    def play(frame: Frame, seed: int) -> Frame:
        # Each step's whole frame is the loop's carry and the last one is returned, so every
        # step has to write every observation.
        keys = jax.random.split(jax.random.key(seed), STEPS_PER_CALL)
        return jax.lax.scan(lambda frame, key: (advance(frame, key), None), frame, keys)[0]

    key = jax.random.key(0)
    frame = jax.jit(simulator.reset)(key)
    shapes = jax.eval_shape(advance, frame, key).shown
    frame = frame._replace(shown=jax.tree.map(jnp.zeros_like, shapes))
    compiled = play.lower(frame, 0).compile()
    frame = jax.block_until_ready(compiled(frame, 0))
    calls, start = 0, clock()
    while (elapsed := clock() - start) < seconds or not calls:
        frame = jax.block_until_ready(compiled(frame, calls + 1))
        calls += 1
    return calls * STEPS_PER_CALL * len(frame.legal) / elapsed


def main() -> None:
    on_cpu = jax.default_backend() == "cpu"
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("envs", nargs="+", metavar="ENV")
    parser.add_argument(
        "--batches", nargs="+", type=int, default=CPU_BATCHES if on_cpu else ACCELERATOR_BATCHES
    )
    parser.add_argument("--seconds", type=float, default=1.0, help="for each batch size")
    parser.add_argument(
        "--cpu-time", action="store_true", help="time the process, for a machine that is busy"
    )
    args = parser.parse_args()
    for name in args.envs:
        if name.partition(":")[0] not in PEERS:
            parser.error(f"{name!r} has no peer. Families: {', '.join(PEERS)}.")
        try:
            polymode.make(name, num_envs=min(args.batches))
        except UsageError as error:
            parser.error(str(error))
        # JaxMARL prints as it is imported, which should not land inside the table.
        peer(name, min(args.batches))
    clock = time.process_time if args.cpu_time else time.perf_counter

    def best(build: Callable[[str, int], Simulator], name: str) -> tuple[float, int]:
        return max(
            (steps_per_second(build(name, games), args.seconds, clock), games)
            for games in args.batches
        )

    print(f"{hardware()}; JAX {jax.__version__}; {'CPU' if args.cpu_time else 'wall'} time\n")
    print("| Environment | polymode steps/s | Batch | JaxMARL steps/s | Batch | Ratio |")
    print("|---|---|---|---|---|---|")
    for name in args.envs:
        (rate, batch), (peer_rate, peer_batch) = best(ours, name), best(peer, name)
        print(
            f"| `{name}` | {rate:,.0f} | {batch} | {peer_rate:,.0f} | {peer_batch} "
            f"| {rate / peer_rate:.1f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()

"""Training steps a second, and the share of the machine's matrix rate that an update reaches."""

import time
from collections.abc import Callable
from math import prod
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Jaxpr, jaxprs_in_params

from benchmarks.harness import header, row
from polymode.envs.registry import open_environment
from polymode.randomness import new_key
from polymode.runs.config import RunConfig
from polymode.runs.options import read_pairs
from polymode.training.preparing import new_program

SECONDS = 3.0
# The networks, batch and epochs of JaxMARL's scripts. Our critic is one for the team, and in Hanabi
# has a first layer of its own, where theirs shares the actor's.
_PPO = "features=false encoder=flat optimizer=adam rollout=128 epochs=4 minibatches=4"
_HANABI = f"{_PPO} num_envs=256 width=512 critic_width=512"
EQUAL = {
    "smax:2s3z": f"{_PPO} num_envs=128 network=gru width=128 critic_network=gru critic_width=128",
    "hanabi:2": _HANABI,
    "hanabi:5": _HANABI,
}
CASES = {"defaults": {"hanabi:2": "", "smax:2s3z": ""}, "equal": EQUAL}


def seconds_for(call: Callable[[], Any]) -> float:
    calls, started = 0, time.perf_counter()
    while not calls or time.perf_counter() - started < SECONDS:
        jax.block_until_ready(call())
        calls += 1
    return (time.perf_counter() - started) / calls


def matrix_rate() -> float:
    """Operations a second in a large product."""
    size = 1024 if jax.default_backend() == "cpu" else 8192
    matrix, product = jnp.ones((size, size)), jax.jit(jnp.matmul)
    product(matrix, matrix).block_until_ready()
    return 2 * size**3 / seconds_for(lambda: product(matrix, matrix))


def product_operations(jaxpr: Jaxpr) -> int:
    total = 0
    for equation in jaxpr.eqns:
        if equation.primitive.name == "dot_general":
            (summed, _), _ = equation.params["dimension_numbers"]
            depth = prod(equation.invars[0].aval.shape[axis] for axis in summed)
            total += 2 * depth * equation.outvars[0].aval.size
        repeats = equation.params["length"] if equation.primitive.name == "scan" else 1
        inner = list(map(product_operations, jaxprs_in_params(equation.params)))
        total += max(inner) if equation.primitive.name == "cond" else repeats * sum(inner)
    return total


def rates(env: str, pairs: str) -> tuple[float, float, int]:
    """Steps a second, the update's operations a second, and the actor's width."""
    definition, rules = open_environment(env)
    config = RunConfig.resolve(definition, rules, "pg-id", read_pairs(pairs.split()))
    program = new_program(rules, config)
    state, key = program.init(0), new_key(0)
    collect = jax.jit(program.collect).lower(state, key, 0.0, {}).compile()
    arguments = state.learner, jax.block_until_ready(collect(state, key, 0.0, {}))[1], key, 0.0
    with program._precision():
        traced = jax.jit(program.method.update).trace(*arguments)
        update = traced.lower().compile()
    playing = seconds_for(lambda: collect(state, key, 0.0, {}))
    learning = seconds_for(lambda: update(*arguments))
    operations = product_operations(traced.jaxpr.jaxpr)
    steps = config.settings.batch_steps
    return steps / (playing + learning), operations / learning, config.settings.width


def throughput(names: list[str]) -> None:
    peak = matrix_rate()
    header("`pg-id` on", "Settings", "Width", "Steps/s", f"Update, of {peak / 1e9:.0f} GFLOP/s")
    for kind, cases in CASES.items():
        for env, pairs in cases.items():
            if env in names or not names:
                steps, operations, width = rates(env, pairs)
                row(f"`{env}`", kind, width, f"{steps:,.0f}", f"{operations / peak:.0%}")

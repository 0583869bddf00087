"""Timing a compiled simulator under legal random play. Ours and JaxMARL's share this loop."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int, PRNGKeyArray

STEPS_PER_CALL = 32
SECONDS = 1.0
CPU_BATCHES = (256, 1024)
ACCELERATOR_BATCHES = (4096, 16384, 65536)


class Frame(NamedTuple):
    state: Any
    legal: Bool[Array, "env agent action"]
    # Everything else that a learner would be given.
    shown: Any


class Simulator(NamedTuple):
    reset: Callable[[PRNGKeyArray], Frame]
    step: Callable[[Any, Int[Array, "env agent"], PRNGKeyArray], Frame]


def random_legal(key: PRNGKeyArray, legal: Bool[Array, "env agent action"]) -> Array:
    """One random number an agent, so that choosing costs little beside the step itself."""
    width = legal.shape[-1]
    legal_so_far = legal.astype(jnp.float32) @ jnp.triu(jnp.ones((width, width)))
    choice = jax.random.uniform(key, (*legal.shape[:-1], 1)) * legal_so_far[..., -1:]
    return (legal_so_far <= choice).sum(-1) % width


def steps_per_second(simulator: Simulator, stored: bool = False) -> float:
    """With `stored`, every step's frame is kept, as a rollout keeps it."""

    def advance(frame: Frame, key: PRNGKeyArray) -> Frame:
        choosing, chance = jax.random.split(key)
        return simulator.step(frame.state, random_legal(choosing, frame.legal), chance)

    def step(frame: Frame, key: PRNGKeyArray) -> tuple[Frame, Any]:
        frame = advance(frame, key)
        return frame, (frame.legal, frame.shown) if stored else None

    @jax.jit
    def play(frame: Frame, seed: int) -> tuple[Frame, Any]:
        # Each step's whole frame is the loop's carry and the last one is returned, so every
        # step has to write every observation.
        return jax.lax.scan(step, frame, jax.random.split(jax.random.key(seed), STEPS_PER_CALL))

    key = jax.random.key(0)
    frame = jax.jit(simulator.reset)(key)
    shapes = jax.eval_shape(advance, frame, key).shown
    frame = frame._replace(shown=jax.tree.map(jnp.zeros_like, shapes))
    compiled = play.lower(frame, 0).compile()
    frame = jax.block_until_ready(compiled(frame, 0))[0]
    calls, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < SECONDS or not calls:
        frame = jax.block_until_ready(compiled(frame, calls + 1))[0]
        calls += 1
    return calls * STEPS_PER_CALL * len(frame.legal) / elapsed


def best_rate(build: Callable[[int], Simulator], stored: bool = False) -> float:
    batches = CPU_BATCHES if jax.default_backend() == "cpu" else ACCELERATOR_BATCHES
    return max(steps_per_second(build(games), stored) for games in batches)

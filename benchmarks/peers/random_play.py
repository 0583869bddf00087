"""Timing a compiled simulator under legal random play. Ours and JaxMARL's share this loop."""

import time
from collections.abc import Callable
from enum import Enum
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int, PRNGKeyArray

STEPS_PER_CALL = 32
SECONDS = 1.0
CPU_BATCHES = (256, 1024)
ACCELERATOR_BATCHES = (4096, 16384, 65536)


class Storage(Enum):
    """Whether every step's frame is kept, as a rollout keeps it, and in what memory."""

    NONE = "Not stored"
    # The system must then map and clear every page, for each rollout.
    FRESH = "In fresh memory"
    # As in a compiled training loop, ours or JaxMARL's.
    REUSED = "In reused memory"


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


def steps_per_second(simulator: Simulator, storage: Storage) -> float:
    def advance(frame: Frame, key: PRNGKeyArray) -> Frame:
        choosing, chance = jax.random.split(key)
        return simulator.step(frame.state, random_legal(choosing, frame.legal), chance)

    def step(frame: Frame, key: PRNGKeyArray) -> tuple[Frame, Any]:
        frame = advance(frame, key)
        return frame, None if storage is Storage.NONE else (frame.legal, frame.shown)

    @partial(jax.jit, donate_argnums=2, keep_unused=True)
    def play(frame: Frame, seed: int, _spent: Any) -> tuple[Frame, Any]:
        # Each step's whole frame is the loop's carry and the last one is returned, so every
        # step has to write every observation.
        return jax.lax.scan(step, frame, jax.random.split(jax.random.key(seed), STEPS_PER_CALL))

    key = jax.random.key(0)
    frame = jax.jit(simulator.reset)(key)
    shapes = jax.eval_shape(advance, frame, key).shown
    frame = frame._replace(shown=jax.tree.map(jnp.zeros_like, shapes))
    frame, rollout = play(frame, 0, None)

    def again(frame: Frame, seed: int, rollout: Any) -> tuple[Frame, Any]:
        spent = rollout if storage is Storage.REUSED else None
        return jax.block_until_ready(play(frame, seed, spent))

    frame, rollout = again(frame, 0, rollout)
    calls, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < SECONDS or not calls:
        calls += 1
        frame, rollout = again(frame, calls, rollout)
    return calls * STEPS_PER_CALL * len(frame.legal) / elapsed


def best_rate(build: Callable[[int], Simulator], storage: Storage = Storage.NONE) -> float:
    batches = CPU_BATCHES if jax.default_backend() == "cpu" else ACCELERATOR_BATCHES
    return max(steps_per_second(build(games), storage) for games in batches)

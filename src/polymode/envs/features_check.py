"""The quick check of derived features that a user wrote."""

from collections.abc import Iterator
from contextlib import closing

import jax
import numpy as np

from polymode.envs.batching import Batch
from polymode.envs.checks import random_actions
from polymode.envs.family import Rules
from polymode.envs.features import Features
from polymode.envs.pool.batch import HostedBatch
from polymode.envs.registry import batch_of
from polymode.errors import UsageError
from polymode.types import Observation, Outcome
from polymode.user_code import blamed_on

GAMES, STEPS = 2, 20


def random_play(
    env: Batch | HostedBatch, steps: int, seed: int = 0, idle: int = -1
) -> Iterator[tuple[Observation, Outcome]]:
    """What was seen and what came of it. `idle` is the action of agents that sit out."""
    rng, (state, seen) = np.random.default_rng(seed), env.reset(seed)
    for _ in range(steps):
        before, actions = seen, random_actions(env.spec, np.asarray(seen.legal), rng)
        if env.spec.action_kind == "discrete":
            actions = np.where(actions < 0, idle, actions)
        state, seen, outcome = env.step(state, actions)  # type: ignore[arg-type]
        yield jax.device_get((before, outcome))


def check_features(features: Features | None, rules: Rules) -> None:
    if features is None:
        return
    name = type(features).__name__
    if not isinstance(getattr(features, "size", None), int):
        raise UsageError(f"{name} needs a `size`: how many features it gives.")
    with closing(batch_of(rules, GAMES)) as env:
        obs = np.stack([seen.obs for seen, _ in random_play(env, STEPS)])
    with blamed_on(name):
        derived = np.asarray(jax.jit(features.__call__)(obs))
    if derived.shape != (wanted := (*obs.shape[:-1], features.size)):
        raise UsageError(f"{name} gives shape {derived.shape} for {obs.shape}, not {wanted}.")
    if (outside := derived[~((derived > -1e-3) & (derived < 1.001))]).size:
        raise UsageError(f"{name} gives {outside[0]:.4g}, and features must be between 0 and 1.")

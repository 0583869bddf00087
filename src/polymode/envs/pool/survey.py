"""The quick check before training: a little random play, which also measures the inputs."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from polymode.envs.checks import check_spec, check_values, random_actions
from polymode.envs.simulator import ASSUMED_LIMIT, Simulator
from polymode.errors import UsageError
from polymode.spec import Scales, Spec

STEPS = 200


class Survey(NamedTuple):
    spec: Spec
    scales: Scales


def survey(simulator: Simulator, time_limit: int, pulse: Callable[[], None]) -> Survey:
    spec = check_spec(getattr(simulator, "spec", None))
    must_end = not time_limit and spec.max_steps == ASSUMED_LIMIT
    if time_limit:
        limit = time_limit if spec.max_steps == ASSUMED_LIMIT else min(time_limit, spec.max_steps)
        spec = replace(spec, max_steps=limit)
    rng = np.random.default_rng(0)
    rows: list[NDArray] = []
    states: list[NDArray] = []
    clock = 0
    while len(states) < STEPS or must_end:
        if clock == 0:
            simulator.reset(len(states))
        obs, legal, state = map(np.array, simulator.observe())
        check_values(spec, f"at step {clock}", obs=obs, legal=legal, state=state)
        if len(states) < STEPS:
            rows.append(obs[legal.any(-1)])
            states.append(state)
        result = simulator.step(random_actions(spec, legal.astype(bool), rng))
        clock += 1
        check_values(spec, f"at step {clock}", reward=np.array(result.reward))
        pulse()
        if result.terminated or result.truncated or result.broken:
            clock, must_end = 0, False
        elif clock == spec.max_steps and must_end:
            raise UsageError(
                f"An episode of random play had not ended after {clock:,} steps. If the task "
                "has no end of its own, give it one: --set time_limit=200."
            )
        clock %= spec.max_steps
    obs = np.concatenate(rows)
    if not len(obs):
        raise UsageError(f"No agent had a legal action in {STEPS} steps.")
    return Survey(spec, Scales(*_centre_and_size(obs), *_centre_and_size(np.stack(states))))


def _centre_and_size(rows: NDArray) -> tuple[tuple[float, ...], tuple[float, ...]]:
    rows = rows.astype(float)
    centre, spread = rows.mean(0), np.ptp(rows, axis=0)
    # The range keeps a rare event from becoming a huge input.
    size = np.maximum(rows.std(0), spread / 4)
    size = np.where(spread > 1e-6 * np.abs(centre), size, np.maximum(np.abs(centre), 1))
    return tuple(centre.tolist()), tuple(size.tolist())

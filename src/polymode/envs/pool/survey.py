"""The quick check before training: a little random play, which also measures the inputs."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from polymode.envs.checks import check_spec, check_values, random_actions
from polymode.envs.simulator import ASSUMED_LIMIT, Simulator
from polymode.errors import UsageError
from polymode.spec import Running, Scales, Spec

STEPS = 200


class Survey(NamedTuple):
    spec: Spec
    frozen: Scales
    running: Scales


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
    state, bounds = np.stack(states), simulator.input_bounds()
    obs_centre, obs_size, obs_floor = _start("obs", obs, bounds.obs)
    state_centre, state_size, state_floor = _start("state", state, bounds.state)
    running = Running(obs_floor, len(obs), state_floor, len(state))
    return Survey(
        spec,
        Scales(*_centre_and_size(obs), *_centre_and_size(state)),
        Scales(obs_centre, obs_size, state_centre, state_size, running),
    )


def _start(name: str, rows: NDArray, bounds: ArrayLike | None) -> list[tuple[float, ...]]:
    """The first centres and sizes of running statistics, and the floors of those sizes.

    Bounds never make a size larger than random play found it, so loose ones do no harm.
    """
    limits = np.zeros((2, rows.shape[1])) if bounds is None else np.asarray(bounds, float)
    if limits.shape != (2, rows.shape[1]):
        raise UsageError(
            f"input_bounds().{name} has shape {limits.shape}; "
            f"the spec calls for {(2, rows.shape[1])}."
        )
    with np.errstate(over="ignore", invalid="ignore"):
        quarter = (limits[1] - limits[0]) / 4
    quarter = np.where(quarter > 0, quarter, np.inf)
    centre, size = map(np.array, _centre_and_size(rows))
    varied = np.ptp(rows.astype(float), axis=0) > 1e-6 * np.abs(centre)
    # A running size grows much faster than it shrinks, so an unknown one starts small.
    size = np.where(varied, size, np.minimum(quarter, 1))
    # A flag that is rarely set stays a modest input, however small its variance becomes.
    floor = np.where(quarter <= size, quarter, 0)
    return [tuple(values.tolist()) for values in (centre, size, floor)]


def _centre_and_size(rows: NDArray) -> tuple[tuple[float, ...], tuple[float, ...]]:
    rows = rows.astype(float)
    centre, spread = rows.mean(0), np.ptp(rows, axis=0)
    # The range keeps a rare event from becoming a huge input.
    size = np.maximum(rows.std(0), spread / 4)
    size = np.where(spread > 1e-6 * np.abs(centre), size, np.maximum(np.abs(centre), 1))
    return tuple(centre.tolist()), tuple(size.tolist())

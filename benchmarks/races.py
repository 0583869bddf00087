"""Whole commands: the time to a score and to the first update, and the rate as a run goes on."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import chain, product
from typing import Any

import numpy as np
import psutil

import polymode
from benchmarks.harness import (
    COLD,
    OUT,
    RELEASE,
    Cost,
    clock,
    header,
    measure,
    released,
    row,
    steps_a_second,
)
from polymode.envs.registry import open_environment
from polymode.runs.config import RunConfig
from polymode.runs.defaults import BATCH_SETTINGS

# Scores are those of the training episodes, which is what the peers' scripts report.
TARGETS = {"smax:2s3z": ("win_rate", 0.8), "hanabi:2": ("return", 20.0)}
RATE_SECONDS = {"cpu_seconds": 8, "seconds": 2}
BATCH_SCALES = 1, 8, 64
Row = dict[str, Any]


def race(
    env: str,
    reached: Callable[[list[Row]], bool],
    *pairs: str,
    variables: dict[str, str] = COLD,
    method: str = "pg-id",
) -> tuple[list[Row], Cost | None]:
    """The rows of metrics until they met the target, and the cost if they did."""
    out = OUT / f"race-{os.getpid()}"
    shutil.rmtree(out, ignore_errors=True)
    words = "train", env, method, "--quiet", "--out", out, "--set", "evals=1", "logs=200", *pairs
    command, started = [sys.executable, "-m", "polymode", *words], time.perf_counter()
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, env=os.environ | variables)
    rows, peak = [], 0
    while process.poll() is None:
        time.sleep(0.1)
        with suppress(OSError, psutil.NoSuchProcess):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_info().rss for member in family))
            rows = [json.loads(line) for line in (out / "metrics.jsonl").read_text().splitlines()]
            if rows and reached(rows):
                cpu = sum(sum(member.cpu_times()[:2]) for member in family)
                cost = Cost(time.perf_counter() - started, cpu, peak / 1e9)
                process.kill()
                process.wait()
                return rows, cost
    if process.returncode:
        raise SystemExit(f"Failed: {command}")
    return rows, None


def at_least(key: str, target: float, episodes: int = 180) -> Callable[[list[Row]], bool]:
    """Judged on the latest rows that together hold enough episodes."""

    def reached(rows: list[Row]) -> bool:
        count = total = 0
        for latest in reversed(rows):
            count += latest["episodes"]
            total += latest["episodes"] * (latest[key] or 0)
            if count >= episodes:
                return total / count >= target
        return False

    return reached


def cold_and_warm(env: str, method: str, *pairs: str) -> tuple[Row, list[Cost | None]]:
    """The row that met the target, and its cost with an empty cache and a full one."""
    run = partial(race, env, at_least(*TARGETS[env]), *pairs, method=method)
    with tempfile.TemporaryDirectory() as cache:
        (rows, cold), (_, warm) = (run(variables={"XDG_CACHE_HOME": cache}) for _ in range(2))
    return rows[-1], [cold, warm]


def scores(names: list[str], methods: list[str], seeds: int, pairs: list[str]) -> None:
    header("Environment", "Method", "Seed", "Steps", "Cold", "Warm cache", "Peak memory")
    for env, method, seed in product(names or TARGETS, methods or ["pg-id"], range(seeds)):
        last, costs = cold_and_warm(env, method, f"seed={seed}", *pairs)
        ending = f"ends at {last[TARGETS[env][0]]:.3g}"
        cells = (f"{cost.time:.1f} s" if cost else ending for cost in costs)
        memory = f"{costs[0].peak_gb:.2f} GB" if costs[0] else ""
        row(f"`{env}`", f"`{method}`", seed, f"{last['steps']:,}", *cells, memory)


def long_enough(rows: list[Row]) -> bool:
    """To give a rate."""
    return rows[-1][clock()] > rows[0][clock()] + RATE_SECONDS[clock()]


def rate(env: str, variables: dict[str, str], *pairs: str, method: str = "pg-id") -> float:
    """From the first row of metrics on, which leaves compiling out."""
    rows, _ = race(env, long_enough, *pairs, variables=variables, method=method)
    return steps_a_second(rows, clock())


def batches(names: list[str], methods: list[str]) -> None:
    header("Steps a second", "Method", *(f"{scale} × a CPU's batch" for scale in BATCH_SCALES))
    for env, method in product(names or TARGETS, methods or ["pg-id"]):
        # A budget this short keeps a CPU's batch on any device.
        settings = RunConfig.resolve(*open_environment(env), method, {"steps": 1}).settings
        sizes = {key: getattr(settings, key) for key in BATCH_SETTINGS if hasattr(settings, key)}
        cells = []
        for scale in BATCH_SCALES:
            own = sizes | {"steps": 4000 * settings.batch_steps}
            pairs = (f"{key}={scale * size}" for key, size in own.items())
            cells.append(f"{rate(env, {}, *pairs, method=method):,.0f}")
        row(f"`{env}`", f"`{method}`", *cells)


def defaults(names: list[str], repeats: int) -> None:
    header("`pg-id` on", "Steps a CPU-second", RELEASE, "Ratio")
    with released() as earlier:
        for env in names or [*TARGETS, "smax:5m_vs_6m"]:
            ours, theirs = np.median(
                [[rate(env, x) for x in ({}, earlier)] for _ in range(repeats)], 0
            )
            row(f"`{env}`", f"{ours:,.0f}", f"{theirs:,.0f}", f"{ours / theirs:.2f}")


def start(names: list[str], repeats: int) -> None:
    header("Command to first update", "Cold", RELEASE, "Ratio", "Warm cache", RELEASE, "Ratio")

    def twice(env: str, variables: dict[str, str]) -> list[float]:
        with tempfile.TemporaryDirectory() as cache:
            variables = variables | {"XDG_CACHE_HOME": cache}
            return [race(env, bool, "logs=10000", variables=variables)[1].seconds for _ in range(2)]

    with released() as earlier:
        for env in names or TARGETS:
            times = [[twice(env, own) for own in ({}, earlier)] for _ in range(repeats)]
            cells = ((f"{a:.1f} s", f"{b:.1f} s", f"{a / b:.2f}") for a, b in np.median(times, 0).T)
            row(f"`{env}`", *chain(*cells))


def growth() -> None:
    header("`smax:3m`, `pg-id`", "Games", "Steps", "Time after the first update", "Peak memory")
    out = OUT / "growth"
    for name, games, updates in ("", 256, 20), ("10 × steps", 256, 200), ("10 × games", 2560, 20):
        pairs = f"num_envs={games}", f"steps={32 * games * updates}", f"logs={updates}", "evals=1"
        words = "train", "smax:3m", "pg-id", "--quiet", "--overwrite", "--out", out
        cost = measure(*words, "--set", *pairs, "eval_episodes=1")
        # The last row includes the evaluation.
        first, *_, last, final = polymode.Run(out).metrics
        seconds = f"{last['seconds'] - first['seconds']:.1f} s"
        row(name, games, f"{final['steps']:,}", seconds, f"{cost.peak_gb:.2f} GB")

"""What a second core buys: for one run, and for many seeds."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import polymode
from benchmarks.harness import header, row, steps_a_second
from polymode.machine import core_numbers

STEPS, SEEDS = 400_000, 10


def _train(cores: list[int], folder: str, *words: object) -> float:
    """Seconds from the command to its end, with the compile cache in `folder`."""
    words = "train", *words, "--out", Path(folder, "run"), "--overwrite", "--quiet"
    pinned, started = ("taskset", "--cpu-list", ",".join(map(str, cores))), time.perf_counter()
    subprocess.run(
        [*pinned, sys.executable, "-m", "polymode", *map(str, words)],
        stdout=subprocess.DEVNULL,
        env=os.environ | {"XDG_CACHE_HOME": folder},
        check=True,
    )
    return time.perf_counter() - started


def _rates(env: str, cores: int, *more: object) -> tuple[float, float]:
    """Steps a second, and a CPU-second, without compiling and evaluating."""
    with tempfile.TemporaryDirectory() as folder:
        words = env, "pg-id", "--steps", STEPS, *more, "--set", "evals=1", "eval_episodes=1"
        _train(core_numbers()[:cores], folder, *words)
        rows = polymode.Run(Path(folder, "run")).metrics[1:-1]
    return steps_a_second(rows, "seconds"), steps_a_second(rows)


def cores(names: list[str]) -> None:
    header("`pg-id` on", "Cores", "Steps a second", "Ratio", "Steps a CPU-second")
    for env in names or ["smax:2s3z"]:
        cases = {"1": _rates(env, 1), "2": _rates(env, 2)}
        cases["2, with `--devices 2`"] = _rates(env, 2, "--devices", 2)
        for case, (rate, spent) in cases.items():
            row(f"`{env}`", case, f"{rate:,.0f}", f"{rate / cases['1'][0]:.2f}", f"{spent:,.0f}")


def seeds(names: list[str]) -> None:
    header("`pg-id` on", "Cache", "One seed", f"{SEEDS} seeds", "Ratio")
    for env in names or ["permutation:4"]:
        times = []
        for count in 1, SEEDS:
            with tempfile.TemporaryDirectory() as folder:
                words = env, "pg-id", "--seeds", count
                times.append([_train(core_numbers(), folder, *words) for _ in range(2)])
        for cache, one, many in zip(("Cold", "Warm"), *times, strict=True):
            row(f"`{env}`", cache, f"{one:.1f} s", f"{many:.1f} s", f"{many / one:.1f}")

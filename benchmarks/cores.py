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

STEPS, SEEDS = 600_000, 10
LARGE_BATCHES = {
    "smax:2s3z": ["num_envs=1024"],
    "hanabi:2": ["num_envs=960 rollout=32 minibatches=6 depth=3 width=256 critic_width=128"],
}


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


def _rate(env: str, pairs: str, cores: int, devices: int) -> float:
    """Steps a second of wall time, without compiling and evaluating."""
    with tempfile.TemporaryDirectory() as folder:
        words = env, "pg-id", "--steps", STEPS, "--devices", devices, "--set", *pairs.split()
        _train(core_numbers()[:cores], folder, *words, "evals=1", "eval_episodes=1")
        return steps_a_second(polymode.Run(Path(folder, "run")).metrics[1:-1], "seconds")


def cores(names: list[str]) -> None:
    header("`pg-id` on", "Settings", "Steps a second, one core", "Two", "Two, with `--devices 2`")
    for env in names or LARGE_BATCHES:
        for pairs in "", *LARGE_BATCHES.get(env, []):
            one, *two = (_rate(env, pairs, *sizes) for sizes in ((1, 1), (2, 1), (2, 2)))
            row(f"`{env}`", pairs or "Defaults", f"{one:,.0f}", *(f"{x / one:.2f} ×" for x in two))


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

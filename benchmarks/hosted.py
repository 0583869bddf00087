"""The worker pool's throughput, and what the methods learn on hosted simulators.

python -m benchmarks.hosted pool pettingzoo:mpe2.simple_spread_v4
python -m benchmarks.hosted training pettingzoo:mpe2.simple_spread_v4
python -m benchmarks.hosted learn pettingzoo:mpe2.simple_spread_v4 pg-id qmix
python -m benchmarks.hosted resume football:academy_corner pg-id cds
"""

import argparse
import json
import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import time
from itertools import count
from pathlib import Path

import numpy as np
import psutil

import polymode
from benchmarks.harness import OUT, Cost, header, row
from polymode.envs.checks import random_actions
from polymode.envs.pool.board import Order
from polymode.envs.pool.factory import SimulatorFactory
from polymode.envs.pool.hosted import Hosted
from polymode.envs.pool.pool import Script, SeedStreams
from polymode.envs.registry import open_environment
from polymode.runs.config import RunConfig
from polymode.runs.options import read_pairs, split_options
from polymode.stats import mean_interval

WORKERS, ROUNDS, SECONDS, TURN_SECONDS = 2, 3, 10, 2


def bare_rate(factory: SimulatorFactory, seed: int, span: float = SECONDS) -> float:
    """One simulator under random play, with nothing around it."""
    game, rng = factory(), np.random.default_rng(seed)
    actions = random_actions(game.spec, np.tile(game.spec.all_legal(), (4096, 1, 1)), rng)
    game.reset(seed)
    started = time.perf_counter()
    for steps in count():
        if (seconds := time.perf_counter() - started) > span:
            break
        game.observe()
        result = game.step(actions[steps % len(actions)])
        if result.terminated or result.truncated:
            game.reset(seed + steps)
    return steps / seconds


def pool(env: str, options: dict) -> None:
    """Turn about with the bare processes. Workers meet after each rollout, as in training."""
    definition, rules = open_environment(env, options | {"workers": WORKERS})
    settings, rng = (
        RunConfig.resolve(definition, rules, "pg-id", {}).settings,
        np.random.default_rng(0),
    )

    def rollout(seeds: SeedStreams) -> Script[int]:
        board, steps = seeds.board, 0
        for _ in range(settings.rollout):
            steps += int((~board["truncated"]).sum())
            board["actions"] = random_actions(rules.spec, board["legal"], rng)
            board["order"] = np.where(board["truncated"], Order.RESET, Order.PLAY_ON)
            yield
            seeds.replace_used()
        return steps

    bare, pooled = [], []
    with (
        rules.pool(settings.num_envs) as games,
        multiprocessing.get_context("spawn").Pool(WORKERS) as alone,
    ):
        streams = games.seed_streams([0])
        games.drive([seeds.begin() for seeds in streams])
        games.drive([rollout(seeds) for seeds in streams])
        for turn in range(ROUNDS):
            jobs = [(rules.factory, WORKERS * turn + index) for index in range(WORKERS)]
            bare.append(sum(alone.starmap(bare_rate, jobs, chunksize=1)))
            steps, started = 0, time.perf_counter()
            while (seconds := time.perf_counter() - started) < SECONDS:
                steps += sum(games.drive([rollout(seeds) for seeds in streams]))
            pooled.append(steps / seconds)
    header("Simulator", "Games", "Pool steps/s", "Two bare processes", "Ratio")
    ours, theirs = np.mean(pooled), np.mean(bare)
    row(f"`{env}`", settings.num_envs, f"{ours:,.0f}", f"{theirs:,.0f}", f"{ours / theirs:.0%}")


def _in_turn(env: str, factory: SimulatorFactory, options: dict, steps: int) -> tuple[float, float]:
    """The machine's speed drifts, so bare processes take a turn after every row of metrics."""
    turns = []
    with multiprocessing.get_context("spawn").Pool(WORKERS) as alone:

        def take_turn(metrics: dict) -> None:
            paused, done = time.perf_counter(), metrics["steps"]
            jobs = [(factory, done + index, TURN_SECONDS) for index in range(WORKERS)]
            bare = sum(alone.starmap(bare_rate, jobs, chunksize=1))
            turns.append((done, paused, time.perf_counter(), bare))

        once = {"workers": WORKERS, "evals": 1, "eval_episodes": 1, "logs": 15, "quiet": True}
        folder = {"out": OUT / "training", "overwrite": True}
        polymode.train(env, "pg-id", steps=steps, callback=take_turn, **options | folder | once)
    # The first rows compile, and the last one evaluates.
    done, paused, resumed, bare = np.array(turns[1:-1]).T
    return (done[-1] - done[0]) / (paused[1:] - resumed[:-1]).sum(), bare.mean()


def training(env: str, options: dict, steps: int) -> None:
    """With the learner running."""
    factory = open_environment(env, options)[1].factory
    header("Overlap", "Training steps/s", "Two bare processes", "Ratio")
    for overlap in False, True:
        rate, bare = _in_turn(env, factory, options | {"overlap": overlap}, steps)
        row(overlap, f"{rate:,.0f}", f"{bare:,.0f}", f"{rate / bare:.0%}")


def random_returns(rules: Hosted, episodes: int) -> np.ndarray:
    game, rng, returns = rules.factory(), np.random.default_rng(0), np.zeros(episodes)
    for episode in range(episodes):
        game.reset(episode)
        for _ in range(rules.spec.max_steps):
            result = game.step(random_actions(game.spec, game.observe().legal, rng))
            returns[episode] += result.reward
            if result.terminated or result.truncated:
                break
    return returns


def start(env: str, method: str, pairs: list[str]) -> tuple[subprocess.Popen, Path]:
    out = OUT / "-".join([env.replace(":", "-"), method, *pairs])
    shutil.rmtree(out, ignore_errors=True)
    command = [
        "train",
        env,
        method,
        "--quiet",
        "--out",
        str(out),
        *(["--set", *pairs] * bool(pairs)),
    ]
    return subprocess.Popen([sys.executable, "-m", "polymode", *command], stdout=2), out


def memory_mb(process: subprocess.Popen) -> float:
    try:
        parent = psutil.Process(process.pid)
        return sum(p.memory_info().rss for p in (parent, *parent.children(recursive=True))) / 1e6
    except psutil.NoSuchProcess:
        return float("nan")


def learn(env: str, methods: list[str], pairs: list[str], episodes: int) -> None:
    """Memory is that of all the run's processes, at the end of each fifth of the run."""
    header("Method", "Steps", "Return (95% interval)", "Time", "Memory, MB", "Other figures")
    for method in methods:
        if method == "random":
            options = split_options(read_pairs(pairs))[0]
            returns = random_returns(open_environment(env, options)[1], episodes)
            row(
                "random",
                "",
                "{:.3g} ({:.3g} to {:.3g})".format(returns.mean(), *mean_interval(returns)),
            )
            continue
        before = sum(os.times()[2:4])
        started, memory, (process, out) = time.perf_counter(), [], start(env, method, pairs)
        while process.poll() is None:
            memory.append(memory_mb(process))
            time.sleep(2)
        cost = Cost(time.perf_counter() - started, sum(os.times()[2:4]) - before, 0)
        score = polymode.evaluate(out, episodes=episodes, seed=1)
        others = {
            k: score[k]
            for k in ("win_rate", "win_rate_ci95", "passes", "longest_passing_chain")
            if k in score
        }
        row(
            f"`{method}`",
            f"{score['steps'] / 1e6:.2f}M",
            "{:.3g} ({:.3g} to {:.3g})".format(score["return"], *score["return_ci95"]),
            cost.times,
            ", ".join(f"{np.nanmax(part):,.0f}" for part in np.array_split(memory, 5)),
            json.dumps(others),
        )


def resume(env: str, methods: list[str], pairs: list[str]) -> None:
    """Stop a short run after its first update, resume it and evaluate it."""
    header("Simulator", "Method", "Stopped at", "Ended at", "Episodes played")
    small = ["steps=250", "num_envs=2", "rollout=32", "evals=1", "eval_episodes=2", *pairs]
    for method in methods:
        process, out = start(env, method, small)
        metrics = out / "metrics.jsonl"
        while process.poll() is None and not (metrics.exists() and metrics.stat().st_size):
            time.sleep(0.01)
        process.send_signal(signal.SIGTERM)
        process.wait()
        stopped = polymode.load(out).steps
        score = polymode.resume(out, quiet=True).result
        row(f"`{env}`", f"`{method}`", stopped, score["steps"], score["eval"]["episodes"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", choices=["pool", "training", "learn", "resume"])
    parser.add_argument("env", metavar="ENV")
    parser.add_argument("methods", nargs="*", metavar="METHOD", help="`random` is random play")
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE")
    parser.add_argument("--episodes", type=int, default=500)
    parser.add_argument("--steps", type=int, default=36_000, help="for training")
    args = parser.parse_args()
    if args.part == "pool":
        pool(args.env, split_options(read_pairs(args.set))[0])
    elif args.part == "training":
        training(args.env, split_options(read_pairs(args.set))[0], args.steps)
    elif args.part == "learn":
        learn(args.env, args.methods, args.set, args.episodes)
    else:
        resume(args.env, args.methods, args.set)


if __name__ == "__main__":
    main()

"""The cost of compare, report and --help, and how far compare's statistics can be trusted.

python -m benchmarks.answers compare coverage report help
"""

import argparse
import subprocess
import sys
import time
from statistics import median

import numpy as np
from scipy.stats import trim_mean

from benchmarks.harness import OUT, header, measure, row
from polymode.stats import (
    clearly_better,
    interquartile_mean,
    probability_of_improvement,
)

METHODS = "pg-shared", "pg-id", "pg-ind", "pg-ar", "vdn", "qmix", "qplex"
# Each draws the final scores of some seeds.
SCORES = {
    "Normal": lambda rng, seeds: rng.normal(size=seeds),
    "Skewed (log-normal)": lambda rng, seeds: rng.lognormal(size=seeds),
    "3 seeds in 10 fail": lambda rng, seeds: rng.normal(rng.random(seeds) > 0.3, 0.05),
}
# Enough draws for the true values to be known far better than any interval knows them.
POPULATION = 4_000_000


def compare() -> None:
    header("Command", "Runs", "Time, report included")
    words = "compare", "permutation:4", *METHODS, "--seeds", "10"
    cost = measure(*words, "--out", OUT / "compare", "--overwrite", "--quiet")
    row(f"`{' '.join(words)}`", 10 * len(METHODS), cost.times)


def coverage(trials: int) -> None:
    header("Scores", "Seeds", "IQM covered", "P covered", "False winner")
    for name, draw in SCORES.items():
        rng = np.random.default_rng(0)
        population = draw(rng, POPULATION)
        true_iqm, lead = trim_mean(population, 0.25), population.std() / 2
        true_chance = np.mean(population + lead > draw(rng, POPULATION))
        for seeds in 3, 5, 10, 20:
            hits = []
            for _ in range(trials):
                ours, theirs = draw(rng, seeds), draw(rng, seeds)
                iqm = interquartile_mean(ours)
                chance = probability_of_improvement(ours + lead, theirs)
                first, second = sorted((ours, theirs), key=lambda s: -interquartile_mean(s).value)
                covered = iqm.low <= true_iqm <= iqm.high, chance.low <= true_chance <= chance.high
                hits.append((*covered, clearly_better(first, second)))
            row(name, seeds, *(f"{share:.1%}" for share in np.mean(hits, axis=0)))


def report() -> None:
    """On the runs that `benchmarks.bridge` left, which have modes and an animation."""
    folders = [OUT / f"bridge-{method}" for method in (*METHODS, "ippo", "iql", "pqn")]
    header("`report` on Bridge", "Time", "Peak memory")
    for name, runs in ("10 runs of 1 method", folders[1:2]), ("100 runs of 10 methods", folders):
        cost = measure("report", *runs, "--out", OUT / "report.html")
        row(name, cost.times, f"{cost.peak_gb:.2f} GB")


def help_time() -> None:
    header("Command", "Median of 9")
    for line, status in ("--help", 0), ("compare xor vdn --out x --sedes 5", 2):
        times = []
        for _ in range(9):
            started = time.perf_counter()
            command = [sys.executable, "-m", "polymode", *line.split()]
            assert subprocess.run(command, capture_output=True).returncode == status
            times.append(time.perf_counter() - started)
        row(f"`polymode {line}`", f"{median(times):.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="+", choices=["compare", "coverage", "report", "help"])
    parser.add_argument("--trials", type=int, default=4000, help="for each row of coverage")
    args = parser.parse_args()
    parts = {"compare": compare, "coverage": lambda: coverage(args.trials), "report": report}
    for part in args.parts:
        parts.get(part, help_time)()


if __name__ == "__main__":
    main()

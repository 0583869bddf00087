"""What the value methods can and cannot fit, and the cost of `analyze`.

python -m benchmarks.decomposition xor two-step additive analyze --seeds 10
"""

import argparse
from collections import Counter

import numpy as np

import polymode
from benchmarks.harness import OUT, header, measure, row, span, train
from polymode.methods.registry import METHODS

UNIFORM = "epsilon_start=1", "epsilon_end=1"
ADDITIVE = np.add.outer(np.add.outer([0.0, 3, 1], [2.0, 0, 1, 2.5]), [1.0, 0])


def earned(runs: list[polymode.Run]) -> str:
    counts = Counter(round(run.result["eval"]["return"], 2) for run in runs)
    return ", ".join(f"{value:g} in {count}" for value, count in counts.most_common())


def xor(seeds: int) -> None:
    header("Method", "Summed squared error", "Greedy return, by seeds")
    for method in "vdn", "qmix", "qplex":
        runs, _ = train("xor", method, seeds, *UNIFORM)
        errors = [polymode.learned_values(run).sse for run in runs]
        row(f"`{method}`", span(errors, ".5g"), earned(runs))


def two_step(seeds: int) -> None:
    header("Method", "Greedy return, by seeds")
    for method in "vdn", "qmix":
        row(f"`{method}`", earned(train("two-step", method, seeds, *UNIFORM)[0]))


def additive(seeds: int) -> None:
    OUT.mkdir(parents=True, exist_ok=True)
    np.save(OUT / "additive", ADDITIVE)
    header("Method", "Share of games that play the optimum")
    for method in METHODS:
        runs, _ = train(f"matrix:{OUT}/additive.npy", method, seeds)
        row(f"`{method}`", span((run.result["eval"]["win_rate"] for run in runs), ".1%"))


def analyze(seeds: int) -> None:
    header("Command", "Time", "Peak memory")
    cost = measure("analyze", "permutation:7")
    row("`analyze permutation:7`", f"{cost.seconds:.1f} s", f"{cost.peak_gb:.2f} GB")


PARTS = {"xor": xor, "two-step": two_step, "additive": additive, "analyze": analyze}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="+", choices=PARTS)
    parser.add_argument("--seeds", type=int, default=10)
    args = parser.parse_args()
    for part in args.parts:
        PARTS[part](args.seeds)


if __name__ == "__main__":
    main()

"""Every method's return on Bridge, with default settings.

python -m benchmarks.bridge [METHOD...] --seeds 10
"""

import argparse

import numpy as np

import polymode
from benchmarks.harness import header, row, span, train
from polymode.methods.registry import METHODS

OPTIMUM = -0.4822


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("methods", nargs="*", metavar="METHOD", default=list(METHODS))
    parser.add_argument("--seeds", type=int, default=10)
    args = parser.parse_args()
    header("Method", "Greedy, mean", "Optimal seeds", "Sampled", "Agent 0 first", "Time")
    for method in args.methods:
        runs, cost = train("bridge", method, args.seeds)
        sampled = [run.result["eval"] for run in runs]
        if "pg" in METHODS[method].groups:
            greedy = [polymode.evaluate(run, episodes=1, greedy=True)["return"] for run in runs]
        else:
            greedy = [score["return"] for score in sampled]
        row(
            f"`{method}`",
            f"{np.mean(greedy):.4f}",
            f"{sum(round(value, 4) == OPTIMUM for value in greedy)} of {len(runs)}",
            span((score["return"] for score in sampled), ".4f"),
            span((score["agent_0_first_share"] for score in sampled), ".0%"),
            cost.times,
        )


if __name__ == "__main__":
    main()

"""Every method's return on Bridge.

python -m benchmarks.bridge [METHOD...] --seeds 10
"""

import argparse

import numpy as np

from benchmarks.harness import header, row, span, train
from polymode.envs.bridge import Bridge
from polymode.methods.registry import METHODS
from polymode.training.evaluation import new_player

OPTIMUM = -0.4822


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("methods", nargs="*", metavar="METHOD", default=list(METHODS))
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE")
    args = parser.parse_args()
    header("Method", "Greedy, mean", "Optimal seeds", "Sampled", "Agent 0 first", "Time")
    for method in args.methods:
        runs, cost = train("bridge", method, args.seeds, *args.set)
        sampled = [run.result["eval"] for run in runs]
        if "pg" in METHODS[method].groups:
            player = new_player(runs[0].policy(), Bridge())
            greedy = [player.play(run.policy()._actor, 1, 0, True).returns[0] for run in runs]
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

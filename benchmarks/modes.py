"""Success and effective modes of the policy gradient methods on one-step games.

python -m benchmarks.modes permutations tables ten --seeds 5
"""

import argparse
from itertools import permutations

import numpy as np

import polymode
from benchmarks.harness import OUT, header, row, span, train
from polymode.analysis.strategies import effective_modes, joint_probabilities

PERMUTATIONS = [(4, "pg-ar"), (4, "pg-id"), (4, "pg-ind"), (4, "pg-shared"), (8, "pg-ar")]


def random_table(shape: tuple[int, ...], modes: int) -> np.ndarray:
    rng = np.random.default_rng(0)
    payoff = rng.uniform(size=shape)
    payoff.flat[rng.choice(payoff.size, modes, replace=False)] = 1.01
    return payoff


TABLES = {
    # Both optima are surrounded by penalties, and there are safe second bests.
    "climbing": np.array([[11, -30, 0, 0], [-30, 7, 6, 0], [0, 0, 5, -30], [0, -30, -30, 11]]),
    # The safe choice is within 0.1% of the range.
    "near-miss": 1e6 * np.array([[10, 0, -100], [0, 9.9, 0], [-100, 0, 10]]),
    # One mode stands apart from ten that combine freely.
    "lone-mode": 1e-6 * np.array([[1] * 5 + [0]] * 2 + [[0.9] * 5 + [0], [-20] * 5 + [1]]),
    "random-4x5x3": random_table((4, 5, 3), 5) - 100,
}


def report(env: str, method: str, seeds: int, modes: np.ndarray) -> None:
    runs, cost = train(env, method, seeds)
    chances = [joint_probabilities(run, modes) for run in runs]
    success = span((winning.sum() for winning in chances), ".2%")
    covered = span(map(effective_modes, chances), ",.2f" if len(modes) < 100 else ",.0f")
    name = env.rpartition("/")[2]
    row(f"`{name}`", f"`{method}`", success, f"{covered} of {len(modes):,}", cost.times)


def ten(seeds: int) -> None:
    """Too many modes to list, so both figures are estimates."""
    runs, cost = train("permutation:10", "pg-ar", seeds)
    for run in runs:
        scores = polymode.find_modes(run, episodes=50_000).strategies[0].scores
        success, covered = scores["win_rate"], scores["effective_modes"]
        modes = "{:,.0f} ({:,.0f} to {:,.0f}) of 3,628,800".format(covered.value, *covered.bounds)
        row("`permutation:10`", "`pg-ar`", f"{success.value:.2%}", modes, cost.times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="+", choices=["permutations", "tables", "ten"])
    parser.add_argument("--seeds", type=int, default=5)
    args = parser.parse_args()
    header("Game", "Method", "Success", "Effective modes", "Time")
    if "permutations" in args.parts:
        for players, method in PERMUTATIONS:
            modes = np.array(list(permutations(range(players))))
            report(f"permutation:{players}", method, args.seeds, modes)
    if "ten" in args.parts:
        ten(args.seeds)
    if "tables" in args.parts:
        OUT.mkdir(parents=True, exist_ok=True)
        for name, payoff in TABLES.items():
            np.save(OUT / name, payoff)
            report(
                f"matrix:{OUT / name}.npy", "pg-ar", args.seeds, np.argwhere(payoff == payoff.max())
            )


if __name__ == "__main__":
    main()

"""Train with default settings, then score 1,000 greedy games in the reference simulator.

python -m benchmarks.refereed hanabi:2 pg-id vdn sad --seeds 3

Hanabi is played in OpenSpiel and SMAX in JaxMARL. `smax:2m_vs_1z` has no reference, so it is played
here, with sampled actions, and its behaviour figures are added.
"""

import argparse
from typing import Any

import polymode
from benchmarks import jaxmarl_smax, openspiel_hanabi
from benchmarks.harness import header, row, span, train

GAMES = 1000
BEHAVIOUR = {"solo_fire_share": ".1%", "shooter_change_share": ".1%", "distance_walked": ".1f"}


def scores(env: str, runs: list[polymode.Run]) -> str:
    family, _, argument = env.partition(":")
    if argument == "2m_vs_1z":
        played: list[dict[str, Any]] = [polymode.evaluate(run, seed=1) for run in runs]
        styles = {"win_rate": ".1%"} | BEHAVIOUR
        return "; ".join(f"{k} {span((p[k] for p in played), s)}" for k, s in styles.items())
    policies = [run.policy() for run in runs]
    if family == "hanabi":
        means = [openspiel_hanabi.play(p, int(argument), GAMES, 0).mean() for p in policies]
        return ", ".join(f"{mean:.2f}" for mean in means)
    return ", ".join(f"{jaxmarl_smax.play(p, argument, GAMES, 0) / GAMES:.1%}" for p in policies)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("env", metavar="ENV", help="hanabi:N or smax:MAP")
    parser.add_argument("methods", nargs="+", metavar="METHOD")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE")
    args = parser.parse_args()
    header("Environment", "Method", "Steps", "Score by seed", "Time", "Peak memory")
    for method in args.methods:
        runs, cost = train(args.env, method, args.seeds, *args.set)
        steps, seconds = f"{runs[0].result['steps'] / 1e6:.1f}M", cost.times
        score = scores(args.env, runs)
        row(f"`{args.env}`", f"`{method}`", steps, score, seconds, f"{cost.peak_gb:.2f} GB")


if __name__ == "__main__":
    main()

"""The football model beside the engine, which `make football` installs.

python -m benchmarks.pitch fit [NAME ...] [--rounds N]   record games, and rewrite the model's laws
python -m benchmarks.pitch compare [NAME ...]            movement, passes and shots, on new games
python -m benchmarks.pitch speed [NAME ...]              steps a second
python -m benchmarks.pitch run [NAME ...] [--seeds S...] train in the model, and go on in the engine
python -m benchmarks.pitch passing [--seeds S...]        look for a passing game in 3 against 1
python -m benchmarks.pitch table                         the scores of those runs

Recordings and runs are kept, so `fit` and `run` go on from where they were stopped.
"""

import time
from argparse import ArgumentParser, RawDescriptionHelpFormatter
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.ledger import markdown
from benchmarks.peers.random_play import best_rate
from benchmarks.pitch import passing, transfer
from benchmarks.pitch.comparing import Comparison
from benchmarks.pitch.recording import Games, record, scripted, trained
from benchmarks.pitch.rounds import UNSEEN, fit_in_rounds, recorded
from benchmarks.stepping import ours
from polymode.envs.adapters.football.family import read_scenario
from polymode.envs.adapters.football.simulator import ACTIONS
from polymode.envs.pitch.scenarios import SCENARIOS


def compare(name: str, run: Path | None) -> None:
    episodes = 100 if SCENARIOS[name].kind == "eleven" else 300
    if run is None:
        games = Games.read([recorded(name, UNSEEN, scripted, 1000, episodes)])
    else:
        games = record(name, trained(run), range(episodes))
    both = Comparison(name, games)
    rows = [(who, f"{own:.2f}", f"{plain:.2f}") for who, own, plain in both.movement()]
    print(markdown([("Metres off after 10 steps", "Model", "No change of course"), *rows]), "\n")
    rows = [
        (f"{kind}, {low} to {high} m", count, f"{engine:.0%}", f"{model:.0%}")
        for kind, low, high, count, engine, model in both.kicks()
    ]
    print(markdown([("Received, or scored", "Kicks", "Engine", "Model"), *rows]), "\n")


def _engine_rate(name: str) -> float:
    rng, marks = np.random.default_rng(0), []

    def at_random(obs: np.ndarray) -> np.ndarray:
        marks.append(time.perf_counter())
        return rng.integers(ACTIONS, size=len(obs))

    record(name, lambda _: at_random, range(15))
    return (len(marks) - 1) / (marks[-1] - marks[0])


def speed(names: list[str]) -> Iterator[tuple]:
    yield "Scenario", "Model, steps a second", "Engine", "Ratio"
    for name in names:
        model, engine = best_rate(partial(ours, f"pitch:{name}")), _engine_rate(name)
        yield f"`{name}`", f"{model:,.0f}", f"{engine:.0f}", f"{model / engine:,.0f}"


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__, formatter_class=RawDescriptionHelpFormatter)
    parser.add_argument("action", choices=["fit", "compare", "speed", "run", "passing", "table"])
    parser.add_argument("names", nargs="*", metavar="NAME", help="scenarios; all by default")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--anew", action="store_true", help="fit: do not start from today's laws")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--team", type=Path, metavar="RUN", help="compare: on this run's games")
    parser.add_argument("--model-only", action="store_true", help="run: do not go on in the engine")
    arguments = parser.parse_args()
    chosen = [read_scenario(name)["target"] for name in arguments.names or SCENARIOS]
    if arguments.action == "fit":
        for kind in dict.fromkeys(SCENARIOS[name].kind for name in chosen):
            fit_in_rounds(kind, arguments.rounds, arguments.anew)
    elif arguments.action == "run":
        transfer.run(chosen, arguments.seeds, 1 if arguments.model_only else 2)
    elif arguments.action == "passing":
        passing.run(arguments.seeds)
    elif arguments.action == "speed":
        print(markdown(speed(chosen)))
    elif arguments.action == "compare":
        for scenario in chosen:
            compare(scenario, arguments.team)
    else:
        print(markdown(transfer.table(chosen)), markdown(passing.table()), sep="\n\n")

"""Teams that score after many passes, though no reward counts them."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.ledger import Figures
from benchmarks.pitch.rounds import FINDING, LEDGER, THREE
from benchmarks.pitch.transfer import PLAYS, measured, played, scores

AUTOREGRESSIVE = f"train pitch:{THREE} {FINDING}"
DISCOVER = f"discover pitch:{THREE}"
# With the steps and settings of `pg-ar`.
HELD = f"{DISCOVER} {FINDING.removeprefix('pg-ar ')}"
# The weight of events was tuned on lower seeds.
FRESH = 40
# The share of episodes in which a strategy must score.
ENOUGH = 0.5
# The strategy is chosen on other episodes than those that are reported.
CHOOSING = "--episodes", 1000, "--seed", 2


def discovered(command: str, seed: int, folder: Path) -> Figures:
    """Of the strategies that score often enough in the model, the one that passes most."""
    cost = LEDGER.trained(command, seed, folder)
    kept = range(json.loads((folder / "result.json").read_text())["distinct"])
    each = [played(folder, "pitch", THREE, "--strategy", own, *CHOOSING) for own in kept]
    chosen = max(kept, key=lambda own: (min(each[own]["win_rate"], ENOUGH), each[own]["passes"]))
    return cost | {"kept": each, "strategy": chosen} | scores(folder, THREE, "--strategy", chosen)


def run(seeds: list[int]) -> None:
    for seed in (FRESH + own for own in seeds):
        measure = partial(measured, AUTOREGRESSIVE, THREE, (), seed)
        LEDGER.fill(AUTOREGRESSIVE, seed, "passing-pg-ar", measure)
        for name, command in ("passing-discover", DISCOVER), ("passing-held", HELD):
            LEDGER.fill(command, seed, name, partial(discovered, command, seed))


def table() -> Iterator[tuple]:
    yield "Method", "Goals and passes in the model", "In the engine", "There, greedy", "CPU-minutes"
    methods = "`pg-ar`", "`discover`, with the same settings", "`discover`, with its defaults"
    for method, command in zip(methods, (AUTOREGRESSIVE, HELD, DISCOVER), strict=True):
        for x in LEDGER.runs(command):
            cells = (f"{x[own]['win_rate']:.1%}, {x[own]['passes']:.1f}" for own in PLAYS)
            yield method, *cells, f"{x['cpu_seconds'] / 60:.0f}"

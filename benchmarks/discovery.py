"""Finding every mode, on tasks whose modes are known. Stop it at any time and run it again.

python -m benchmarks.discovery run [NAME ...]    train what is missing, one run at a time
python -m benchmarks.discovery table             the tables of docs/discover.md

Several copies share the work. Results go into benchmarks/scores/discovery.json.
"""

import statistics
from bisect import bisect
from collections.abc import Iterator
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from benchmarks import truths
from benchmarks.ledger import Figures, Ledger, command_line, markdown

LEDGER = Ledger("discovery")
SEEDS = 10
# Faults of `discover` were found on lower seeds, so its rows are from these on.
FRESH = 10


class Task(NamedTuple):
    name: str
    env: str
    modes: int
    truth: truths.Truth
    # Steps in which the rival solves it, so that independent seeds waste no time.
    enough: int
    rival: str = "pg-id"


TASKS = [
    Task("permutation", "permutation:4", 24, truths.joint_action, 100_000),
    Task("bridge", "bridge", 2, truths.first_across, 500_000),
    # Guards that share a network stop at two or three posts.
    Task("posts", "examples/posts.py:Posts", 24, truths.posts_taken, 300_000, "pg-ind"),
    Task("signals", "examples/signals.py:Signals", 6, truths.flag_meanings, 40_000),
    Task("harbour", "examples/harbour.py:Harbour", 1, truths.berthed, 500_000),
]
# Those that pg-ar should spread over.
SPREAD = {"bridge-pg-ar": "bridge", "corners-pg-ar": "examples/corners.py:Corners"}
# The best published cross-play. Strangers are pg-id runs, with seeds that nothing else uses.
KITCHENS, STRANGERS = {"coord_ring": 198, "counter_circuit": 140}, range(20, 24)
# The defaults for long episodes were changed after misses on lower seeds.
KITCHEN_SEEDS = range(30, 33)


def _count(names: list) -> int:
    return len(set(names) - {None})


def discovered(task: Task, seed: int, folder: Path) -> Figures:
    cost = LEDGER.trained(f"discover {task.env}", seed, folder)
    found = LEDGER.answer("modes", folder)
    true = _count(truths.true_modes([folder], task.truth, found["kept"]))
    return cost | {"distinct": found["distinct"], "true": true}


def independent(task: Task, folder: Path) -> Figures:
    """Seeds until they pass the median discovery's CPU time, in a process that compiles once."""
    budget = statistics.median(x["cpu_seconds"] for x in LEDGER.runs(f"discover {task.env}"))
    more = "--steps", task.enough, "--jobs", 1, "--out", folder, "--overwrite", "--quiet"
    runs: list[Path] = []
    seeds, spent = 4, [0.0]
    while spent[-1] <= budget:
        LEDGER.polymode("train", task.env, task.rival, "--seeds", seeds, *more)
        runs = [folder / f"seed-{seed}" for seed in range(seeds)]
        spent = list(accumulate(LEDGER.cost(run)["cpu_seconds"] for run in runs))
        seeds = int(seeds + (budget - spent[-1]) / (spent[-1] - spent[-2])) + 3
    runs = runs[: bisect(spent, budget) + 1]
    names = truths.true_modes(runs, task.truth)
    return {"seeds": len(runs), "solved": len(names) - names.count(None), "true": _count(names)}


def spread(env: str, seed: int, folder: Path) -> Figures:
    cost = LEDGER.trained(f"train {env} pg-ar", seed, folder)
    found = LEDGER.answer("modes", folder, "--episodes", 2000)
    (run,) = found["runs"]
    shares = [own["value"] for name, own in run["shares"].items() if name != "other"]
    figures = {
        "least": min(shares),
        "most": max(shares),
        "return": run["return"]["value"],
    }
    return (
        cost | {name: round(x, 4) for name, x in figures.items()} | {"distinct": found["distinct"]}
    )


def _overcooked(command: str, layout: str, method: str = "") -> str:
    return f"{command} jaxmarl:overcooked {method} --set env.layout={layout}".replace("  ", " ")


def cooked(layout: str, seed: int, folder: Path) -> Figures:
    cost = LEDGER.trained(_overcooked("discover", layout), seed, folder)
    found = LEDGER.answer("modes", folder)
    ways = truths.true_modes([folder], truths.way_round, found["kept"])
    returns = [round(mode["return"]) for mode in found["groups"]["modes"]]
    return cost | {"distinct": found["distinct"], "true": _count(ways), "returns": returns}


def _strangers(layout: str) -> list[Path]:
    folders = {seed: LEDGER.out / f"{layout}-stranger-{seed}" for seed in STRANGERS}
    for seed, folder in folders.items():
        LEDGER.trained(_overcooked("train", layout, "pg-id"), seed, folder)
    return [*folders.values()]


def responded(layout: str, seed: int, folder: Path) -> Figures:
    """It trains with that seed's discovery alone."""
    command, team = _overcooked("train", layout, "pg-id"), LEDGER.out / f"{layout}-{seed}"
    LEDGER.trained(_overcooked("discover", layout), seed, team)
    cost = LEDGER.trained(command, seed, folder, "--partners", team)
    played = (
        LEDGER.answer("eval", folder, "--partner", other, "--episodes", 200)
        for other in _strangers(layout)
    )
    return cost | {"scores": [round(own["return"], 1) for own in played]}


def cooked_apart(layout: str, _: Path) -> Figures:
    """The directions among the strangers, who are independent seeds."""
    runs = _strangers(layout)
    seconds = round(sum(LEDGER.cost(run)["cpu_seconds"] for run in runs))
    return {"true": _count(truths.true_modes(runs, truths.way_round)), "cpu_seconds": seconds}


def run(names: list[str], seeds: list[int]) -> None:
    tasks = [task for task in TASKS if task.name in names]
    for seed in seeds:
        for task in tasks:
            measure = partial(discovered, task, FRESH + seed)
            LEDGER.fill(f"discover {task.env}", FRESH + seed, task.name, measure)
        for name, env in SPREAD.items():
            if name in names:
                LEDGER.fill(f"train {env} pg-ar", seed, name, partial(spread, env, seed))
        for layout in KITCHENS:
            for name, cook in (layout, cooked), (f"{layout}-response", responded):
                if name in names and seed < len(KITCHEN_SEEDS):
                    own = KITCHEN_SEEDS[seed]
                    LEDGER.fill(name, own, name, partial(cook, layout, own))
    for task in tasks:
        if len(LEDGER.runs(f"discover {task.env}")) == SEEDS:
            LEDGER.fill(f"seeds {task.env}", 0, f"{task.name}-seeds", partial(independent, task))
    for layout in KITCHENS:
        if f"{layout}-response" in names:
            LEDGER.fill(f"{layout}-seeds", 0, f"{layout}-seeds", partial(cooked_apart, layout))


def _each(runs: list[Figures], key: str) -> str:
    values = [found[key] for found in runs]
    counts = ((x, values.count(x)) for x in sorted(set(values), reverse=True))
    return ", ".join(f"{value} (×{count})" for value, count in counts)


def _range(runs: list[Figures], key: str, form: str) -> str:
    values = [found[key] for found in runs]
    return " to ".join(dict.fromkeys(f"{x:{form}}" for x in (min(values), max(values))))


def _discoveries() -> Iterator[tuple]:
    yield "Task", "Modes", "True modes held", "`distinct`", "CPU-seconds", "Independent seeds"
    for task in TASKS:
        if runs := LEDGER.runs(f"discover {task.env}"):
            others = [
                f"{x['true']}, in {x['seeds']} seeds" for x in LEDGER.runs(f"seeds {task.env}")
            ]
            held, counted = _each(runs, "true"), _each(runs, "distinct")
            seconds = _range(runs, "cpu_seconds", ".0f")
            yield f"`{task.env}`", task.modes, held, counted, seconds, "".join(others) or "Not run"


def _spreads() -> Iterator[tuple]:
    yield "Task", "Rarest mode", "Commonest mode", "Return", "`distinct`", "CPU-seconds"
    for env in SPREAD.values():
        if runs := LEDGER.runs(f"train {env} pg-ar"):
            shares = _range(runs, "least", ".0%"), _range(runs, "most", ".0%")
            score, seconds = _range(runs, "return", ".3f"), _range(runs, "cpu_seconds", ".0f")
            yield f"`{env}`", *shares, score, _each(runs, "distinct"), seconds


def _kitchens() -> Iterator[tuple]:
    costs = "CPU-seconds", "Independent seeds"
    yield "Layout", "Directions", "`distinct`", *costs, "With strangers", "Published"
    for layout, published in KITCHENS.items():
        if runs := LEDGER.runs(layout):
            responses = LEDGER.runs(f"{layout}-response")
            scores = ", ".join(f"{statistics.mean(x['scores']):.0f}" for x in responses)
            counts = (
                _each(runs, "true"),
                _each(runs, "distinct"),
                _range(runs, "cpu_seconds", ".0f"),
            )
            apart = (
                f"{x['true']}, in {x['cpu_seconds']} s" for x in LEDGER.runs(f"{layout}-seeds")
            )
            yield (
                f"`{layout}`",
                *counts,
                "".join(apart) or "Not run",
                scores or "Not run",
                published,
            )


if __name__ == "__main__":
    known = [*(task.name for task in TASKS), *SPREAD, *KITCHENS]
    known += [f"{layout}-response" for layout in KITCHENS]
    action, names, seeds = command_line(__doc__, known, SEEDS)
    if action == "run":
        run(names, seeds)
    else:
        print(*map(markdown, (_discoveries(), _spreads(), _kitchens())), sep="\n\n")

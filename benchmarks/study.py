"""The `full` budget of `reproduce`, a run at a time, so that any machine can add to `results/`.

python -m benchmarks.study tune [TESTBED/METHOD ...]   give each method the same search
python -m benchmarks.study run [TRIAL/METHOD/SEED ...] train what `results/` lacks
python -m benchmarks.study table                       what the searches found

Names may be patterns, as in 'smax-3m/*'. Several processes can share the work.
"""

import json
from argparse import ArgumentParser, RawDescriptionHelpFormatter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatch
from functools import partial
from itertools import product
from pathlib import Path
from statistics import mean
from typing import NamedTuple

from filelock import FileLock, Timeout

import polymode
from benchmarks.ledger import Figures, Ledger, markdown, pairs_text
from polymode.study.budgets import BUDGETS, TUNED, Trial
from polymode.study.measuring import summarise_runs
from polymode.study.summaries import Evidence, Summary, read_summaries, write_summaries
from polymode.study.testbeds import MODELS, TESTBED_OF

LEDGER, RESULTS = Ledger("study"), Path(__file__).parents[1] / "results"
# Each testbed is tuned on one task, with fewer steps than it is judged at.
SEARCHES = {"smax:5m_vs_6m": 1_500_000, MODELS[0]: 1_500_000, "hanabi:2": 1_000_000}
# The comparisons use seeds from 0.
TRIALS, SEED, FRESH_SEEDS = 20, 100, 2
EPISODES = 1000
Wanted = Callable[[str], bool]


def _searches() -> Iterator[tuple[Trial, str, str]]:
    for trial in (own for own in BUDGETS["full"] if own.env in SEARCHES):
        for method in trial.methods:
            yield trial, method, f"tune {trial.env} {method} --steps {SEARCHES[trial.env]}"


def _searched(trial: Trial, method: str, folder: Path) -> Figures:
    fixed = {key: value for key, value in trial.settings.items() if key != "presets"}
    sizes = {"trials": TRIALS, "steps": SEARCHES[trial.env], "seed": SEED, "seeds": FRESH_SEEDS}
    found = polymode.tune(trial.env, method, out=folder, jobs=1, quiet=True, **sizes, **fixed)
    fresh = {
        row.label: round(row.scores.get("win_rate", row.scores["return"]).value, 3)
        for row in found.comparison.tables[0].rows
    }
    return {"settings": found.best.settings if found.best.number else {}, "fresh": fresh}


class Finalist(NamedTuple):
    label: str
    command: str
    settings: Figures

    @property
    def score(self) -> float | None:
        """Its mean at the comparison's length, once every run is done."""
        scores = [run["score"] for run in LEDGER.runs(self.command)]
        return round(mean(scores), 4) if len(scores) == FRESH_SEEDS else None


def _finalists(trial: Trial, method: str, search: str) -> list[Finalist]:
    """The defaults and the search's winner, unless that was only lucky."""
    for found in LEDGER.runs(search):
        if (best := found["settings"]) and found["fresh"]["tuned"] >= found["fresh"]["defaults"]:
            command = f"train {trial.env} {method} --steps {trial.steps}"
            tuned = Finalist("tuned", f"{command} --set {pairs_text(best)}", best)
            return [Finalist("defaults", command, {}), tuned]
    return []


def _trained(trial: Trial, method: str, seed: int, out: Path, settings: Figures) -> polymode.Run:
    once = {"seeds": 1, "jobs": 1, "pictures": False, "quiet": True}
    polymode.compare(trial.env, method, out=out, steps=trial.steps, seed=seed, **once, **settings)
    return polymode.Run(out / method / f"seed-{seed}")


def _scored(trial: Trial, method: str, seed: int, settings: Figures, folder: Path) -> Figures:
    fixed = replace(trial, tuned=False).only({method}).settings | {"eval_episodes": EPISODES}
    run = _trained(trial, method, seed, folder, fixed | settings)
    final = [row["eval"] for row in run.metrics if "eval" in row][-1]
    return {"score": round(final.get("win_rate", final["return"]), 3)}


def tune(wanted: Wanted) -> None:
    for trial, method, search in _searches():
        if not wanted(f"{TESTBED_OF[trial.env]}/{method}"):
            continue
        name = f"{trial.name}-{method}"
        LEDGER.fill(search, SEED, name, partial(_searched, trial, method))
        # A short search favours what learns first, so its winner must also last.
        seeds = range(SEED + 1, SEED + 1 + FRESH_SEEDS)
        for seed, own in product(seeds, _finalists(trial, method, search)):
            scored = partial(_scored, trial, method, seed, own.settings)
            LEDGER.fill(own.command, seed, f"{name}-{own.label}", scored)
    tuned: dict[str, Figures] = {}
    for trial, method, search in _searches():
        if finalists := _finalists(trial, method, search):
            defaults, winner = finalists
            if None not in (defaults.score, winner.score) and winner.score >= defaults.score:
                tuned.setdefault(TESTBED_OF[trial.env], {})[method] = winner.settings
    Path(str(TUNED)).write_text(json.dumps(tuned, indent=1) + "\n")


def table() -> Iterator[tuple]:
    long = "Defaults, at full length", "Best trial, at full length"
    yield "Tuned on", "Method", "Defaults", "Best trial", *long, "Its settings"
    for trial, method, search in _searches():
        for found in LEDGER.runs(search):
            short = (found["fresh"].get(own, "") for own in ("defaults", "tuned"))
            final = [own.score for own in _finalists(trial, method, search)] or ("", "")
            yield f"`{trial.env}`", f"`{method}`", *short, *final, pairs_text(found["settings"])


def _known(trial: Trial) -> list[Summary]:
    """Summaries with other steps are those of a smaller budget, and make way."""
    path = RESULTS / f"{trial.name}.json"
    return (
        [run for run in read_summaries(path) if run.steps == trial.steps] if path.exists() else []
    )


def _add_run(trial: Trial, method: str, seed: int) -> None:
    if any((run.method, run.seed) == (method, seed) for run in _known(trial)):
        return
    folder = LEDGER.out / trial.name / method / str(seed)
    run = _trained(trial, method, seed, folder, trial.only({method}).settings)
    (summary,) = summarise_runs([run], trial.equal_time)
    with FileLock(LEDGER.out / "results.lock"):
        summaries = Evidence([*_known(trial), summary]).summaries
        write_summaries(RESULTS / f"{trial.name}.json", summaries)
    print(trial.name, method, seed, summary.figures, flush=True)


def _complete(trial: Trial, wanted: Wanted) -> None:
    for seed, method in product(range(trial.seeds), trial.methods):
        if wanted(f"{trial.name}/{method}/{seed}"):
            lock = FileLock(LEDGER.out / f"{trial.name}-{method}-{seed}.lock", timeout=0)
            with suppress(Timeout), lock:
                _add_run(trial, method, seed)


def _done(trial: Trial) -> list[Summary]:
    timed = (run for path in RESULTS.glob(f"{trial.name}-*") for run in read_summaries(path))
    return [*_known(trial), *timed]


def run(wanted: Wanted) -> None:
    for trial in BUDGETS["full"]:
        for stage in trial.stages(partial(_done, trial)):
            _complete(stage, wanted)


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__, formatter_class=RawDescriptionHelpFormatter)
    parser.add_argument("action", choices=["tune", "run", "table"])
    parser.add_argument("names", nargs="*", metavar="NAME", default=["*"])
    arguments = parser.parse_args()
    if arguments.action == "table":
        print(markdown(table()))
    else:
        action = tune if arguments.action == "tune" else run
        action(lambda name: any(fnmatch(name, pattern) for pattern in arguments.names))

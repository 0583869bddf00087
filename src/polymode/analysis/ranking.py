"""Ranking variants over their seeds, and saying how far the ranking can be trusted."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING, Any

from polymode.analysis.curves import score_over_seeds
from polymode.analysis.records import (
    Locations,
    Record,
    Variant,
    read_variants,
    task_options,
    telling_apart,
    varied_settings,
)
from polymode.play.frames import curve_cells, frame, score_cells
from polymode.runs.folder import RunFolder
from polymode.stats import (
    SEEDS_FOR_A_WINNER,
    Estimate,
    clearly_better,
    for_pairs,
    probability_of_improvement,
)

if TYPE_CHECKING:
    from pandas import DataFrame

METRIC_NAMES = {"win_rate": "win rate", "return": "return"}
_NAMES = "env", "label", "method", "seed"


@dataclass(frozen=True)
class Row:
    label: str
    method: str
    # Of the finished runs, which alone are scored.
    seeds: list[int]
    steps: int
    # The median time of a run. None where none finished.
    seconds: float | None
    # The interquartile mean over seeds of `return` and, where there are wins, of `win_rate`.
    scores: dict[str, Estimate]
    # For each other row's label, the chance that a seed of this row scores above one of that.
    beats: dict[str, Estimate]
    _variant: Variant = field(repr=False, compare=False)


@dataclass(frozen=True)
class Table:
    """The variants of one environment, best first by `metric`."""

    env: str
    metric: str
    rows: list[Row]
    winner: str | None
    verdict: str


@dataclass(frozen=True)
class Comparison:
    """What `compare` and `write_report` return: a ranked table for each environment."""

    tables: list[Table]
    #: Runs that failed, are unfinished or cannot be read, each with the reason.
    left_out: dict[Path, str]
    # What `compare` was told to sweep, even over one value.
    _swept: tuple[str, ...] = field(default=(), repr=False, compare=False)

    def curves(self) -> "DataFrame":
        """Every run's metrics as one pandas table, with a column for each setting that varies."""
        lines = (
            (names, curve_cells(row))
            for names, run in self._runs()
            for row in (RunFolder(run.path).read_metrics() if run.logs else [])
        )
        return frame(lines, [*_NAMES, "steps"])

    def scores(self) -> "DataFrame":
        """A row for each finished run's final evaluation, with the same columns of settings."""
        lines = (
            (names, score_cells(RunFolder(run.path).read_result()))
            for names, run in self._runs()
            if run.result
        )
        return frame(lines, [*_NAMES, "steps", "return"])

    def _runs(self) -> Iterator[tuple[dict[str, Any], Record]]:
        rows = [(table, row) for table in self.tables for row in table.rows]
        varied = varied_settings([row._variant for _, row in rows], self._swept)
        for (table, row), settings in zip(rows, varied, strict=True):
            for run in row._variant.runs:
                names = table.env, row.label, row.method, run.seed
                yield dict(zip(_NAMES, names, strict=True)) | settings, run

    def as_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        tables = [
            vars(table) | {"rows": list(map(_plain_row, table.rows))} for table in self.tables
        ]
        return {"tables": tables, "left_out": {str(k): why for k, why in self.left_out.items()}}


def rank_runs(runs: Locations, labels: Mapping[Path, str] | None = None) -> Comparison:
    """`labels` name the variants of some runs, in place of their settings."""
    groups, left_out = read_variants(runs)
    for variant in chain(*groups):
        variant.label = (labels or {}).get(variant.runs[0].path, variant.label)
    configs = [variants[0].config for variants in groups]
    tables, seen = [], Counter[str]()
    for variants in groups:
        config = variants[0].config
        name = config.environment.name
        namesakes = [task_options(c) for c in configs if c.environment.name == name]
        name = " ".join([name, *telling_apart(task_options(config), namesakes)])
        # A file may have been edited between two runs that name it.
        seen[name.lower()] += 1
        number = seen[name.lower()]
        tables.append(_table(name if number == 1 else f"{name} ({number})", variants))
    return Comparison(tables, left_out)


def _table(env: str, variants: list[Variant]) -> Table:
    # A task may have gained its wins after some of these runs began.
    has_wins = all(run.has_wins for variant in variants for run in variant.runs)
    metrics = ["win_rate", "return"] if has_wins else ["return"]
    # Wins come first, since a return may be shaped, unless they tell no two runs apart.
    win_rates = {score for variant in variants for score in variant.scores(metrics[0])}
    metric = metrics[0] if len(win_rates) > 1 else "return"
    rows = [_row(variant, variants, metrics, metric) for variant in variants]
    rows.sort(key=lambda row: [not row.seeds, *(-row.scores[m].value for m in row.scores)])
    return Table(env, metric, rows, *_verdict(rows, metric))


def _row(variant: Variant, variants: list[Variant], metrics: list[str], metric: str) -> Row:
    results, ours = variant.results, variant.scores(metric)
    return Row(
        variant.label,
        variant.config.method,
        [run.seed for run in variant.runs if run.result],
        variant.config.steps,
        median(result.seconds for result in results) if results else None,
        {name: score_over_seeds(name, variant.scores(name)) for name in metrics if results},
        {
            other.label: _chance(ours, other.scores(metric))
            for other in variants
            if other is not variant and results and other.results
        },
        variant,
    )


def _chance(ours: list[float], theirs: list[float]) -> Estimate:
    return for_pairs(probability_of_improvement(ours, theirs), len(ours), len(theirs))


def _verdict(rows: list[Row], metric: str) -> tuple[str | None, str]:
    leader, *others = scored = [row for row in rows if row.seeds] or rows[:1]
    if not leader.seeds:
        return None, "No run has finished."
    if not others:
        return None, f"There is nothing to compare {leader.label} with."
    fewest = min(scored, key=lambda row: len(row.seeds))
    if (count := len(fewest.seeds)) < SEEDS_FOR_A_WINNER:
        who = "each has" if all(len(r.seeds) == count for r in scored) else f"{fewest.label} has"
        return None, (
            f"Too few seeds to name a winner: {who} {count}, and it takes {SEEDS_FOR_A_WINNER}."
        )
    if len({row.steps for row in scored}) > 1:
        return None, "No winner is named, because the step budgets differ."
    if len(leader.seeds) < len(leader._variant.runs):
        return None, (
            f"No winner is named: {leader.label} leads, but not all of its runs finished, "
            "and the rest may flatter it."
        )
    best, name = leader._variant.scores(metric), METRIC_NAMES[metric]
    level = [row.label for row in others if not clearly_better(best, row._variant.scores(metric))]
    if not level:
        rest = others[0].label if len(others) == 1 else "each of the others"
        finished = " that finished" * (len(others) > 1 and len(scored) < len(rows))
        return leader.label, f"{leader.label} wins: its {name} is clearly above {rest}{finished}."
    verdict = f"No single winner: these seeds do not put {leader.label} above {_listed(level)}."
    if behind := [row.label for row in others if row.label not in level]:
        verdict += f" Its {name} is clearly above {_listed(behind, 'and')}."
    return None, verdict


def _listed(names: list[str], word: str = "or") -> str:
    shown = names if len(names) <= 6 else [*names[:5], f"{len(names) - 5} more"]
    return f"{', '.join(shown[:-1])} {word} {shown[-1]}" if shown[1:] else shown[0]


def _plain_row(row: Row) -> dict[str, Any]:
    plain = {key: value for key, value in vars(row).items() if not key.startswith("_")}
    for key in "scores", "beats":
        plain[key] = {name: estimate._asdict() for name, estimate in plain[key].items()}
    return plain

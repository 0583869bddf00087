"""Claims and summaries together: each claim's verdict, with the tables behind it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import mean
from typing import Any

import msgspec
import numpy as np

from polymode.errors import UsageError
from polymode.report.text.comparison import estimate_text
from polymode.stats import SEEDS_FOR_AN_INTERVAL, Estimate, mean_interval, mean_rate
from polymode.study.claims import Claim
from polymode.study.evidence import (
    FAILS,
    HOLDS,
    TIED,
    UNDECIDED,
    Check,
    Verdict,
    overall,
    seeds_text,
)
from polymode.study.summaries import Evidence, Summary
from polymode.study.testbeds import FIGURES, MODELS, TESTBED_OF, games_a_seed


@dataclass(frozen=True)
class Finding:
    claim: int
    text: str
    verdict: Verdict
    checks: list[Check]
    rule: str
    budget: str
    study_budget: str
    # One for each testbed: its heading, then a row for each environment and method.
    tables: list[list[list[str]]]
    # The main figure of the main methods, as a mean over the environments that were checked.
    glance: str

    @property
    def tally(self) -> str:
        names = {HOLDS: "for", FAILS: "against", TIED: "level", UNDECIDED: "undecided"}
        counts = Counter(check.verdict for check in self.checks)
        return ", ".join(f"{counts[own]} {name}" for own, name in names.items() if counts[own])

    @property
    def conclusion(self) -> str:
        """The verdict, and whether the engine's stand-in had a say in it."""
        modelled = any(check.env in MODELS for check in self.checks)
        return self.verdict + ", with football in our model" * modelled


@dataclass(frozen=True)
class Reproduction:
    """What `reproduce` found."""

    findings: list[Finding]
    summaries: list[Summary]
    #: Environments and runs that are missing, each with the reason.
    left_out: dict[str, str]
    #: None if no page was written.
    report: Path | None = None

    @property
    def failed(self) -> list[str]:
        """The runs among `left_out`."""
        return [name for name in self.left_out if name not in TESTBED_OF]

    def as_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return {
            "claims": [asdict(finding) for finding in self.findings],
            "runs": msgspec.to_builtins(self.summaries),
            "left_out": self.left_out,
            "report": self.report and str(self.report),
        }


def judge(claim: Claim, summaries: list[Summary]) -> Finding:
    evidence = claim.evidence(summaries)
    envs = [env for env in claim.needs if evidence.runs(env)]
    testbeds = dict.fromkeys(TESTBED_OF[env] for env in envs)
    try:
        checks = list(claim.check(evidence))
        tables = [
            _table(claim, evidence, [env for env in envs if TESTBED_OF[env] == testbed])
            for testbed in testbeds
        ]
        glance = _glance(claim, evidence, {check.env for check in checks})
    except KeyError as error:
        raise UsageError(f"Claim {claim.number} needs {error}, which a summary lacks.") from None
    budgets = _budget(evidence, envs), claim.study_budget
    return Finding(
        claim.number, claim.text, overall(checks), checks, claim.rule, *budgets, tables, glance
    )


def _glance(claim: Claim, evidence: Evidence, checked: set[str]) -> str:
    name, *wanted = claim.glance
    envs = [env for env in checked if any(name in run.figures for run in evidence.runs(env))]
    # A method that missed an environment would get a mean of easier or harder ones.
    methods = [own for own in wanted if envs and all(evidence.runs(env, own) for env in envs)]
    means = {own: mean(mean(evidence.values(env, own, name)) for env in envs) for own in methods}
    listed = ", ".join(f"{own} {value:{FIGURES[name].style}}" for own, value in means.items())
    return listed and f"{FIGURES[name].heading}: {listed}"


def _budget(evidence: Evidence, envs: list[str]) -> str:
    alike: dict[str, list[str]] = {}
    for env in envs:
        seeds = min(len(evidence.runs(env, method)) for method in evidence.methods(env))
        amount = f"{steps_text(evidence.runs(env)[0].steps)} steps × {seeds_text(seeds)}"
        alike.setdefault(amount, []).append(env)
    return "; ".join(f"{amount} on {', '.join(own)}" for amount, own in alike.items()) or "Not run"


def _table(claim: Claim, evidence: Evidence, envs: list[str]) -> list[list[str]]:
    every = [run for env in envs for run in evidence.runs(env)]
    names = [name for name in claim.figures if any(name in run.figures for run in every)]
    featured = any(run.features or TESTBED_OF[run.env] == "hanabi" for run in every)

    def cells(runs: list[Summary]) -> Iterator[tuple[str, str]]:
        yield "Environment", runs[0].env
        yield "Method", runs[0].label + f" ({steps_text(runs[0].steps)} steps)" * runs[0].equal_time
        yield "Seeds", str(len(runs))
        for name in names:
            figure = FIGURES[name]
            yield figure.heading, _cell(runs, name)
            if figure.best:
                yield "Best seed", format(figure.best(r.figures[name] for r in runs), figure.style)
        if featured:
            yield "Derived features", "on" if any(run.features for run in runs) else "off"
        yield "CPU time a run", duration_text(mean(run.cpu_seconds for run in runs))

    rows = [dict(cells(evidence.runs(env, m))) for env in envs for m in evidence.methods(env)]
    return [list(rows[0]), *(list(row.values()) for row in rows)]


def _cell(runs: list[Summary], name: str) -> str:
    figure, values = FIGURES[name], np.array([run.figures[name] for run in runs])
    if name == "optimal":
        return str(int(values.sum()))
    if figure.is_rate and len(runs) > 1:
        return estimate_text(mean_rate(values, games_a_seed(runs[0].env)), figure.style)
    interval = runs[0].intervals.get(name) if len(runs) == 1 else None
    bounds = mean_interval(values) if len(runs) >= SEEDS_FOR_AN_INTERVAL else interval
    limited = () if bounds is None else np.clip(bounds, *figure.limits)
    return estimate_text(Estimate(values.mean(), *limited), figure.style)


def steps_text(steps: int) -> str:
    size, suffix = next(((s, x) for s, x in ((1e9, "B"), (1e6, "M")) if steps >= s), (0, ""))
    return f"{steps / size:g}{suffix}" if size else f"{steps:,}"


def duration_text(seconds: float) -> str:
    for unit, size in ("days", 86_400), ("hours", 3600), ("min", 60):
        if seconds >= 3 * size:
            return f"{seconds / size:,.0f} {unit}"
    return f"{seconds:.0f} s"

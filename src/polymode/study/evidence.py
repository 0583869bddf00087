"""From figures over seeds to verdicts. docs/reproduce.md states these rules."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from polymode.stats import Estimate, sign_test

Verdict = Literal["holds", "does not hold", "the methods are level", "undecided at this budget"]
HOLDS: Verdict = "holds"
FAILS: Verdict = "does not hold"
# Where one method was to beat another, and the interval leaves room for no large lead.
TIED: Verdict = "the methods are level"
UNDECIDED: Verdict = "undecided at this budget"
SIGNIFICANCE = 0.05
NOT_RUN = "not run"


@dataclass(frozen=True)
class Check:
    """One thing that a claim says about one environment."""

    env: str
    statement: str
    measured: str
    verdict: Verdict


def overall(checks: Iterable[Check]) -> Verdict:
    """A claim holds if all its checks do, and one that fails refutes it."""
    verdicts = {check.verdict for check in checks}
    return next((own for own in (FAILS, UNDECIDED, TIED, HOLDS) if own in verdicts), UNDECIDED)


def on_most_seeds(flags: Sequence[bool]) -> tuple[str, Verdict]:
    """A one-sided sign test in each direction."""
    hits, count = sum(flags), len(flags)
    if not count:
        return NOT_RUN, UNDECIDED
    few_miss, few_hit = (sign_test(k, count) < SIGNIFICANCE for k in (hits, count - hits))
    verdict = HOLDS if few_miss else FAILS if few_hit else UNDECIDED
    return f"{hits} of {seeds_text(count)}", verdict


def above(estimate: Estimate, least: float) -> Verdict:
    if estimate.low is None or estimate.high is None:
        return UNDECIDED
    return HOLDS if estimate.low > least else FAILS if estimate.high < least else UNDECIDED


def ahead(estimate: Estimate, margin: float) -> Verdict:
    verdict = above(estimate, 0)
    within = above(estimate, -margin) == HOLDS and above(estimate, margin) == FAILS
    return TIED if verdict == UNDECIDED and within else verdict


def seeds_text(count: int) -> str:
    return f"{count} seed{'s' * (count != 1)}"

"""From figures over seeds to verdicts. docs/reproduce.md states these rules."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from polymode.stats import Estimate, sign_test

Verdict = Literal["holds", "does not hold", "undecided at this budget"]
HOLDS: Verdict = "holds"
FAILS: Verdict = "does not hold"
UNDECIDED: Verdict = "undecided at this budget"
SIGNIFICANCE = 0.05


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
    return FAILS if FAILS in verdicts else HOLDS if verdicts == {HOLDS} else UNDECIDED


def on_most_seeds(flags: Sequence[bool]) -> tuple[str, Verdict]:
    """A one-sided sign test in each direction."""
    hits, count = sum(flags), len(flags)
    if not count:
        return "not run", UNDECIDED
    few_miss, few_hit = (sign_test(k, count) < SIGNIFICANCE for k in (hits, count - hits))
    verdict = HOLDS if few_miss else FAILS if few_hit else UNDECIDED
    return f"{hits} of {seeds_text(count)}", verdict


def above(estimate: Estimate, least: float) -> Verdict:
    if estimate.low is None or estimate.high is None:
        return UNDECIDED
    return HOLDS if estimate.low > least else FAILS if estimate.high < least else UNDECIDED


def seeds_text(count: int) -> str:
    return f"{count} seed{'s' * (count != 1)}"

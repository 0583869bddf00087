"""Reading a matrix of cross-play scores: do the runs follow strategies that do not mix?"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from polymode.analysis.findings import Verdict

# Both are shares of what a run gains over random play. A smaller fall does not count, and a run
# that is no further behind the best is as good.
LEAST_FALL, MOST_BEHIND = 0.05, 0.1
FALSE_ALARMS = 0.05
# In a one-step game, a run that wins less often has not settled on the modes.
LEAST_WIN_RATE = 0.5


class Scores(NamedTuple):
    means: NDArray[np.float64]
    # Standard errors, from this many episodes a cell. Zeros and None if the means are exact.
    errors: NDArray[np.float64]
    episodes: int | None
    # What random play scores.
    floor: float
    floor_error: float
    # The scores are the chances of an optimal joint action, not returns.
    one_step: bool


def judge(scores: Scores, names: Sequence[str]) -> tuple[Verdict, str]:
    """A pair clashes if its mixed teams, taken both ways round, score below the weaker of the two.

    A weak run drags a mixed team down to its own level, and a weak agent drags down one of the two
    ways round. Neither is a clash.
    """
    means, errors = scores.means, scores.errors
    own, own_errors = means.diagonal(), errors.diagonal()
    gains, best = own - scores.floor, own.argmax()
    one, other = np.triu_indices(len(own), 1)
    # Bonferroni's correction, since any one pair can raise the alarm.
    sure = stdtrit(scores.episodes - 1, 1 - FALSE_ALARMS / len(one)) if scores.episodes else 0
    rounding = 1e-6 * np.abs(own).max()
    learned = gains > sure * np.hypot(own_errors, scores.floor_error) + rounding
    if scores.one_step:
        learned &= own >= LEAST_WIN_RATE
    if not learned.any():
        lack = "clearly beats random play" + " and wins half of the time" * scores.one_step
        return "unclear", f"No run {lack}, so cross-play says nothing about the task's modes."

    behind = own[best] - own - 2 * np.hypot(own_errors, own_errors[best])
    good = learned & (behind <= MOST_BEHIND * gains[best])
    peers = good[one] & good[other]
    weaker = np.where(own[one] <= own[other], one, other)
    mixed = (means[one, other] + means[other, one]) / 2
    mixed_errors = np.hypot(errors[one, other], errors[other, one]) / 2
    excess = own[weaker] - mixed - LEAST_FALL * gains[weaker]
    clashes = learned[weaker] & (excess > sure * np.hypot(mixed_errors, own_errors[weaker]))

    def worst(pairs: NDArray[np.bool_]) -> str:
        at = np.where(pairs, excess, -np.inf).argmax()
        verb, style = ("win", ".1%") if scores.one_step else ("earn", ".4g")
        return (
            f"Mixed teams of {names[one[at]]} and {names[other[at]]} {verb} {mixed[at]:{style}}, "
            f"against {own[one[at]]:{style}} and {own[other[at]]:{style}} unmixed."
        )

    if (found := clashes & peers).any():
        return "incompatible", (
            f"The task has incompatible modes: in {found.sum()} of {_pairs(peers.sum())} of "
            f"equally good runs, mixing the agents does worse than either run. {worst(found)}"
        )
    if (suspect := peers & (excess > 0)).any():
        return "unclear", (
            f"Some mixed teams score less, but it may be noise. {worst(suspect)} "
            "Play more episodes to tell."
        )
    if clashes.any():
        return "unequal", (
            "Mixing fails only with runs that are weaker than the best, which points to local "
            f"optima and does not show a second mode. {worst(clashes)}"
        )
    if not peers.any():
        return "unequal", (
            "No two runs are both near the best, and no pair mixes clearly worse than its "
            "weaker run plays. The runs differ in quality; that does not show a second mode."
        )
    return "compatible", (
        f"These runs mix well: in {_pairs(peers.sum())} of equally good runs, mixed teams keep "
        f"at least {1 - LEAST_FALL:.0%} of the weaker run's gain over random play. Other seeds "
        "could still find another mode."
    )


def _pairs(count: int) -> str:
    return f"{count} pair{'s' * (int(count) != 1)}"

"""Intervals and tests over episodes and seeds. The bootstrapped estimates are rliable's.

Training imports this module, so only the functions over seeds load `scipy.stats` (0.9 s).
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import betaincinv, stdtrit

RESAMPLES = 10_000
# Resampling two seeds only gives back their range.
SEEDS_FOR_AN_INTERVAL = 3
SEEDS_FOR_A_WINNER = 5


class Estimate(NamedTuple):
    value: float
    # The 95% interval, where there are enough seeds for one.
    low: float | None = None
    high: float | None = None


def mean_interval(values: np.ndarray) -> list[float] | None:
    """Student's 95% interval for the mean. One value gives none."""
    count = len(values)
    if count < 2:
        return None
    margin = stdtrit(count - 1, 0.975) * values.std(ddof=1) / count**0.5
    return [float(values.mean() - margin), float(values.mean() + margin)]


def share_interval(hits: int, count: int) -> list[float]:
    """Clopper and Pearson's 95% interval, which stays honest near 0 and 1."""
    low = betaincinv(hits, count - hits + 1, 0.025) if hits else 0
    high = betaincinv(hits + 1, count - hits, 0.975) if hits < count else 1
    return [float(low), float(high)]


def interquartile_mean(scores: ArrayLike) -> Estimate:
    """The mean of the scores without their lowest and highest quarter, rounded down."""
    # A report calls this for each point of each curve. There `scipy.stats.bootstrap` is 9 times
    # slower, even vectorised, and doubles a report on 100 runs. `trim_mean` alone costs 1.5 calls.
    ordered = np.sort(np.asarray(scores, np.float64))
    count, cut = len(ordered), len(ordered) // 4
    # Measured from the median, equal scores give exactly that score.
    centre = ordered[count // 2]
    value = centre + (ordered[cut : count - cut] - centre).mean()
    if count < SEEDS_FOR_AN_INTERVAL:
        return Estimate(float(value))
    return _with_interval(value, centre + _middle_shares(count) @ (ordered - centre))


def probability_of_improvement(ours: ArrayLike, theirs: ArrayLike) -> Estimate:
    """The chance that one of our seeds scores above one of theirs. A tie counts half."""
    # Called for each pair of variants. `scipy.stats.bootstrap` is 6 times slower with 10 seeds,
    # and 40 times with 30.
    wins = (np.sign(np.subtract.outer(np.sort(ours), np.sort(theirs))) + 1) / 2
    if min(wins.shape) < SEEDS_FOR_AN_INTERVAL:
        return Estimate(float(wins.mean()))
    # Each method is a stratum of its own: its seeds are drawn apart from the other's.
    drawn = (_draws(wins.shape[0], 0) @ wins * _draws(wins.shape[1], 1)).sum(1) / wins.size
    return _with_interval(wins.mean(), drawn)


def clearly_better(ours: ArrayLike, theirs: ArrayLike) -> bool:
    """Whether the evidence is enough to say so in words."""
    from scipy.stats import mannwhitneyu

    if min(np.size(ours), np.size(theirs)) < SEEDS_FOR_A_WINNER:
        return False
    low = probability_of_improvement(ours, theirs).low
    # With few seeds the bootstrap alone is too sure of itself, so a rank test must agree.
    return low is not None and low > 0.5 and bool(mannwhitneyu(ours, theirs).pvalue < 0.05)


def lead(ours: Sequence[float], theirs: Sequence[float]) -> Estimate:
    """The difference of two means over seeds, with Welch's 95% interval."""
    from scipy.stats import ttest_ind

    # Measured from its first seed, a side of equal scores is exact, and SciPy does not warn of it.
    offset = ours[0] - theirs[0]
    one, other = (np.asarray(side, np.float64) - side[0] for side in (ours, theirs))
    value = float(offset + one.mean() - other.mean())
    if min(len(one), len(other)) < SEEDS_FOR_AN_INTERVAL:
        return Estimate(value)
    if not one.any() and not other.any():
        return Estimate(value, value, value)
    low, high = ttest_ind(one, other, equal_var=False).confidence_interval()
    return Estimate(value, float(offset + low), float(offset + high))


def sign_test(hits: int, count: int) -> float:
    """The chance that a fair coin gives at least so many hits."""
    from scipy.stats import binomtest

    return float(binomtest(hits, count, alternative="greater").pvalue)


@lru_cache(maxsize=8)
def _draws(count: int, stratum: int) -> NDArray[np.float64]:
    """[resample, seed]: how often each seed is drawn. Fixed, so that a report is repeatable."""
    rng = np.random.default_rng([count, stratum])
    return rng.multinomial(count, np.full(count, 1 / count), RESAMPLES).astype(np.float64)


@lru_cache(maxsize=4)
def _middle_shares(count: int) -> NDArray[np.float64]:
    """[resample, rank]: each score's weight in a resample's IQM, which spares sorting them."""
    cut = count // 4
    ends = np.clip(_draws(count, 0).cumsum(1), cut, count - cut)
    return np.diff(ends, axis=1, prepend=cut) / (count - 2 * cut)


def _with_interval(value: float, resampled: NDArray[np.float64]) -> Estimate:
    low, high = np.percentile(resampled, [2.5, 97.5])
    return Estimate(float(value), float(low), float(high))

"""Intervals and tests over episodes and seeds. The bootstrapped estimates are rliable's.

Training imports this module, so the parts of SciPy are loaded only when they are used.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import ArrayLike, NDArray

RESAMPLES = 10_000
# Resampling two seeds only gives back their range.
SEEDS_FOR_AN_INTERVAL = 3
SEEDS_FOR_A_WINNER = 5
_NO_WIDTH = 1e-9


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
    margin = scipy.special.stdtrit(count - 1, 0.975) * values.std(ddof=1) / count**0.5
    return [float(values.mean() - margin), float(values.mean() + margin)]


def share_interval(hits: float, count: int) -> list[float]:
    """Clopper and Pearson's 95% interval, which stays honest near 0 and 1."""
    low = scipy.special.betaincinv(hits, count - hits + 1, 0.025) if hits else 0
    high = scipy.special.betaincinv(hits + 1, count - hits, 0.975) if hits < count else 1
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


def for_rates(estimate: Estimate, rates: ArrayLike) -> Estimate:
    """An estimate from seeds' rates, with room for the seeds that were not drawn.

    Where seeds agree, or each is all or nothing, their spread says little of the next one.
    Each then counts as one trial, and the interval is at least Clopper and Pearson's.
    """
    values = np.asarray(rates, np.float64)
    value, low, high = estimate
    if low is None or high is None or not (high - low < _NO_WIDTH or _as_trials(values)):
        return estimate
    least, most = share_interval(float(np.clip(values, 0, 1).sum()), len(values))
    return Estimate(value, min(low, least), max(high, most))


def mean_rate(rates: ArrayLike, games: int = 1) -> Estimate:
    """The mean of seeds' rates, with Student's interval or, as in `for_rates`, that of a share.

    Where all seeds have the same rate, each counts as so many `games`.
    """
    values = np.asarray(rates, np.float64)
    mean = float(values.mean())
    if len(values) < SEEDS_FOR_AN_INTERVAL:
        return Estimate(mean)
    if _as_trials(values):
        trials = np.repeat(values, games if np.ptp(values) < _NO_WIDTH else 1)
        return for_rates(Estimate(mean, mean, mean), trials)
    return Estimate(mean, *np.clip(mean_interval(values) or (), 0, 1).tolist())


def lead_in_rate(ours: Sequence[float], theirs: Sequence[float], *, games: int = 1) -> Estimate:
    """As `lead`. If both sides count as trials, their margins are added in squares instead."""
    welch = lead(ours, theirs)
    if welch.low is None or not (_as_trials(np.array(ours)) and _as_trials(np.array(theirs))):
        return welch
    one, other = np.array([mean_rate(ours, games), mean_rate(theirs, games)], np.float64)
    below = np.hypot(one[0] - one[1], other[2] - other[0])
    above = np.hypot(one[2] - one[0], other[0] - other[1])
    return Estimate(welch.value, float(welch.value - below), float(welch.value + above))


def for_pairs(chance: Estimate, ours: int, theirs: int) -> Estimate:
    """A probability of improvement over so many seeds, with room where all resamples agree.

    That is a score interval, with Hanley and McNeil's variance at the mean number of seeds.
    """
    from scipy.optimize import brentq

    value, low, high = chance
    if low is None or high is None or high - low >= _NO_WIDTH:
        return chance

    def excess(p: float) -> float:
        shared = ((ours + theirs) / 2 - 1) * ((1 - p) / (2 - p) + p / (1 + p))
        return (value - p) ** 2 - 1.96**2 * p * (1 - p) * (1 + shared) / (ours * theirs)

    inside = min(max(value, _NO_WIDTH), 1 - _NO_WIDTH)
    return Estimate(
        value, *(end if end == value else brentq(excess, end, inside) for end in (0.0, 1.0))
    )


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


def _as_trials(rates: NDArray[np.float64]) -> bool:
    return bool(np.ptp(rates) < _NO_WIDTH or np.isin(rates, (0, 1)).all())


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

"""Learning curves over seeds."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from polymode.analysis.records import Record, Variant
from polymode.stats import Estimate, for_rates, interquartile_mean

MAX_POINTS = 200


class Curve(NamedTuple):
    steps: NDArray[np.float64]
    # The median over seeds of the time taken to reach those steps.
    seconds: NDArray[np.float64]
    # The interquartile mean and its interval, which is NaN where there are too few seeds.
    value: NDArray[np.float64]
    low: NDArray[np.float64]
    high: NDArray[np.float64]


def score_over_seeds(metric: str, scores: ArrayLike) -> Estimate:
    estimate = interquartile_mean(scores)
    return for_rates(estimate, scores) if metric == "win_rate" else estimate


def learning_curve(variant: Variant, metric: str, training: bool = False) -> Curve | None:
    """Of the finished runs, or while there are none, of the others as far as all have come."""
    runs = [run for run in variant.runs if run.result] or variant.runs
    series = [points for run in runs if len(points := _points(run, metric, training))]
    if not series:
        return None
    # Seeds log at slightly different steps when their episodes are cut at different times.
    steps = min(series, key=lambda points: points[-1, 0])[:, 0]
    steps = steps[np.linspace(0, len(steps) - 1, min(len(steps), MAX_POINTS)).round().astype(int)]
    seconds, scores = (
        np.array([np.interp(steps, points[:, 0], points[:, column]) for points in series])
        for column in (1, 2)
    )
    estimates = np.array([score_over_seeds(metric, seeds) for seeds in scores.T], np.float64)
    return Curve(steps, np.median(seconds, axis=0), *estimates.T)


def _points(run: Record, metric: str, training: bool) -> NDArray[np.float64]:
    """Rows of steps, seconds and score."""
    rows = [
        (log.steps, log.seconds, scores.get(metric))
        for log in run.logs
        if (scores := log if training else log.eval) is not None
    ]
    points = np.array(rows, np.float64).reshape(-1, 3)
    return points[np.isfinite(points).all(1)]

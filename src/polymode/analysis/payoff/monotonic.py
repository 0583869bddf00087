"""The best fit that rises with each agent's own value: what QMIX can represent."""

import functools
import itertools
import math

import numpy as np
from numpy.typing import NDArray

from polymode.analysis.payoff.additive import action_means, least_squares_sum, slices
from polymode.analysis.payoff.isotonic import isotonic_fit
from polymode.analysis.payoff.orderings import best_monotonic_fits
from polymode.analysis.payoff.results import Bounds, Fit, Table
from polymode.analysis.payoff.units import scaled_fit, unit_payoff
from polymode.envs.matrix.table import TIE, PayoffTable

MAX_EXACT_CELLS = 81
MAX_EXACT_ORDERINGS = 600_000
MAX_ISOTONIC_CELLS = 256


def fit_monotonic(table: PayoffTable) -> Fit:
    unit = unit_payoff(table)
    orders = [np.argsort(-means, kind="stable") for means in action_means(unit)]
    ranked = [slices(unit, agent)[order] for agent, order in enumerate(orders)]
    additive, upper = least_squares_sum(unit)
    # If one action never pays less than another, it also has the higher mean.
    if not upper or all((np.diff(rows, axis=0) <= TIE).all() for rows in ranked):
        return scaled_fit(table, unit, Bounds(0.0, 0.0), _greedy_choices(unit))

    if _is_searchable(unit.shape):
        fits = best_monotonic_fits(unit)
        choices = [_greedy_choices(fit) for fit in fits]
        shown = fits[int(np.argmax([unit[chosen].mean().round(9) for chosen in choices]))]
        sse = min(float(np.square(unit - shown).sum()), upper)
        return scaled_fit(table, shown, Bounds(sse, sse), np.any(choices, axis=0))

    values = additive
    if unit.size <= MAX_ISOTONIC_CELLS:
        rankings = [
            (agent, int(high), int(low))
            for agent, order in enumerate(orders)
            for high, low in itertools.pairwise(order)
        ]
        values = isotonic_fit(unit, rankings)
        upper = min(float(np.square(unit - values).sum()), upper)
    # Without the search the greedy choices are unknown, so the bounds never claim to be exact.
    lower = min(max(map(_error_of_neighbours, ranked)), upper * (1 - TIE))
    return scaled_fit(table, values, Bounds(lower, upper), None)


def _is_searchable(shape: tuple[int, ...]) -> bool:
    if math.prod(shape) > MAX_EXACT_CELLS:
        return False
    return math.prod(map(math.factorial, shape)) <= MAX_EXACT_ORDERINGS


def _greedy_choices(fit: Table) -> NDArray[np.bool_]:
    """An agent may put first any action that the fit never values below another."""
    tops = []
    for agent in range(fit.ndim):
        rows = slices(fit, agent)
        shortfall = (rows.max(0) - rows).max(1)
        tops.append(shortfall <= shortfall.min() + TIE)
    return functools.reduce(np.logical_and.outer, tops)


def _error_of_neighbours(rows: Table) -> float:
    """A lower bound: each disjoint pair of an agent's actions is ranked one way or the other."""
    steps = np.diff(rows, axis=0)
    up, down = (np.square(np.maximum(sign * steps, 0)).sum(1) / 2 for sign in (1, -1))
    cost = np.minimum(up, down)
    return float(max(cost[::2].sum(), cost[1::2].sum()))

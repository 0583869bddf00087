"""Solvers see payoffs from 0 to 1, so that no tolerance depends on the user's scale or offset."""

import numpy as np
from numpy.typing import NDArray

from polymode.analysis.payoff.results import Bounds, Fit, Greedy, Table
from polymode.envs.matrix.table import PayoffTable


def unit_payoff(table: PayoffTable) -> Table:
    return (table.payoff - table.payoff.min()) / (np.ptp(table.payoff) or 1.0)


def in_payoff_units(table: PayoffTable, unit: Table | float) -> Table:
    return np.asarray(unit) * np.ptp(table.payoff) + table.payoff.min()


def scaled_fit(
    table: PayoffTable, values: Table, sse: Bounds, greedy: NDArray[np.bool_] | None
) -> Fit:
    """A fit to the unit payoff, in the table's own units. `greedy` marks its greedy choices."""
    square = float(np.ptp(table.payoff)) ** 2
    return Fit(
        in_payoff_units(table, values) if sse.upper else table.payoff,
        Bounds(sse.lower * square, sse.upper * square),
        None if greedy is None else _earnings(table, greedy),
    )


def _earnings(table: PayoffTable, chosen: NDArray[np.bool_]) -> Greedy:
    earned = table.payoff[chosen]
    worst, best = float(earned.min()), float(earned.max())
    mean = min(max(float(earned.mean()), worst), best)
    return Greedy(worst, mean, best, earned.size, bool(table.optimal[chosen].all()))

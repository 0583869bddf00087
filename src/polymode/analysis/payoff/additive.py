"""The best fit that is a sum of one value an agent: what VDN can represent."""

import functools

import numpy as np

from polymode.analysis.payoff.results import Bounds, Fit, Table
from polymode.analysis.payoff.units import scaled_fit, unit_payoff
from polymode.envs.matrix.table import TIE, PayoffTable


def fit_additive(table: PayoffTable) -> Fit:
    unit = unit_payoff(table)
    values, sse = least_squares_sum(unit)
    best = [means >= means.max() - TIE for means in action_means(unit)]
    return scaled_fit(table, values, Bounds(sse, sse), functools.reduce(np.logical_and.outer, best))


def action_means(payoff: Table) -> list[Table]:
    """For each agent, the mean payoff of each of its actions."""
    return [slices(payoff, agent).mean(1) for agent in range(payoff.ndim)]


def slices(payoff: Table, agent: int) -> Table:
    """[the agent's action, the others' joint action]"""
    return np.moveaxis(payoff, agent, 0).reshape(payoff.shape[agent], -1)


def least_squares_sum(unit: Table) -> tuple[Table, float]:
    """On a full table, least squares is the grand mean plus each action's deviation from it."""
    mean = unit.mean()
    values = mean + functools.reduce(np.add.outer, [means - mean for means in action_means(unit)])
    error = unit - values
    return values, 0.0 if np.abs(error).max() <= TIE else float(np.square(error).sum())

"""The nearest table in which given actions never pay less than others."""

from collections.abc import Iterable

import numpy as np
from scipy.optimize import lsq_linear, nnls

from polymode.analysis.payoff.results import Table

# (agent, better, worse): whatever the others do, `better` pays at least as much as `worse`.
Ranking = tuple[int, int, int]

SLACK = 1e-11


def isotonic_fit(payoff: Table, rankings: Iterable[Ranking]) -> Table:
    """Exact least squares: the dual is non-negative least squares, with a weight a constraint."""
    cells = np.arange(payoff.size).reshape(payoff.shape)
    pairs = [(cells.take(high, agent), cells.take(low, agent)) for agent, high, low in rankings]
    if not pairs:
        return payoff
    higher, lower = (np.concatenate(side, axis=None) for side in zip(*pairs, strict=True))
    constraints = np.zeros((payoff.size, len(higher)))
    constraints[higher, np.arange(len(higher))] = 1
    constraints[lower, np.arange(len(higher))] = -1

    target = payoff.ravel()
    # Tied payoffs can lead nnls to a wrong answer, so check it and break the ties if need be.
    for jitter in (0.0, 1e-13, 1e-12):
        nudged = target + jitter * np.sin(np.arange(target.size) ** 2)
        weights = nnls(constraints, -nudged, maxiter=30 * len(higher))[0]
        gaps = (target + constraints @ weights) @ constraints
        if gaps.min() >= -SLACK and np.abs(gaps * weights).max() <= SLACK:
            break
    else:
        weights = lsq_linear(constraints, -target, (0, np.inf), method="bvls", tol=1e-14).x
    return payoff + (constraints @ weights).reshape(payoff.shape)

"""Branch and bound over how each agent orders its actions.

A node ranks some pairs of actions. Its isotonic fit bounds the error of every ordering that agrees
with it. If that fit leaves no pair in conflict, it is monotonic. Otherwise the pair in the deepest
conflict is ranked one way and then the other.
"""

import heapq
import itertools
import math
from collections.abc import Iterator

import numpy as np

from polymode.analysis.payoff.additive import slices
from polymode.analysis.payoff.isotonic import Ranking, isotonic_fit
from polymode.analysis.payoff.results import Table
from polymode.envs.matrix.table import TIE


def best_monotonic_fits(unit: Table) -> list[Table]:
    """Every fit with the least error. There can be several, which act differently."""
    arrival = itertools.count()
    queue: list[tuple[float, int, frozenset[Ranking], Table | None]] = []
    queue.append((0.0, next(arrival), frozenset(), unit))
    best: list[Table] = []
    ceiling = math.inf
    while queue and queue[0][0] <= ceiling:
        sse, _, ranked, fit = heapq.heappop(queue)
        if fit is None:  # Solved only now, since many nodes never reach the front.
            fit = isotonic_fit(unit, _without_implied(ranked))
            heapq.heappush(queue, (float(np.square(unit - fit).sum()), next(arrival), ranked, fit))
        elif branches := _deepest_conflict(fit):
            for extra, ranking in branches:
                heapq.heappush(queue, (sse + extra, next(arrival), _with(ranked, ranking), None))
        else:
            best.append(fit)
            ceiling = min(ceiling, (math.sqrt(sse) + TIE) ** 2)
    return best


def _deepest_conflict(fit: Table) -> list[tuple[float, Ranking]]:
    """Both rankings of one pair, each with the least error that it adds."""
    deepest, branches = TIE**2, []
    for agent in range(fit.ndim):
        rows = slices(fit, agent)
        # To rank a over b, the two must meet halfway wherever b pays more.
        cost = np.square(np.minimum(rows[:, None] - rows, 0)).sum(2) / 2
        conflict = np.minimum(cost, cost.T)
        a, b = divmod(int(conflict.argmax()), len(rows))
        if conflict[a, b] > deepest:
            deepest = conflict[a, b]
            branches = [(cost[a, b], (agent, a, b)), (cost[b, a], (agent, b, a))]
    return branches


def _with(ranked: frozenset[Ranking], ranking: Ranking) -> frozenset[Ranking]:
    """Add a ranking and all that follow from it."""
    agent, high, low = ranking
    above = [high, *(a for who, a, b in ranked if who == agent and b == high)]
    below = [low, *(b for who, a, b in ranked if who == agent and a == low)]
    return ranked | {(agent, a, b) for a in above for b in below}


def _without_implied(ranked: frozenset[Ranking]) -> Iterator[Ranking]:
    for agent, high, low in sorted(ranked):
        between = (b for who, a, b in ranked if who == agent and a == high)
        if not any((agent, middle, low) in ranked for middle in between):
            yield agent, high, low

"""The most that a shared policy without identities can earn.

All agents draw from one distribution. An agent with k actions renormalises it over the first k. The
figure is a supremum: limits count, as they do for a softmax.
"""

import itertools
import math

import numpy as np
from numpy.polynomial import Chebyshev
from numpy.typing import NDArray

from polymode.analysis.payoff.ascent import climb, expected_payoff
from polymode.analysis.payoff.igm import first_marked
from polymode.analysis.payoff.results import Bounds, SharedPolicy, Table
from polymode.analysis.payoff.units import in_payoff_units, unit_payoff
from polymode.envs.matrix.table import TIE, PayoffTable

MAX_ENUMERATED_ACTIONS = 12

Policies = tuple[Table, ...]


def best_shared_policy(table: PayoffTable) -> SharedPolicy:
    unit = unit_payoff(table)
    reachable = np.where(_pure_choices(unit.shape), unit, -1)
    (joint,) = first_marked(reachable == reachable.max(), 1)
    pure = tuple(1.0 * (np.arange(k) == a) for k, a in zip(unit.shape, joint, strict=True))
    if table.optimal[joint]:
        optimum = float(table.payoff.max())
        return SharedPolicy(Bounds(optimum, optimum), pure, True)

    symmetric = _symmetrised(unit)
    unbeatable = unit[joint] >= symmetric.max() - TIE
    candidates = [pure] if unbeatable else _exact_candidates(symmetric)
    best = max([pure, *(candidates or climb(symmetric))], key=lambda p: expected_payoff(unit, p))
    lower = expected_payoff(unit, best)
    # The expected payoff is an average of the symmetrised cells.
    upper = lower if candidates or symmetric.max() <= lower + TIE else symmetric.max()
    low, high = (float(in_payoff_units(table, value)) for value in (lower, upper))
    return SharedPolicy(Bounds(low, high), best, False)


def _pure_choices(shape: tuple[int, ...]) -> NDArray[np.bool_]:
    """An agent picks what one with fewer actions picks, or an action that the other lacks."""
    actions = np.indices(shape, sparse=True)
    possible = np.ones(shape, bool)
    for fewer, more in itertools.pairwise(np.argsort(shape)):
        possible &= (actions[more] == actions[fewer]) | (actions[more] >= shape[fewer])
    return possible


def _symmetrised(unit: Table) -> Table:
    """The payoff averaged over swaps among agents that have the same number of actions."""
    actions = np.indices(unit.shape, np.int32).reshape(unit.ndim, -1)
    for count in set(unit.shape):
        alike = np.equal(unit.shape, count)
        actions[alike] = np.sort(actions[alike], axis=0)
    group = np.ravel_multi_index(tuple(actions), unit.shape)
    return (np.bincount(group, unit.ravel())[group] / np.bincount(group)[group]).reshape(unit.shape)


def _exact_candidates(symmetric: Table) -> list[Policies]:
    """Policies that, with the best pure one, include the optimum. Empty if none are known."""
    agents, fewest = symmetric.ndim, min(symmetric.shape)
    if agents == 2 and fewest <= MAX_ENUMERATED_ACTIONS:
        # The payoff is linear in the weight on one player's extra actions, so that is 0 or 1.
        p = _best_support(symmetric[:fewest, :fewest])
        return [tuple(np.pad(p, (0, count - fewest)) for count in symmetric.shape)]
    if set(symmetric.shape) == {2}:
        return [(p,) * agents for p in _turning_points(symmetric)]
    if set(symmetric.shape) == {fewest} and _pays_for_differing(symmetric):
        return [(np.full(fewest, 1 / fewest),) * agents]
    return []


def _best_support(square: Table) -> Table:
    """At the optimum, all actions in use earn the same. Solve that for every set of actions."""
    square = (square + square.T) / 2
    best = np.eye(len(square))[0]
    for size in range(1, len(square) + 1):
        for support in map(list, itertools.combinations(range(len(square)), size)):
            system = np.ones((size + 1, size + 1))
            system[:size, :size], system[size, size] = square[np.ix_(support, support)], 0
            try:
                weights = np.linalg.solve(system, np.eye(size + 1)[size])[:size]
            except np.linalg.LinAlgError:
                continue  # A flat direction leads to a smaller support that earns as much.
            if weights.min() >= 0:
                p = np.bincount(support, weights / weights.sum(), len(square))
                best = p if p @ square @ p > best @ square @ best else best
    return best


def _turning_points(symmetric: Table) -> list[Table]:
    """With two actions, the expected payoff is a polynomial in one probability."""
    agents = symmetric.ndim
    x = Chebyshev.identity(domain=[0, 1])
    polynomial = 0 * x
    for ones in range(agents + 1):
        cell = symmetric[(1,) * ones + (0,) * (agents - ones)]
        polynomial += cell * math.comb(agents, ones) * x**ones * (1 - x) ** (agents - ones)
    roots = polynomial.deriv().trim(1e-13).roots()
    return [np.array([1 - root, root]) for root in (0.0, *np.clip(roots.real, 0, 1))]


def _pays_for_differing(symmetric: Table) -> bool:
    """A permutation game, on which Maclaurin's inequality makes the uniform policy the best."""
    differ = np.ones(symmetric.shape, bool)
    actions = np.indices(symmetric.shape, sparse=True)
    for one, other in itertools.combinations(range(symmetric.ndim), 2):
        differ &= actions[one] != actions[other]
    return np.allclose(symmetric, np.where(differ, symmetric.max(), symmetric.min()), 0, TIE)

"""Local search for a good shared policy, where the best one cannot be found exactly."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from polymode.analysis.payoff.results import Table

STARTS, STEPS = 12, 100
# Cells times starts: a large table gets fewer starts.
WORK = 2_000_000


def expected_payoff(payoff: Table, policies: tuple[Table, ...]) -> float:
    for policy in reversed(policies):
        payoff = payoff @ policy
    return float(payoff)


def climb(payoff: Table) -> list[tuple[Table, ...]]:
    """Local optima, from the best cell's actions, the uniform policy and fixed random starts."""
    payoff = payoff.round(10)  # So that rounding in the user's units cannot change the path.
    size = max(payoff.shape)
    favoured = np.bincount(np.unravel_index(payoff.argmax(), payoff.shape), minlength=size)
    count = min(max(WORK // payoff.size, 2), STARTS)
    random = np.random.default_rng(0).normal(0, 2, (count - 2, size))
    found = []
    for start in [np.log(favoured + 0.1 / size), np.zeros(size), *random]:
        options = {"maxfun": STEPS, "ftol": 1e-14, "gtol": 1e-10}
        # TNC calls no threaded BLAS, which on a busy machine makes L-BFGS-B far slower.
        logits = minimize(_loss, start, (payoff,), "TNC", jac=True, options=options).x
        found.append(tuple(softmax(logits[:actions]) for actions in payoff.shape))
    return found


def _loss(logits: Table, payoff: Table) -> tuple[float, Table]:
    """Minus the expected payoff, and its gradient."""
    gradient = np.zeros_like(logits)
    policies = [softmax(logits[:actions]) for actions in payoff.shape]
    later = [np.ones(1)]  # The joint distribution of the agents after each one.
    for policy in policies[:0:-1]:
        later.append(np.outer(policy, later[-1]).ravel())
    for policy in policies:
        rows = payoff.reshape(len(policy), -1)
        action_values = rows @ later.pop()
        gradient[: len(policy)] += policy * (action_values - policy @ action_values)
        payoff = policy @ rows
    return -payoff.item(), -gradient

"""How a policy spreads over a one-step game that is too large to list, from its own samples."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.special import entr

from polymode.analysis.estimates import Measure, mean_of, share_of
from polymode.analysis.findings import Strategy
from polymode.analysis.probabilities import UNCHOSEN, ActionProbabilities
from polymode.analysis.strategies import COVERED_SHARE
from polymode.nets.actors.base import Actor

OTHER_ORDERS = 15
Z_95 = 1.96


def sample_strategy(
    chances: ActionProbabilities, actor: Actor, samples: int, seed: int
) -> Strategy:
    rules, rng = chances.rules, np.random.default_rng(seed)
    rows, fixed = np.indices((samples, rules.spec.agents))
    rows, shuffles = rows[:, 0], chances.shuffles(actor)
    actions, chance, entropies = np.full_like(fixed, UNCHOSEN), np.ones(samples), []
    for seats in (rng.permuted(fixed, axis=1) if shuffles else fixed).T:
        options = chances.given(actor, seats, actions)
        actions[rows, seats] = (options / rng.exponential(size=options.shape)).argmax(-1)
        chance *= options[rows, actions[rows, seats]]
        entropies.append(mean_of(entr(options).sum(-1)))

    readings = [chance]
    if shuffles:
        # A joint action's chance is a mean over all orders. With the order that produced it among
        # those tried, its logarithm comes out too high on average, and without it too low.
        others = sum(
            chances.along(actor, actions, rng.permuted(fixed, axis=1)) for _ in range(OTHER_ORDERS)
        )
        readings = [
            (chance + others) / (1 + OTHER_ORDERS),
            np.maximum(others / OTHER_ORDERS, 1e-300),
        ]

    outcome, modes = chances.outcomes(actions), rules.count_modes()
    won = np.asarray(outcome.won)
    scores = {
        "return": mean_of(np.asarray(outcome.reward)),
        "win_rate": share_of(won),
        "modes_covered": _spanning([_covered(x, won, modes) for x in readings], modes),
        "effective_modes": _spanning([_effective(x, won, modes) for x in readings], modes),
    }
    return Strategy(scores, tuple(entropies))


def _covered(chance: NDArray, won: NDArray[np.bool_], modes: int) -> Measure:
    """A joint action turns up in proportion to its chance, so 1 / chance counts it once."""
    return mean_of((won & (chance >= COVERED_SHARE / modes)) / chance)


def _effective(chance: NDArray, won: NDArray[np.bool_], modes: int) -> Measure:
    wins = int(won.sum())
    if wins < 2:
        return Measure(float(wins), (0.0, float(modes)))
    surprise, rate = -np.log(chance[won]), won.mean()
    entropy = surprise.mean() + math.log(rate)
    margin = Z_95 * math.sqrt((surprise.var(ddof=1) + 1 - rate) / wins)
    logs = np.clip([entropy, entropy - margin, entropy + margin], 0, math.log(modes))
    value, low, high = np.exp(logs).tolist()
    return Measure(value, (low, high))


def _spanning(estimates: list[Measure], modes: int) -> Measure:
    """The first estimate, with an interval that holds those of all."""
    ends = [end for estimate in estimates for end in estimate.bounds]
    value, low, high = np.clip([estimates[0].value, min(ends), max(ends)], 0, modes).tolist()
    return Measure(value, (low, high))

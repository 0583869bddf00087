"""Whether the modes are a product set, which every IGM factorisation's best joint actions are."""

import numpy as np
from numpy.typing import NDArray

from polymode.analysis.payoff.results import Counterexample, JointAction


def first_marked(marked: NDArray[np.bool_], count: int) -> tuple[JointAction, ...]:
    positions = np.flatnonzero(marked)[:count]
    return tuple(tuple(map(int, np.unravel_index(at, marked.shape))) for at in positions)


def find_counterexample(optimal: NDArray[np.bool_]) -> Counterexample | None:
    """A set is a product exactly when any one agent can swap in its action from another member."""
    for agent in range(optimal.ndim):
        others = tuple(axis for axis in range(optimal.ndim) if axis != agent)
        used = optimal.any(others, keepdims=True)
        completable = optimal.any(agent, keepdims=True)
        for mix in first_marked(used & completable & ~optimal, 1):
            before, action, after = mix[:agent], mix[agent], mix[agent + 1 :]
            by_action = np.moveaxis(optimal, agent, 0)
            completion = int(by_action.argmax(0)[before + after])
            (rest,) = first_marked(by_action[action], 1)
            modes = (*before, completion, *after), (*rest[:agent], action, *rest[agent:])
            return Counterexample(min(modes), max(modes), mix)
    return None

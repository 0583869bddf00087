"""The limits that Gymnasium spaces declare, in the layout of a team's inputs."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from polymode.envs.adapters.spaces import MASK, Team, kind_of, parts_of
from polymode.envs.simulator import Bounds


def observed_bounds(team: Team) -> Bounds:
    """Where the state is all observations joined."""
    each = np.zeros((2, team.spec.agents, team.spec.obs_size))
    for agent, space in team.observation_spaces.items():
        limits = _limits(space)
        each[:, team.rows[agent], : limits.shape[1]] = limits
    return Bounds(np.stack([each[0].min(0), each[1].max(0)]), each.reshape(2, -1))


def state_bounds(space: Any, size: int) -> NDArray | None:
    """None unless `space` describes a state of that size."""
    fits = kind_of(space) == "Box" and np.prod(space.shape) == size
    return _limits(space) if fits else None


def _limits(space: Any) -> NDArray:
    """`[2, feature]`, in the order of `flatten`."""
    match kind_of(space):
        case "Box":
            sides = (
                np.broadcast_to(space.low, space.shape),
                np.broadcast_to(space.high, space.shape),
            )
            return np.array(sides, float).reshape(2, -1)
        case "Dict":
            parts = [space[key] for key in space.spaces if key != MASK]
        case "Tuple":
            parts = list(space)
        case _:
            return np.repeat([[0.0], [1.0]], np.prod(parts_of(space)[0].shape, dtype=int), 1)
    return np.concatenate([np.zeros((2, 0)), *map(_limits, parts)], 1)

"""A batch of hosted games with the interface of a compiled one."""

from typing import Any, Self

import jax
import numpy as np
from jaxtyping import ArrayLike, PRNGKeyArray

from polymode.envs.batching import check_range, checked_actions
from polymode.envs.pool.board import Order
from polymode.envs.pool.hosted import Hosted
from polymode.envs.pool.pool import Script, SeedStreams
from polymode.errors import UsageError
from polymode.randomness import as_key, entropy_of
from polymode.types import Observation, Outcome


def seen_on(board: np.ndarray) -> Observation:
    """A copy, because the worker goes on writing to the board."""
    return Observation._make([*(board[name].copy() for name in ("obs", "legal", "state")), None])


def outcome_on(board: np.ndarray) -> Outcome:
    return Outcome._make(board[name].copy() for name in Outcome._fields)


class HostedBatch:
    """The games live in worker processes, so the state is only a token and `jax.jit` cannot apply.

    An episode that was lost to a restart is reported as truncated.
    """

    def __init__(self, rules: Hosted, num_envs: int) -> None:
        self.spec, self.num_envs = rules.spec, num_envs
        self._pool = rules.pool(num_envs)
        self._seeds: list[SeedStreams] = []

    def reset(self, key: PRNGKeyArray | int) -> tuple[None, Observation]:
        pool, entropy = self._pool, entropy_of(as_key(key))
        self._seeds = pool.seed_streams(entropy)
        pool.drive([seeds.begin() for seeds in self._seeds])
        return None, _joined([seen_on(board) for board in pool.boards])

    def step(self, state: None, actions: ArrayLike) -> tuple[None, Observation, Outcome]:
        if not self._seeds:
            raise UsageError("Call reset before step.")
        chosen = np.asarray(checked_actions(self.spec, self.num_envs, actions))
        boards = self._pool.boards
        check_range(self.spec, chosen, lambda: np.concatenate([x["legal"].any(-1) for x in boards]))

        def script(seeds: SeedStreams, games: np.ndarray) -> Script[tuple[Observation, Outcome]]:
            board = seeds.board
            board["order"], board["actions"] = Order.PLAY_ON, chosen[games]
            yield
            seeds.replace_used()
            outcome = outcome_on(board)._replace(truncated=board["truncated"] | board["broken"])
            if board["truncated"].any():
                yield from seeds.begin(board["truncated"])
            return seen_on(board), outcome

        seen, outcome = _joined(self._pool.drive(list(map(script, self._seeds, self._pool.games))))
        return None, seen, outcome

    def close(self) -> None:
        self._pool.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _joined(parts: list[Any]) -> Any:
    return jax.tree.map(lambda *arrays: np.concatenate(arrays), *parts)

"""The one rollout that serves every method and environment."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from polymode.envs.batching import Batch, BatchState
from polymode.training.seating import Seating
from polymode.types import Trajectory, View

Act = Callable[[View, Array, PRNGKeyArray], tuple[Array, Array, Any]]


class Tally(NamedTuple):
    """Sums over the episodes that have ended."""

    episodes: Int[Array, ""]
    wins: Int[Array, ""]
    returns: Float[Array, ""]

    @classmethod
    def empty(cls) -> "Tally":
        return cls(*jax.device_put((np.int32(0), np.int32(0), np.float32(0))))


class Games(NamedTuple):
    """The games in progress, carried from one rollout to the next."""

    batch: BatchState
    memory: Float[Array, "env seat memory"]
    first: Bool[Array, " env"]
    # Truncated on the last step, and now showing the final observation before a reset.
    lingering: Bool[Array, " env"]
    earned: Float[Array, " env"]
    tally: Tally


def start_games(batch: Batch, memory: Array, key: PRNGKeyArray) -> Games:
    count = batch.num_envs
    first, lingering = jnp.ones(count, bool), jnp.zeros(count, bool)
    return Games(batch.start(key), memory, first, lingering, jnp.zeros(count), Tally.empty())


def roll_out(
    batch: Batch, seating: Seating, act: Act, games: Games, length: int, key: PRNGKeyArray
) -> tuple[Games, Trajectory]:
    def look(games: Games) -> View:
        return seating.look(batch.rules, games.batch.games, games.first)

    def step(games: Games, key: PRNGKeyArray) -> tuple[Games, tuple]:
        view = look(games)
        actions, memory, extras = act(view, games.memory, key)
        state, outcome = batch.advance(games.batch, seating.team_actions(view, actions))
        played = ~games.lingering
        reward = jnp.where(played, outcome.reward, 0)
        terminated, truncated = played & outcome.terminated, played & outcome.truncated

        ended, earned = terminated | truncated, games.earned + reward
        tally = Tally(
            games.tally.episodes + ended.sum(),
            games.tally.wins + (ended & outcome.won).sum(),
            games.tally.returns + jnp.where(ended, earned, 0).sum(),
        )
        first = terminated | games.lingering
        games = Games(
            batch.restart(state, first),
            memory,
            first,
            truncated,
            jnp.where(ended, 0, earned),
            tally,
        )
        return games, (view, actions, reward, terminated, truncated, played, extras)

    memory = games.memory
    games, (views, *steps) = jax.lax.scan(step, games, jax.random.split(key, length))
    views = jax.tree.map(lambda rows, last: jnp.concatenate([rows, last[None]]), views, look(games))
    return games, Trajectory._make([views, *steps, memory])

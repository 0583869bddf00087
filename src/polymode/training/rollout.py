"""The one rollout that serves every method. Hosted simulators share its accounting."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, UInt8

from polymode.envs.batching import Batch, BatchState
from polymode.nets.actors.base import Actor
from polymode.play.preprocessing import Preprocessor
from polymode.sharding import split
from polymode.stored import stored_as
from polymode.training.openings import Openings, narrowed
from polymode.training.partners import Guests, Partners, reseated, without_guests
from polymode.types import Outcome, ShapesReward, Task, Trajectory, View

Act = Callable[[View, Any, PRNGKeyArray], tuple[Array, Any, Any]]
_LATENT_STREAM = 2**31


@stored_as(episodes="episodes", wins="wins", returns="returns")
class EpisodeStats(NamedTuple):
    """Sums over the episodes that have ended."""

    episodes: Int[Array, ""]
    wins: Int[Array, ""]
    returns: Float[Array, ""]

    @classmethod
    def empty(cls) -> "EpisodeStats":
        return cls(*jax.device_put((np.int32(0), np.int32(0), np.float32(0))))


@stored_as(
    batch="batch",
    memory="memory",
    first="first",
    lingering="lingering",
    earned="earned",
    latent="latent",
    guests="guests",
    openings="openings",
    record="record",
)
class Games(NamedTuple):
    """The games in progress, carried from one rollout to the next."""

    # A `BatchState`, or None where worker processes hold the games.
    batch: Any
    memory: Any
    first: Bool[Array, " env"]
    # Ended on the last step, and now showing the final observation before a reset.
    lingering: Bool[Array, " env"]
    earned: Float[Array, " env"]
    latent: Float[Array, "env latent"] | None = None
    guests: Guests | None = None
    openings: Openings | None = None
    # As of the step before.
    record: UInt8[Array, "env seat size"] | None = None


def new_games(
    batch: BatchState | None,
    count: int,
    actor: Actor,
    task: Task,
    key: PRNGKeyArray,
    partners: Partners | None = None,
    opens: bool = False,
) -> Games:
    flags = jnp.zeros(count, bool)
    latent = jnp.zeros((count, task.latents)) if task.latents else None
    guests = partners.arriving(count) if partners else None
    games = Games(batch, actor.blank_memory(count), ~flags, flags, jnp.zeros(count), latent, guests)
    if opens:
        games = games._replace(openings=Openings.blank(count, task.spec.actions))
    return with_new_draws(games, task.spec.agents, key)


def with_new_draws(games: Games, agents: int, key: PRNGKeyArray) -> Games:
    """A latent, a partner's seat and an opening for each new episode. `key` may be a used one."""
    if games.openings is not None:
        games = games._replace(openings=games.openings.stepped(games.first, key))
    if games.guests is not None:
        games = games._replace(guests=reseated(games.guests, games.first, agents, key))
    if games.latent is None:
        return games
    count, size = games.latent.shape
    drawn = jax.random.randint(jax.random.fold_in(key, _LATENT_STREAM), (count,), 0, size)
    return games._replace(
        latent=jnp.where(games.first[:, None], jax.nn.one_hot(drawn, size), games.latent)
    )


def account(
    games: Games,
    outcome: Outcome,
    shaping: Float[Array, " env"] | None = None,
    sees_endings: bool = False,
) -> tuple[Games, tuple]:
    """The games after a step; and its reward, terminated, truncated, played and tally, by game.

    `shaping` is added to the reward to learn from, and not to the tally.
    """
    played = ~games.lingering
    reward = jnp.where(played, outcome.reward, 0)
    terminated, truncated = played & outcome.terminated, played & outcome.truncated
    ended, earned = terminated | truncated, games.earned + reward
    tally = EpisodeStats(ended, ended & outcome.won, jnp.where(ended, earned, 0))
    first, lingering = (
        (games.lingering, ended) if sees_endings else (terminated | games.lingering, truncated)
    )
    games = games._replace(first=first, lingering=lingering, earned=jnp.where(ended, 0, earned))
    if shaping is not None:
        reward += jnp.where(played, shaping, 0)
    return games, (reward, terminated, truncated, played, tally)


def learners_view(shown: View, games: Games, opening_share: Array | float) -> View:
    return narrowed(without_guests(shown, games.guests), games.openings, opening_share)


def _shared_out(games: Games) -> Games:
    state = games.batch
    state = state._replace(games=split(state.games, -1), clock=split(state.clock, 0))
    return split(games._replace(batch=None), 0)._replace(batch=state)


def roll_out(
    batch: Batch,
    preprocessor: Preprocessor,
    act: Act,
    games: Games,
    length: int,
    key: PRNGKeyArray,
    shaping_share: Array | float = 1.0,
    sees_endings: bool = False,
    partners: Partners | None = None,
    opening_share: Array | float = 0.0,
) -> tuple[Games, Trajectory, EpisodeStats]:
    def look(games: Games) -> tuple[View, Array | None]:
        view = preprocessor.look(batch.rules, games.batch.games, games.first)
        return preprocessor.recalled(view._replace(latent=games.latent), games.record)

    def step(games: Games, key: PRNGKeyArray) -> tuple[Games, tuple]:
        games = _shared_out(games)
        shown, kept = split(look(games), 0)
        view = learners_view(shown, games, opening_share)
        actions, memory, extras = act(view, games.memory, key)
        played = actions
        if partners and games.guests:
            played, guests = partners.joined(shown, games.guests, actions, key)
            games = games._replace(guests=guests)
        state, outcome = batch.advance(games.batch, preprocessor.team_actions(shown, played))
        rules = batch.rules
        shaping = rules.shaping(state.games) if isinstance(rules, ShapesReward) else None
        shaping = None if shaping is None else shaping_share * shaping
        games, record = account(games, outcome, shaping, sees_endings)
        games = games._replace(batch=batch.restart(state, games.first), memory=memory, record=kept)
        games = with_new_draws(games, batch.spec.agents, key)
        return _shared_out(games), (view, extras, actions, *record)

    memory = games.memory
    games, (views, extras, *steps, tally) = jax.lax.scan(step, games, jax.random.split(key, length))
    last = learners_view(look(games)[0], games, opening_share)
    views = jax.tree.map(lambda rows, row: jnp.concatenate([rows, row[None]]), views, last)
    return games, Trajectory._make([views, *steps, extras, memory]), jax.tree.map(jnp.sum, tally)

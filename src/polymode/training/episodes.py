"""Playing whole episodes with a trained actor."""

from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from numpy.typing import NDArray

from polymode.envs.base import Behaviour, Environment
from polymode.envs.batching import Batch, BatchState
from polymode.nets.actor import Lineup
from polymode.randomness import new_key
from polymode.training.seating import Seating

GAMES_AT_ONCE = 1024


@dataclass(frozen=True)
class Episodes:
    returns: NDArray[np.float64]
    lengths: NDArray[np.int32]
    wins: NDArray[np.bool_] | None
    behaviour: dict[str, tuple[NDArray, NDArray]]
    # [episode, step, agent], and a last axis for an action's parts. It is `Seating.absent` where
    # an agent did not act. Both are kept only on request.
    actions: NDArray | None
    # [episode, step], 0 after the end.
    rewards: NDArray[np.float32] | None
    # Which episodes belong to each mode that the environment can name.
    labels: dict[str, NDArray[np.bool_]] = field(default_factory=dict)
    # What a player that films saw of each episode, from its start to its end.
    films: list[Any] = field(default_factory=list)


class _Playing(NamedTuple):
    step: Array
    batch: BatchState
    memory: Array
    running: Array
    won: Array
    actions: Array
    rewards: Array
    # The games before each step and after the last, time first. None unless filming.
    film: Any


class Player:
    """Gives each game exactly one episode, so that short episodes are not counted more often.

    An episode's film is a batch of `max_steps + 1` games: the state after each number of steps.
    """

    def __init__(self, rules: Environment, seating: Seating, filming: bool = False) -> None:
        self.rules, self.seating, self.filming = rules, seating, filming
        self._play_batch = jax.jit(self._play, static_argnums=(2, 3))

    def play(
        self, actor: Lineup, episodes: int, seed: int, greedy: bool, record: bool = False
    ) -> Episodes:
        rounds = -(-episodes // GAMES_AT_ONCE)
        games = -(-episodes // rounds)
        parts, films = [], []
        for index in range(rounds):
            final, figures = self._play_batch(
                actor, np.array([seed, index], np.uint32), games, greedy
            )
            rewards = np.asarray(final.rewards).T
            log = (np.asarray(final.actions).swapaxes(0, 1), rewards) if record else (None, None)
            returns = rewards.sum(-1, dtype=np.float64)
            parts.append(jax.device_get((returns, final.batch.clock, final.won, figures, log)))
            films += _by_game(final.film, games) if self.filming else []
        returns, lengths, wins, (behaviour, labels), log = jax.tree.map(
            lambda *arrays: np.concatenate(arrays)[:episodes], *parts
        )
        log = jax.tree.map(lambda array: array[:, : lengths.max()], log)
        wins = wins if self.rules.spec.has_wins else None
        actions, paid = log
        return Episodes(returns, lengths, wins, behaviour, actions, paid, labels, films[:episodes])

    def _play(
        self, actor: Lineup, seed_and_round: Array, games: int, greedy: bool
    ) -> tuple[_Playing, tuple[Behaviour, dict[str, Array]]]:
        batch, spec = Batch(self.rules, games), self.rules.spec
        key = jax.random.fold_in(new_key(seed_and_round[0]), seed_and_round[1])
        start_key, action_key = jax.random.split(key)

        def step(now: _Playing) -> _Playing:
            view = self.seating.look(self.rules, now.batch.games, jnp.full(games, now.step == 0))
            key = jax.random.fold_in(action_key, now.step)
            chosen, memory = actor.play(view, now.memory, key, greedy)
            actions = self.seating.team_actions(view, chosen)
            running = view._replace(legal=view.legal & now.running[:, None, None])
            logged = self.seating.logged(running, chosen)
            after, outcome = batch.advance(now.batch, actions)

            def if_running(new: Any, old: Any) -> Any:
                return jax.tree.map(lambda a, b: jnp.where(now.running, a, b), new, old)

            # A finished game stays as it ended, for its behaviour figures.
            games_now, clock = if_running(after[:2], now.batch[:2])
            return _Playing(
                now.step + 1,
                BatchState(games_now, clock, after.key),
                memory,
                now.running & ~(outcome.terminated | outcome.truncated),
                now.won | (now.running & outcome.won),
                now.actions.at[now.step].set(logged),
                now.rewards.at[now.step].set(if_running(outcome.reward, 0)),
                jax.tree.map(lambda film, x: film.at[now.step + 1].set(x), now.film, games_now)
                if self.filming
                else None,
            )

        shape = spec.max_steps, games, spec.agents, *spec.action_shape
        dealt, frames = batch.start(start_key), spec.max_steps + 1
        filmed = dealt.games if self.filming else None
        start = _Playing(
            jnp.int32(0),
            dealt,
            self.seating.blank_memory(games, actor.memory_size),
            jnp.ones(games, bool),
            jnp.zeros(games, bool),
            jnp.full(shape, self.seating.absent, spec.action_dtype),
            jnp.zeros((spec.max_steps, games)),
            jax.tree.map(lambda x: jnp.broadcast_to(x, (frames, *x.shape)), filmed),
        )
        final = jax.lax.while_loop(lambda now: now.running.any(), step, start)
        ended = final.batch.games
        return final, (self.rules.behaviour(ended), self.rules.label(ended))


def _by_game(film: Any, games: int) -> list[Any]:
    def time_last(leaf: Array) -> Any:
        # NumPy slices faster, but cannot hold a random key.
        array = leaf if jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key) else np.asarray(leaf)
        return array.transpose(leaf.ndim - 1, *range(1, leaf.ndim - 1), 0)

    film = jax.tree.map(time_last, film)
    return [jax.tree.map(itemgetter(game), film) for game in range(games)]

"""Hanabi as an environment: the rules, plus chance and observations."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int, PRNGKeyArray

from polymode.envs.base import Behaviour, Environment, ending
from polymode.envs.hanabi import deck, observation, rules
from polymode.envs.hanabi.bits import stored, word
from polymode.envs.hanabi.features import CardFeatures
from polymode.envs.hanabi.painter import HanabiPainter
from polymode.envs.hanabi.rules import Game
from polymode.envs.hanabi.sizes import FACES, PERFECT_SCORE, STATUSES, Sizes
from polymode.errors import UsageError
from polymode.types import Observation, Outcome, Spec


class Hanabi(Environment[Game]):
    """The full game. A third mistake or an illegal move ends it with a score of 0."""

    painter = HanabiPainter
    rules_on_any_action = True

    def __init__(self, players: int = 2) -> None:
        if not isinstance(players, int) or not 2 <= players <= 5:
            raise UsageError(f"Hanabi takes 2 to 5 players, not {players!r}.")
        self.sizes = sizes = Sizes(players)
        self.features = CardFeatures(sizes)
        self.spec = Spec(
            action_counts=(sizes.actions,) * players,
            obs_size=sizes.observation,
            state_size=sizes.observation + sizes.hand * (FACES + STATUSES),
            max_steps=sizes.longest_game,
            turn_based=True,
            hidden_size=sizes.hand * STATUSES,
        )

    def reset(self, key: PRNGKeyArray, games: int) -> Game:
        def take(undealt: deck.Pile, noise: Array) -> tuple[deck.Pile, deck.Cards]:
            card = deck.pick(undealt, noise)
            return undealt & ~deck.only(card), card

        noise = jax.random.bits(key, (self.sizes.players * self.sizes.hand, games), jnp.uint32)
        undealt, cards = jax.lax.scan(take, deck.full(games), noise)
        return rules.deal(self.sizes, cards, undealt)

    def step(
        self, state: Game, actions: Int[Array, "env agent"], key: PRNGKeyArray
    ) -> tuple[Game, Outcome]:
        action = jnp.take_along_axis(actions, state.mover[:, None], axis=1)[:, 0]
        drawn = deck.pick(state.undealt, jax.random.bits(key, action.shape, jnp.uint32))
        after = stored(rules.move(self.sizes, state, *stored((action, drawn))))
        return after, ending(rules.score(after) - rules.score(state), rules.is_over(after))

    def observe(self, state: Game) -> Observation:
        players = self.sizes.players
        seat = (jnp.arange(players) - state.mover[:, None]) % players
        return observation.observe(self.sizes, state, word(seat))

    def observe_mover(self, state: Game) -> tuple[Observation, Int[Array, " env"]]:
        return observation.observe(self.sizes, state, None), state.mover

    def behaviour(self, state: Game) -> Behaviour:
        games = jnp.ones(state.lives.shape, jnp.float32)
        return {
            "perfect_share": (games * (rules.score(state) == PERFECT_SCORE), games),
            "bomb_share": (games * (state.lives == 0), games),
        }

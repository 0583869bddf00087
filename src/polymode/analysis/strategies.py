"""How policies spread over the joint actions of a one-step game, computed exactly."""

from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import combinations
from math import prod
from os import PathLike

import numpy as np
from numpy.typing import NDArray
from scipy.special import entr

from polymode.analysis.estimates import Measure
from polymode.analysis.findings import Strategy
from polymode.analysis.games import one_step_game
from polymode.analysis.probabilities import UNCHOSEN, ActionProbabilities
from polymode.envs.matrix.table import MAX_CELLS, PayoffTable
from polymode.errors import UsageError
from polymode.nets.actors.base import Actor
from polymode.play.policy import open_policy

# A mode is covered if it gets this much of the chance that an even spread over all would give it.
COVERED_SHARE = 0.1
MAX_KEPT_CELLS = 256**2
# With a random order, an agent is asked about every way in which any others may have chosen.
MAX_QUESTIONS = 500_000

# An agent, and the agents that have chosen before it.
Turn = tuple[int, frozenset[int]]


def can_list(chances: ActionProbabilities, actor: Actor) -> bool:
    counts = chances.rules.spec.action_counts
    questions = sum(prod(n + 1 for n in counts) // (own + 1) for own in counts)
    return prod(counts) <= MAX_CELLS and (questions <= MAX_QUESTIONS or not chances.shuffles(actor))


class PolicyTable:
    """A policy written out: each agent's chances after everything that it may have heard."""

    def __init__(self, chances: ActionProbabilities, actor: Actor) -> None:
        self.counts = chances.rules.spec.action_counts
        self.shuffles, self.hears = chances.shuffles(actor), actor.autoregressive
        self._chances, self._actor = chances, actor

    def at(self, turn: Turn) -> NDArray[np.float64]:
        """An axis for each agent, of length 1 for those whose action does not matter."""
        return self._tables[turn if self.hears else (turn[0], frozenset())]

    def joint(self) -> NDArray[np.float64]:
        return _play_out(self.counts, self.shuffles, self.at)[frozenset(range(len(self.counts)))]

    def strategy(self, table: PayoffTable) -> Strategy:
        agents = len(self.counts)
        reached = _play_out(self.counts, self.shuffles, self.at)
        entropies = np.zeros(agents)
        for turn in _turns(agents, self.shuffles):
            place = len(turn[1])
            weight = 1 / (agents - place) if self.shuffles else 1
            entropies[place] += weight * (reached[turn[1]] * entr(self.at(turn))).sum()
        joint = reached[frozenset(range(agents))]
        winning = joint[table.optimal]
        scores = {
            "return": (joint * table.payoff).sum(),
            "win_rate": winning.sum(),
            "modes_covered": (winning >= COVERED_SHARE / len(winning)).sum(),
            "effective_modes": effective_modes(winning),
        }
        return Strategy(
            {name: Measure(float(value)) for name, value in scores.items()},
            tuple(map(Measure, entropies.tolist())),
            joint if joint.size <= MAX_KEPT_CELLS else None,
        )

    def mixed_with(self, other: "PolicyTable") -> NDArray[np.float64]:
        """The joint chances, averaged over the splits that `MixedActor` draws."""
        agents, listeners = len(self.counts), [own for own in (self, other) if own.hears]
        shuffles = bool(listeners) and all(own.shuffles for own in listeners)

        # Each agent is asked once, so a coin for where it comes from averages its chances.
        def by_coin(turn: Turn) -> NDArray[np.float64]:
            return (self.at(turn) + other.at(turn)) / 2 if turn[0] else self.at(turn)

        everyone, splits = frozenset(range(agents)), 2 ** (agents - 1)
        any_split, unmixed = (_play_out(self.counts, shuffles, at) for at in (by_coin, self.at))
        return ((splits * any_split[everyone] - unmixed[everyone]) / (splits - 1)).clip(0)

    @cached_property
    def _tables(self) -> dict[Turn, NDArray[np.float64]]:
        counts, agents = self.counts, range(len(self.counts))
        turns: list[Turn] = [(agent, frozenset()) for agent in agents]
        if self.hears:
            turns = list(_turns(len(counts), self.shuffles))
        shapes = [
            [counts[other] if other in before else 1 for other in agents] for _, before in turns
        ]
        sizes = list(map(prod, shapes))
        heard = [
            np.where(
                [other in before for other in agents],
                np.indices(shape, np.int32).reshape(len(counts), -1).T,
                UNCHOSEN,
            )
            for (_, before), shape in zip(turns, shapes, strict=True)
        ]
        seats = np.repeat([agent for agent, _ in turns], sizes)
        answers = self._chances.given(self._actor, seats, np.concatenate(heard))
        parts = np.split(answers, np.cumsum(sizes)[:-1])
        return {
            turn: part[:, : counts[turn[0]]].reshape(*shape, -1).swapaxes(turn[0], -1)[..., 0]
            for turn, shape, part in zip(turns, shapes, parts, strict=True)
        }


def _turns(agents: int, shuffles: bool) -> Iterator[Turn]:
    for place in range(agents):
        for before in combinations(range(agents if shuffles else place), place):
            for agent in range(agents) if shuffles else [place]:
                if agent not in before:
                    yield agent, frozenset(before)


def _play_out(
    counts: tuple[int, ...], shuffles: bool, at: Callable[[Turn], NDArray]
) -> dict[frozenset[int], NDArray[np.float64]]:
    """For each set of agents, the chance that they choose first and take each of their actions."""
    agents = len(counts)
    reached: dict[frozenset[int], NDArray[np.float64]] = {frozenset(): np.ones([1] * agents)}
    for agent, before in _turns(agents, shuffles):
        is_next = 1 / (agents - len(before)) if shuffles else 1
        chance = reached[before] * is_next * at((agent, before))
        reached[before | {agent}] = reached.get(before | {agent}, 0) + chance
    return reached


def joint_probabilities(run: str | PathLike[str], actions: NDArray | None = None) -> NDArray:
    """The chance of each row of `actions [row, agent]`; by default, of every cell."""
    policy = open_policy(run)
    if policy._preprocessor.latents:
        raise UsageError(f"{policy.method} draws a latent, so its joint actions are only sampled.")
    game, actor = one_step_game(policy.env, policy._config.rules()), policy._actor
    chances = ActionProbabilities(game, policy._preprocessor)
    if actions is not None and not chances.shuffles(actor):
        return chances.along(actor, actions, np.indices(actions.shape)[1])
    if not can_list(chances, actor):
        raise UsageError(f"{policy.env} has too many joint actions to list their probabilities.")
    joint = PolicyTable(chances, actor).joint()
    return joint if actions is None else joint[tuple(actions.T)]


def effective_modes(winning: NDArray) -> float:
    """exp(entropy) of the winning joint actions, from their probabilities or counts."""
    shares = winning[winning > 0] / winning.sum()
    return float(np.exp(-(shares * np.log(shares)).sum())) if shares.size else 0.0

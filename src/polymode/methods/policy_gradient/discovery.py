"""PPO for one policy that holds many strategies, behind a draw that the team shares."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray
from numpy.random import Generator

from polymode.methods.base import Metrics
from polymode.methods.ops.crowding import (
    WEIGHTS,
    EpisodeTracker,
    Signatures,
    centred,
    likeness,
    on_few,
    signature_sizes,
    variances_of,
)
from polymode.methods.ops.flows import cost_of_following
from polymode.methods.ops.moments import masked_mean
from polymode.methods.ops.optimising import with_optimiser
from polymode.methods.policy_gradient.events_settings import EventsSettings
from polymode.methods.policy_gradient.learners import Learners
from polymode.methods.policy_gradient.ppo import PPO, Minibatch, PPOState
from polymode.methods.settings import WEIGHT, about, is_off, tunable
from polymode.nets.actors.stochastic import Choice, StochasticActor
from polymode.nets.actors.strategies import StrategyActor
from polymode.stored import stored_as
from polymode.types import Task, Trajectory, View

# A run has this many equal rounds. The first few are one, in which the task itself is learned.
ROUNDS, FIRST_ROUNDS = 12, 4
# The share of a round after which the bonus is gone, so that reviews see strategies at their best.
FADED = 0.7
# Rounds, and how far the learning rate and the entropy bonus have fallen by then. They fall slowly
# in between, or strategies that restart late could not learn.
SCHEDULE = (0, 0), (FIRST_ROUNDS, 1 / 3), (ROUNDS - 1, 1 / 2), (ROUNDS, 1)
# A settled strategy crowds its mode as much as this many others would.
SETTLED_WEIGHT = 10.0
# The least share of the episodes that the settled play. With less, the network forgets them.
REHEARSED = 0.25
# The latest episodes of each strategy, which new ones are compared with. Their mean would not do:
# conventions that permute their signals have the same one.
REMEMBERED = 12
# Where chance makes a strategy's own episodes unlike, likeness counts for more, up to this factor.
MOST_AMPLIFIED = 10.0
# Of a feature in which the strategies do not differ, beside 1 for one that tells them apart.
LEAST_RELEVANCE = 0.1
# Of the pay for playing like its own earlier episodes, so that a strategy keeps to one mode.
LOYALTY = 0.5


class DiscoverSettings(EventsSettings, frozen=True, kw_only=True):
    strategies: Annotated[int, about("strategies that the policy holds", ge=1, le=1024)] = 64
    crowding: Annotated[
        float,
        tunable("cost of ending as other strategies do, over the gain of good play", **WEIGHT),
    ] = 0.3
    tolerance: Annotated[
        float, about("share of the best return that a kept strategy may lack", gt=0, le=1)
    ] = 0.05
    separate: Annotated[
        bool, about("a learner for each strategy, where one would learn a single routine for all")
    ] = False

    @property
    def first_rounds(self) -> int:
        """These pass without a review. A new network or a new skill needs a long round."""
        return ROUNDS - 1 if self.separate or not is_off(self.events) else FIRST_ROUNDS

    @property
    def latents(self) -> int:
        return self.strategies

    @property
    def sees_endings(self) -> bool:
        return True


@stored_as(tracker="tracker", recent="recent", counts="counts", settled="settled")
class Population(NamedTuple):
    tracker: EpisodeTracker
    # The signatures of each strategy's latest episodes, in a ring; and how many it has played.
    recent: tuple[Float[Array, "strategy episode feature"], ...]
    counts: Int[Array, " strategy"]
    # Those that held a mode of their own at the last review. They learn from the return alone.
    settled: Bool[Array, " strategy"]

    def reordered(self, order: np.ndarray, settled: np.ndarray) -> "Population":
        """A copy inherits the episodes that it is paid to be loyal to. The unsettled have none."""
        recent = tuple(jnp.asarray(np.asarray(ring)[order]) for ring in self.recent)
        counts = jnp.asarray(np.asarray(self.counts)[order] * settled)
        return self._replace(recent=recent, counts=counts, settled=jnp.asarray(settled))


class Discover(PPO[DiscoverSettings]):
    """Strategies pay for crowding one another. Reviews keep one a mode, and restart the rest."""

    Settings = DiscoverSettings
    groups = ("pg", "discover")

    def __init__(self, task: Task, settings: DiscoverSettings) -> None:
        super().__init__(task, settings)
        self._learners = Learners(task, settings) if settings.separate else None

    def new_actor(self, rng: Generator) -> StrategyActor:
        return StrategyActor(self.task, self.network_config(), rng)

    def new_model(self, rng: Generator) -> tuple[Any, Any]:
        return self._learners.new_model(rng) if self._learners else super().new_model(rng)

    def init(self, model: tuple, example: View) -> PPOState:
        count = self.settings.strategies
        population = Population(
            EpisodeTracker.empty(self.task, self.settings.num_envs),
            tuple(jnp.zeros((count, REMEMBERED, size)) for size in signature_sizes(self.task)),
            jnp.zeros(count, jnp.int32),
            jnp.zeros(count, bool),
        )
        init = self._learners.init if self._learners else super().init
        events = self.settings.new_events(self.task)
        return init(model, example)._replace(diversity=population, events=events)

    def act(
        self, state: PPOState, view: View, memory: Any, key: PRNGKeyArray, progress: Array
    ) -> tuple[Array, Any, Choice]:
        if self._learners:
            return self._learners.act(state, view, memory, key)
        return super().act(state, view, memory, key, progress)

    def update(
        self, state: PPOState, trajectory: Trajectory, key: PRNGKeyArray, progress: Array
    ) -> tuple[PPOState, Metrics]:
        rounds, metrics = progress * ROUNDS, {}
        if self._learners:
            trajectory = self._learners.labelled(trajectory)
        else:
            progress = jnp.interp(rounds, *np.array(SCHEDULE, np.float32).T)
        if not is_off(self.settings.crowding) or state.events is not None:
            state, cost = self._costs(state, trajectory, rounds)
            trajectory = trajectory._replace(rewards=trajectory.rewards - cost)
            # Its size, because the costs are centred.
            metrics = {"crowding_cost": masked_mean(jnp.abs(cost), trajectory.played)}
        update = self._learners.update if self._learners else super().update
        state, own = update(state, trajectory, key, progress)
        return state, own | metrics

    def actor_loss(
        self, actor: StochasticActor, samples: Minibatch, memory: Any, progress: Array
    ) -> tuple[Array, Metrics]:
        # Falling with the learning rate, the entropy bonus would leave some slips in for good.
        polishing = progress > SCHEDULE[-2][1]
        return super().actor_loss(actor, samples, memory, jnp.where(polishing, 1, progress))

    def _costs(self, state: PPOState, steps: Trajectory, rounds: Array) -> tuple[PPOState, Array]:
        """What each row's reward loses. The part for crowding fades out within each round."""
        first, population = self.settings.first_rounds, state.diversity
        phase = jnp.where(rounds < first, rounds / first, rounds % 1)
        weight = self.settings.crowding * jnp.maximum(1 - phase / FADED, 0)
        cost = weight * cost_of_following(steps) if self._learners else jnp.zeros(())
        if self._learners and state.events is None:
            return state, cost
        tracker, signatures = population.tracker.followed(self.task, steps)
        gain, population = tracker.gain(self.settings.gamma), population._replace(tracker=tracker)
        if not self._learners:
            population, crowding = jax.lax.cond(
                signatures.ended.any(),
                lambda own: self._crowding(own, steps, signatures),
                lambda own: (own, jnp.zeros(signatures.ended.shape)),
                population,
            )
            cost = weight * gain * crowding
        if state.events is not None:
            events, more = state.events.costs(steps, signatures, LOYALTY)
            more *= self.settings.events_weight(events, rounds / ROUNDS)
            state, cost = state._replace(events=events), cost + gain * more
        return state._replace(diversity=population), cost

    def _crowding(
        self, population: Population, steps: Trajectory, signatures: Signatures
    ) -> tuple[Population, Array]:
        """For each episode that ends, how many other strategies play like it, as a logarithm."""
        assert steps.views.latent is not None
        parts, ended, quality = signatures
        counted = ended.ravel()
        own = steps.views.latent[:-1].reshape(len(counted), -1) * counted[:, None]
        strategy, ranks = own.argmax(-1), own.cumsum(0).astype(jnp.int32)
        counts, rank = population.counts + ranks[-1], (ranks * own).sum(-1).astype(jnp.int32)
        latest = counted & (rank > ranks[-1, strategy] - REMEMBERED)
        slot = jnp.where(latest, (population.counts[strategy] + rank - 1) % REMEMBERED, REMEMBERED)
        filled = jnp.arange(REMEMBERED) < counts[:, None]
        shares = filled / jnp.maximum(filled.sum(-1, keepdims=True), 1)
        presence = jnp.where(population.settled, SETTLED_WEIGHT, 1)

        recent, (crowding, loyalty) = [], jnp.zeros((2, len(counted)))
        for part, ring, weight in zip(parts, population.recent, WEIGHTS, strict=True):
            rows = part.reshape(len(counted), -1)
            recent.append(ring := ring.at[strategy, slot].set(rows, mode="drop"))
            variances, centres = variances_of(rows, counted), (shares[..., None] * ring).sum(1)
            # What varies with the start, and not with the strategy, says nothing of modes.
            relevance = jnp.minimum(variances_of(centres, counts > 0) / (variances + 1e-20), 1)
            near = on_few(partial(_near, ring, shares, variances, relevance), rows, counted)
            usual = jnp.maximum(masked_mean((near * own).sum(-1), counted), 1 / MOST_AMPLIFIED)
            crowding += weight * jnp.log1p((near * (1 - own)) @ presence / usual)
            loyalty += weight * jnp.log(jnp.maximum((near * own).sum(-1), 1 / REMEMBERED))

        # Failing in a new way earns nothing.
        quality = quality.ravel()
        crowding = centred(crowding, quality * (own @ ~population.settled))
        crowding -= LOYALTY * centred(loyalty, quality)
        after = population._replace(recent=tuple(recent), counts=counts)
        return after, crowding.reshape(ended.shape)

    def restarted_around(self, state: PPOState, kept: Sequence[int], rng: Generator) -> PPOState:
        """Those `kept` are settled, with copies if they are few. Every other one begins anew."""
        order = np.arange(count := self.settings.strategies)
        copies = np.setdiff1d(order, kept)[: max(int(REHEARSED * count) - len(kept), 0)]
        order[copies] = np.resize(kept, len(copies))
        settled = np.isin(order, kept)
        model: Any = state.actor.model
        model = model.reordered(order).restarted_around(np.flatnonzero(settled), rng)
        population = state.diversity.reordered(order, settled)
        return state._replace(actor=state.actor._replace(model=model), diversity=population)

    def reduced_to(self, state: PPOState, kept: Sequence[int]) -> PPOState:
        """Those `kept` come first, and the other strategies repeat them."""
        order = np.resize(kept, self.settings.strategies)
        population = state.diversity.reordered(order, np.ones(len(order), bool))
        events = state.events and state.events.reordered(order)
        if self._learners:
            state = self._learners.reordered(state, order)
            return state._replace(diversity=population, events=events)
        model: Any = state.actor.model
        # The optimiser's moments belong to the strategies that stood in these places before.
        actor = with_optimiser(model.reordered(order.tolist()))
        return state._replace(actor=actor, diversity=population, events=events)


def _near(ring: Array, shares: Array, variances: Array, relevance: Array, rows: Array) -> Array:
    """For each row, its mean likeness to each strategy's latest episodes."""
    near = likeness(rows, ring.reshape(-1, rows.shape[-1]), variances, LEAST_RELEVANCE + relevance)
    return (near.reshape(len(rows), *shares.shape) * shares).sum(-1)

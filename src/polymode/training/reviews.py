"""Counting the modes of a run as it trains, and restarting the spare strategies of `discover`."""

from collections.abc import Callable

import numpy as np

from polymode.envs.pool.hosted import Hosted
from polymode.methods.policy_gradient.discovery import ROUNDS, Discover
from polymode.nets.actors.latent import each_strategy
from polymode.play.grouping.episodes import group_episodes
from polymode.play.grouping.grouping import group, trial_episodes
from polymode.play.grouping.trials import Member, Trials
from polymode.play.wrappers import playable
from polymode.runs.config import RunConfig
from polymode.training.program import Program, TrainState

# Until the last round, a strategy that is still learning keeps its mode if it lacks no more than
# this share of the best one's gain.
STILL_LEARNING = 0.2
# A shorter run would spend more time on counting than on learning.
FEWEST_STEPS = 20_000


def rounds_of(program: Program, total: int) -> int:
    """Each round ends with a review."""
    if isinstance(program.method, Discover):
        return ROUNDS
    # It was paid to spread over the modes, so it should say if it did not.
    return int(program.sees_endings and not program.partners and total >= FEWEST_STEPS)


def reviewed(
    program: Program, state: TrainState, config: RunConfig, interrupted: Callable[[], bool]
) -> tuple[TrainState, int | None]:
    """The state after the review that is due, if any, and how many modes that found."""
    method, done = program.method, min(program.steps(state) * ROUNDS // config.steps, ROUNDS)
    if not isinstance(method, Discover):
        member = Member(playable(program.preprocessor, program.actor(state)), program.preprocessor)
        sampled = group_episodes(program.plain_player(), [member], 0, interrupted)
        return state, None if sampled is None else len(sampled.grouping.modes)
    if done < method.settings.first_rounds:
        return state, None
    learner, updates = state.learner, int(state.position.updates)
    length = float(learner.diversity.tracker.length) or config.spec.max_steps
    episodes = trial_episodes(length, isinstance(program.player.rules, Hosted))
    trials = Trials(program.plain_player(), episodes, updates, interrupted=interrupted)
    actors = each_strategy(playable(program.preprocessor, program.actor(state)))
    samples = [trials.sample(Member(actor, program.preprocessor)) for actor in actors]
    found = group(
        trials,
        samples,
        trials.at_random(samples[0].member),
        method.settings.tolerance,
        admitted=STILL_LEARNING if done < ROUNDS else None,
    )
    # Strategies that were paid to differ in their events stay, even within one mode.
    leaders = learner.events.unlike if learner.events else lambda mode: mode[:1]
    kept = [strategy for mode in found.modes for strategy in leaders(mode)]
    if kept and done >= ROUNDS - 1:
        learner = method.reduced_to(learner, kept)
    elif kept:
        rng = np.random.default_rng([config.seed, updates])
        learner = method.restarted_around(learner, kept, rng)
    return state._replace(learner=learner), len(kept)

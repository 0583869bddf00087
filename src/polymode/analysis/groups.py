"""The modes among some runs: among their strategies, their seeds or their sampled episodes."""

from collections.abc import Sequence
from math import isqrt
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from polymode.analysis.findings import Groups, Mode
from polymode.analysis.strategies import COVERED_SHARE
from polymode.envs.matrix.table import PayoffTable
from polymode.envs.pool.hosted import Hosted
from polymode.methods.ops.crowding import WEIGHTS
from polymode.nets.actors.latent import each_strategy
from polymode.play.episodes import Player
from polymode.play.grouping.episodes import group_episodes
from polymode.play.grouping.grouping import TOLERANCE, Grouping, group, path_ranges, trial_episodes
from polymode.play.grouping.trials import Member, Sample, Trials
from polymode.play.policy import Policy
from polymode.play.staging import Source, Staging
from polymode.play.wrappers import unwrapped

MAX_CROSSED = 50
# Cross-play among modes plays no more steps than this, one after another.
CROSS_PLAY_STEPS = 20_000

Owner = tuple[int, int | None]


class Replay(NamedTuple):
    """What it takes to play one episode of a mode."""

    member: Member
    seed: int
    staging: Staging | None


class Grouped(NamedTuple):
    groups: Groups
    # One for each mode.
    replays: list[Replay]


def group_runs(
    player: Player,
    policies: Sequence[Policy],
    members: Sequence[Member],
    seed: int,
    greedy: bool,
    crossed: bool,
) -> Grouped | None:
    """`player` is as `Trials` needs it, and `members` are the policies' own teams."""
    held = any(policy.strategies for policy in policies)
    # One policy can play several modes only if its agents agree on one as they go.
    if not held and not greedy and (len(members) == 1 or any(map(_listens, policies))):
        found = group_episodes(player, members, seed)
        if found is not None:
            owners: list[Owner] = [(n % len(members), None) for n in range(len(found.samples))]
            return _grouped("episodes", *found, owners, crossed)
        if len(members) == 1:
            return None

    owners = [(run, own) for run, policy in enumerate(policies) for own in _different(policy)]
    actors = [each_strategy(member.actor) for member in members]
    teams = [members[run]._replace(actor=actors[run][own or 0]) for run, own in owners]
    hosted = isinstance(player.rules, Hosted)
    trials = Trials(player, trial_episodes(player.rules.spec.max_steps, hosted), seed, greedy)
    samples = [trials.sample(team) for team in teams]
    tolerance = getattr(policies[0]._config.settings, "tolerance", TOLERANCE) if held else TOLERANCE
    grouping = group(trials, samples, trials.at_random(teams[0]), tolerance)
    return _grouped("strategies" if held else "runs", trials, samples, grouping, owners, crossed)


def group_joints(
    table: PayoffTable, joints: Sequence[NDArray], members: Sequence[Member], seed: int
) -> Grouped:
    """Exactly, in a one-step game: a mode is an optimal joint action that some run covers."""
    cells = np.argwhere(table.optimal)
    chances = np.array([joint[table.optimal] for joint in joints])
    covered = chances >= COVERED_SHARE / len(cells)
    found = np.flatnonzero(covered.any(0))
    found = found[np.argsort(-chances.mean(0)[found], kind="stable")]
    marks = cells[found, :, None] == np.arange(max(table.payoff.shape))
    places = _on_a_map(marks.reshape(len(found), -1).astype(float)) if len(found) else []
    modes, replays = [], []
    for at, place in zip(found, places, strict=True):
        runs = np.flatnonzero(covered[:, at]).tolist()
        owners, score = tuple((run, None) for run in runs), float(table.payoff[tuple(cells[at])])
        modes.append(Mode(owners, float(chances[:, at].mean()), score, place))
        actions = cells[at].astype(np.int32)[None, None]
        staging = Staging(np.full(actions.shape, Source.RECORD, np.int8), actions, 0)
        replays.append(Replay(members[runs[0]], seed, staging))
    return Grouped(Groups("joint actions", len(cells), tuple(modes), 0.0, None), replays)


def _listens(policy: Policy) -> bool:
    return policy._actor.autoregressive and not policy.spec.turn_based


def _different(policy: Policy) -> Sequence[int | None]:
    """Its strategies, without those that are copies of an earlier one."""
    if not policy.strategies:
        return [None]
    codes = getattr(unwrapped(policy._actor)[0], "codes", np.arange(policy.strategies))
    return sorted(np.unique(codes, axis=0, return_index=True)[1].tolist())


def _grouped(
    unit: Any,
    trials: Trials,
    samples: list[Sample],
    grouping: Grouping,
    owners: list[Owner],
    crossed: bool,
) -> Grouped:
    episodes = unit == "episodes"
    ordered = sorted(grouping.modes, key=lambda mode: (-len(mode) * episodes, min(mode)))
    leaders = [samples[mode[0]] for mode in ordered]
    places = _on_a_map(_features(leaders)) if leaders else []
    modes = tuple(
        Mode(
            tuple(dict.fromkeys(owners[index] for index in sorted(mode))),
            len(mode) / len(samples),
            float(leader.returns.mean()),
            place,
        )
        for mode, leader, place in zip(ordered, leaders, places, strict=True)
    )
    matrix = _cross_play(trials, leaders, blindly=episodes) if crossed else None
    replays = [Replay(x.member, trials.seed, x.staging() if episodes else None) for x in leaders]
    return Grouped(Groups(unit, len(samples), modes, grouping.margin, matrix), replays)


def _cross_play(trials: Trials, leaders: list[Sample], blindly: bool) -> NDArray | None:
    if len(leaders) < 2 or trials.spec.agents == 1:
        return None
    longest = max(int(leader.lengths.max()) for leader in leaders)
    leaders = leaders[: np.clip(isqrt(CROSS_PLAY_STEPS // longest), 2, MAX_CROSSED)]

    def mean(one: Sample, other: Sample) -> float:
        if one is other:
            return float(one.returns.mean())
        if blindly:
            return float(trials.blindly_mixed(one, other).mean())
        return float(trials.mixed(one.member, other.member).mean())

    return np.array([[mean(one, other) for other in leaders] for one in leaders])


def _features(leaders: list[Sample]) -> NDArray:
    endings = np.array([leader.endings for leader in leaders])
    ranges = np.ptp(np.concatenate([leader.bounds for leader in leaders]), axis=0)
    paths = np.array([leader.paths for leader in leaders]) / path_ranges(leaders)
    parts = endings / np.where(ranges > 0, ranges, np.inf), paths
    weighted = [weight * part for weight, part in zip(WEIGHTS, parts, strict=True)]
    return np.concatenate(weighted, -1).reshape(len(leaders), -1)


def _on_a_map(rows: NDArray) -> list[tuple[float, float]]:
    """Their first two principal components, between -1 and 1."""
    directions, sizes, _ = np.linalg.svd(rows - rows.mean(0), full_matrices=False)
    places = np.pad(directions * sizes, ((0, 0), (0, 2)))[:, :2]
    return [(x, y) for x, y in (places / (np.abs(places).max() or 1)).round(4).tolist()]

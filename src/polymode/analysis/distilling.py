"""`distill`: one mode of an auto-regressive run, as a run whose agents act at once."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.random import default_rng

from polymode.analysis.groups import Replay
from polymode.analysis.modes import survey
from polymode.analysis.teams import members_of, plain_player
from polymode.envs.registry import Env
from polymode.errors import UsageError, whole_number
from polymode.play.episodes import Episodes, Player
from polymode.play.grouping.grouping import trial_episodes
from polymode.play.grouping.trials import Member, Trials
from polymode.play.policy import Policy, open_policy
from polymode.play.run import Location, Run
from polymode.play.staging import Staging
from polymode.play.wrappers import unwrapped
from polymode.runs.config import Origin, RunConfig
from polymode.runs.consent import Consent, GivenCode
from polymode.runs.folder import RunFolder
from polymode.runs.options import plain_keys, read_options, split_options
from polymode.training.distributed.devices import checked_devices
from polymode.training.imitation import Demonstration, cloned
from polymode.training.launch import Start, launch
from polymode.training.preparing import new_program
from polymode.training.warm_start import actor_weights, as_scales

STUDENT = "pg-id"
# Training after the imitation mends its slips. It is short and gentle, so that it keeps the mode.
STEPS_SHARE, LR_SHARE = 0.1, 0.25
BATCHES = 4


def distill(
    run: Location,
    *,
    strategy: int = 0,
    out: Location | None = None,
    steps: int | None = None,
    seed: int = 0,
    config: Location | Mapping[str, Any] | None = None,
    env: Env | None = None,
    overwrite: bool = False,
    quiet: bool = False,
    code: GivenCode = None,
    trust: bool = False,
    **settings: Any,
) -> Run:
    """A pg-id run that imitates one mode of `run`, as `find_modes` numbers them, and then trains.

    `env` stands in for a task that was a Python object. The other arguments are those of `train`.
    """
    consent, folder = Consent(code, trust), RunFolder(run)
    teacher = open_policy(run, consent=consent)
    if not teacher._actor.autoregressive or teacher.spec.turn_based:
        advice = " `--strategy` picks one of its strategies." * bool(teacher.strategies)
        raise UsageError(f"The agents of {folder.path} need no communication as they are.{advice}")
    given = {"seed": seed} | ({} if steps is None else {"steps": steps})
    env_options, options = split_options(
        plain_keys(read_options(config)) | plain_keys(settings) | given
    )
    definition, rules = teacher._config.opened(env, env_options)
    usual = RunConfig.resolve(definition, rules, STUDENT, {})
    own = teacher._config.settings
    gentle = {
        "steps": max(int(STEPS_SHARE * usual.steps), 1),
        "lr": LR_SHARE * usual.settings.lr,
        "entropy": 0.0,
        "opening": 0.0,
        "network": "mlp" if own.network == "mlp" else "gru",
        "features": own.features,
    }
    student = RunConfig.resolve(definition, rules, STUDENT, gentle | options)

    found = survey(run, env=env, consent=consent, options=env_options, crossed=False)
    if found.modes.groups is not None and not found.replays:
        raise UsageError(f"{folder.path} has no mode to distil: it is no better than random play.")
    # Where modes cannot be counted, its likeliest play is the one that can be named.
    number = whole_number("strategy", strategy, 0, max(len(found.replays) - 1, 0))
    (member,) = members_of([teacher])
    with plain_player(rules, [member], own.num_envs).running() as player:
        shown = _demonstrations(player, member, found.replays, number)

    origin = Origin(str(folder.path), teacher.steps, (f"mode {number}",), ("critic",))
    student = replace(student, scales=_scales(teacher), init=origin)
    program = new_program(rules, student, checked_devices(None))
    actor = cloned(student, program.method.new_model(default_rng(student.seed))[0], shown)
    start = Start(actor_weights(student, actor), {}, {folder.path.resolve(): "its teacher"})
    distilled = launch(program, start, out, None, overwrite, quiet)
    assert isinstance(distilled, Run)
    return distilled


def _scales(teacher: Policy) -> Any:
    statistics, scales = unwrapped(teacher._actor)[1], teacher._config.scales
    return scales if statistics is None else as_scales(statistics, scales)


def _demonstrations(
    player: Player, member: Member, replays: list[Replay], number: int
) -> list[Demonstration]:
    """The mode's own episode, and those of the teacher's others that end nearest to it."""
    spec = player.rules.spec
    many = Trials(player, trial_episodes(spec.max_steps, player.pool is not None), 1, not replays)
    if not replays:
        return _filmed(many, member, None)
    one = Trials(player, 1, replays[number].seed)
    shown = _filmed(one, member, replays[number].staging)
    if spec.max_steps == 1:
        return shown
    leaders = [one.sample(member, replay.staging) for replay in replays]
    ranges = np.ptp(np.concatenate([leader.bounds for leader in leaders]), axis=0)
    endings = np.concatenate([leader.endings for leader in leaders])
    starts = []
    for _ in range(BATCHES):
        sample = many.sample(member)
        gaps = np.abs(sample.endings[:, None] - endings) / np.where(ranges > 0, ranges, np.inf)
        gaps = gaps.sum(-1)
        # A tie means that the endings do not tell the modes apart.
        others = np.delete(gaps, number, 1).min(1, initial=np.inf)
        fits = (gaps[:, number] < others) & (sample.returns >= np.quantile(sample.returns, 0.25))
        episodes = _filmed(many, member, sample.staging())
        starts += [episodes[index] for index in np.flatnonzero(fits)]
    # From one start, two ways of playing would leave the agents to guess which the team follows.
    by_start = {episode.obs[0].tobytes(): episode for episode in [*starts, *shown]}
    return list(by_start.values())


def _filmed(trials: Trials, member: Member, staging: Staging | None) -> list[Demonstration]:
    played: Episodes = trials.film(member, staging, lambda games, game, _: games.observe(game)[0])
    assert played.actions is not None
    return [
        Demonstration(np.array(film[:length], np.float32), actions[:length])
        for film, actions, length in zip(played.films, played.actions, played.lengths, strict=True)
    ]

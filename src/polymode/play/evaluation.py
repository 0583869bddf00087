"""Scoring a saved policy."""

import io
from collections.abc import Callable
from inspect import isfunction
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from polymode.envs.family import Definition, Rules
from polymode.envs.registry import Env
from polymode.errors import UsageError, whole_number
from polymode.files import as_path, write_output
from polymode.play.episodes import Episodes, Player
from polymode.play.mixing import MixedActor
from polymode.play.partners import Scripted, ScriptedActor
from polymode.play.policy import Policy, open_policy
from polymode.play.preprocessing import Preprocessor
from polymode.play.scores import summarise
from polymode.play.transfer import fitted
from polymode.randomness import MAX_SEED
from polymode.runs.consent import Consent, GivenCode
from polymode.runs.folder import RunFolder
from polymode.spec import Spec
from polymode.user_code import find_factory, looks_like_code

MAX_EPISODES = 10**8
# A run, a function, or `FILE.py:FUNCTION`.
Partner = str | PathLike[str] | Callable[..., Any]


def new_player(policy: Policy, rules: Rules) -> Player:
    return Player(rules, policy._preprocessor, policy._config.settings.num_envs)


def evaluate(
    run: str | PathLike[str],
    *,
    episodes: int = 1000,
    seed: int = 0,
    greedy: bool = False,
    env: Env | None = None,
    best: bool = False,
    save: str | PathLike[str] | None = None,
    strategy: int | None = None,
    partner: Partner | None = None,
    seat: int | None = None,
    code: GivenCode = None,
    trust: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """Play exactly `episodes` episodes and return what `polymode eval --json` prints.

    `options` replace the environment's saved ones, such as `workers=4` or `env_args={...}`.
    `strategy` plays that one of a `discover` run's. A `partner` takes the agent `seat`, or by
    default one that is drawn for each episode.
    `code` gives classes that the run needs, and `trust` imports whatever it names.
    """
    policy = open_policy(run, best, Consent(code, trust))
    target = None if save is None else as_path("save", save)
    if target is not None and target.suffix.lower() != ".npz":
        raise UsageError(f"Episodes are saved as a .npz file, not as {target}.")
    episodes = whole_number("episodes", episodes, 1, MAX_EPISODES)
    seed = whole_number("seed", seed, 0, MAX_SEED)
    definition, rules = policy._config.opened(env, options)
    policy = fitted(policy, definition, rules.spec).pinned(strategy)
    asked: dict[str, Any] = {} if strategy is None else {"strategy": int(strategy)}
    how = episodes, seed, bool(greedy), target is not None
    if partner is None:
        if seat is not None:
            raise UsageError("seat says where a partner sits, and there is no partner.")
        played = new_player(policy, rules).play(policy._actor, *how)
    else:
        seats = partner_seats(rules.spec, seat)
        played = _with_partner(policy, partner, definition, rules, seats, Consent(code, trust), how)
        asked["partner"] = partner.__name__ if isfunction(partner) else str(partner)
        asked |= {} if seat is None else {"seat": seats[0]}
    if target is not None:
        _save(played, target)
    about: dict[str, Any] = {
        "env": env if isinstance(env, str) else policy.env,
        "method": policy.method,
    }
    about |= asked | {"steps": policy.steps}
    return about | summarise(played) | {"seed": seed, "greedy": greedy}


def partner_seats(spec: Spec, seat: int | None = None) -> tuple[int, ...]:
    if spec.agents < 2:
        raise UsageError("A team of one has no seat for a partner.")
    if seat is None:
        return tuple(range(spec.agents))
    return (whole_number("seat", seat, 0, spec.agents - 1),)


def _with_partner(
    policy: Policy,
    partner: Partner,
    definition: Definition,
    rules: Rules,
    seats: tuple[int, ...],
    consent: Consent,
    how: tuple[int, int, bool, bool],
) -> Episodes:
    spec, own, script = rules.spec, policy._preprocessor, None
    actor: Any
    if callable(partner) or (looks_like_code(partner) and not RunFolder(partner).path.is_dir()):
        script = Scripted(partner if callable(partner) else find_factory(str(partner)), spec, seats)
        actor, theirs = ScriptedActor(script, spec), Preprocessor(spec, None, None, own.mover_only)
    else:
        other = fitted(open_policy(partner, consent=consent), definition, spec)
        actor, theirs = other._actor, other._preprocessor
    plain = Preprocessor(spec, None, None, own.mover_only and theirs.mover_only)
    team = MixedActor((policy._actor, actor), (own, theirs), np.bool_(False), seats)
    player, check = (
        Player(rules, plain, policy._config.settings.num_envs),
        script.check if script else bool,
    )
    played = player.play(team, *how, interrupted=check)
    check()
    return played


def _save(played: Episodes, path: Path) -> None:
    content = io.BytesIO()
    np.savez_compressed(
        content, actions=np.asarray(played.actions), rewards=np.asarray(played.rewards)
    )
    write_output(path, content.getvalue())

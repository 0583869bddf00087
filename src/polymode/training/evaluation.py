"""Scoring a saved policy."""

import io
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from polymode.envs.hosted.environment import Hosted
from polymode.envs.outside import Rules
from polymode.envs.registry import Env
from polymode.errors import UsageError, whole_number
from polymode.randomness import MAX_SEED
from polymode.training.episodes import Episodes, Player
from polymode.training.folder import write_output
from polymode.training.hosted_episodes import HostedPlayer
from polymode.training.policy import Policy, load
from polymode.training.scores import summarise

MAX_EPISODES = 10**8


def new_player(policy: Policy, rules: Rules) -> Player | HostedPlayer:
    if isinstance(rules, Hosted):
        return HostedPlayer(rules, policy._seating, policy._config.settings.num_envs)
    return Player(rules, policy._seating)


def play_episodes(
    policy: Policy,
    episodes: int,
    seed: int = 0,
    greedy: bool = False,
    env: Env | None = None,
    record: bool = False,
    options: Mapping[str, Any] | None = None,
) -> Episodes:
    episodes = whole_number("episodes", episodes, 1, MAX_EPISODES)
    seed = whole_number("seed", seed, 0, MAX_SEED)
    player = new_player(policy, policy._config.rules(env, options))
    return player.play(policy._actor, episodes, seed, bool(greedy), record)


def evaluate(
    run: str | PathLike[str],
    *,
    episodes: int = 1000,
    seed: int = 0,
    greedy: bool = False,
    env: Env | None = None,
    best: bool = False,
    save: str | PathLike[str] | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Play exactly `episodes` episodes and return what `polymode eval --json` prints.

    `options` replace the environment's saved ones, such as `workers=4` or `env_args={...}`.
    """
    policy = load(run, best=best)
    target = None if save is None else Path(save).expanduser()
    if target is not None and target.suffix.lower() != ".npz":
        raise UsageError(f"Episodes are saved as a .npz file, not as {target}.")
    played = play_episodes(policy, episodes, seed, greedy, env, target is not None, options)
    if target is not None:
        _save(played, target)
    about = {"env": env if isinstance(env, str) else policy.env, "method": policy.method}
    return about | {"steps": policy.steps, **summarise(played), "seed": seed, "greedy": greedy}


def _save(played: Episodes, path: Path) -> None:
    content = io.BytesIO()
    np.savez_compressed(
        content, actions=np.asarray(played.actions), rewards=np.asarray(played.rewards)
    )
    write_output(path, content.getvalue())

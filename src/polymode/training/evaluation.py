"""Scoring a saved policy."""

import io
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from polymode.envs.base import Environment
from polymode.errors import UsageError, whole_number
from polymode.randomness import MAX_SEED
from polymode.training.episodes import Episodes, Player
from polymode.training.folder import write_atomically
from polymode.training.policy import Policy, load
from polymode.training.scores import summarise

MAX_EPISODES = 10**8


def play_episodes(
    policy: Policy,
    episodes: int,
    seed: int = 0,
    greedy: bool = False,
    env: str | Environment | None = None,
    record: bool = False,
) -> Episodes:
    episodes = whole_number("episodes", episodes, 1, MAX_EPISODES)
    seed = whole_number("seed", seed, 0, MAX_SEED)
    player = Player(policy._config.rules(env), policy._seating)
    return player.play(policy._actor, episodes, seed, bool(greedy), record)


def evaluate(
    run: str | PathLike[str],
    *,
    episodes: int = 1000,
    seed: int = 0,
    greedy: bool = False,
    env: str | Environment | None = None,
    best: bool = False,
    save: str | PathLike[str] | None = None,
) -> dict[str, Any]:
    """Play exactly `episodes` episodes and return what `polymode eval --json` prints."""
    policy = load(run, best=best)
    target = None if save is None else Path(save).expanduser()
    if target is not None and target.suffix.lower() != ".npz":
        raise UsageError(f"Episodes are saved as a .npz file, not as {target}.")
    played = play_episodes(policy, episodes, seed, greedy, env, record=target is not None)
    if target is not None:
        _save(played, target)
    about = {"env": env if isinstance(env, str) else policy.env, "method": policy.method}
    return about | {"steps": policy.steps, **summarise(played), "seed": seed, "greedy": greedy}


def _save(played: Episodes, path: Path) -> None:
    content = io.BytesIO()
    np.savez_compressed(
        content, actions=np.asarray(played.actions), rewards=np.asarray(played.rewards)
    )
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, content.getvalue())
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}.") from None

"""`analyze`: a one-step game by name, or a run that was trained on one."""

from os import PathLike, fspath
from pathlib import Path

from numpy.typing import ArrayLike

from polymode.analysis.payoff import Analysis, analyze_table
from polymode.envs.family import Rules
from polymode.envs.matrix.files import SUFFIXES, as_table, read_payoff
from polymode.envs.matrix.games import OneStepGame
from polymode.envs.matrix.table import PayoffTable
from polymode.envs.registry import open_environment
from polymode.errors import UsageError


def one_step_game(name: str, rules: Rules) -> OneStepGame:
    if not isinstance(rules, OneStepGame):
        raise UsageError(
            f"{name} is not a one-step game with a payoff table. "
            "Those are xor, permutation:N and matrix:FILE."
        )
    return rules


def analyze(game: str | PathLike[str] | ArrayLike, *, team_reward: str | None = None) -> Analysis:
    """What a one-step game asks of a method, worked out without training.

    `game` is a name such as `xor` or `matrix:game.csv`, the path of a payoff file, an array or
    nested lists. `team_reward`, "mean" or "sum", combines payoffs that are given for each player.
    """
    if isinstance(game, str | PathLike):
        return analyze_table(_named_table(fspath(game), team_reward))
    # A data frame is no array here: its labels would be lost, or read as payoffs.
    if isinstance(game, list | tuple) or hasattr(game, "__array_namespace__"):
        return analyze_table(as_table(game, team_reward))
    raise UsageError(
        "A game is a name such as 'xor', the path of a payoff file, an array or nested lists, "
        f"not {type(game).__name__}."
    )


def _named_table(name: str, team_reward: str | None) -> PayoffTable:
    family, _, argument = name.partition(":")
    suffix = Path(name).suffix.lower()
    # Read directly: analysis is in float64, so the limits of training do not apply.
    if family.lower() == "matrix" and argument:
        return read_payoff(argument, team_reward)
    if (suffix in SUFFIXES and not argument) or (suffix and Path(name).is_file()):
        return read_payoff(name, team_reward)
    table = one_step_game(name, open_environment(name)[1]).table()
    if team_reward is not None:
        raise UsageError(f"{name} has one reward already. team_reward is for payoff files.")
    return table

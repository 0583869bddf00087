"""`analyze`: a one-step game by name, or a run that was trained on one."""

from os import PathLike, fspath
from pathlib import Path

from polymode.analysis.payoff import Analysis, analyze_table
from polymode.envs.family import Rules
from polymode.envs.matrix.files import read_payoff
from polymode.envs.matrix.games import OneStepGame
from polymode.envs.registry import open_environment
from polymode.errors import UsageError


def one_step_game(name: str, rules: Rules) -> OneStepGame:
    if not isinstance(rules, OneStepGame):
        raise UsageError(
            f"{name} is not a one-step game with a payoff table. "
            "Those are xor, permutation:N and matrix:FILE."
        )
    return rules


def analyze(game: str | PathLike[str]) -> Analysis:
    """What a one-step game asks of a method, worked out without training.

    `game` is a name such as `xor` or `matrix:game.csv`, or just the path of a payoff file.
    """
    name = fspath(game)
    family, _, argument = name.partition(":")
    # Read directly: analysis is in float64, so the limits of training do not apply.
    if family.lower() == "matrix" and argument:
        return analyze_table(read_payoff(Path(argument).expanduser()))
    if Path(name).suffix and Path(name).is_file():
        return analyze_table(read_payoff(Path(name)))
    return analyze_table(one_step_game(name, open_environment(name)[1]).table())

"""Reading a user's payoff table from a file."""

from polymode.envs.matrix.files.reader import read_payoff

__all__ = ["read_payoff"]

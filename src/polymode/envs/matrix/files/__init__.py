"""Reading a user's payoff table from a file, an array or nested lists."""

from polymode.envs.matrix.files.reader import SUFFIXES, as_table, read_payoff

__all__ = ["SUFFIXES", "as_table", "read_payoff"]

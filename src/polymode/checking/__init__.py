"""The contracts that a user's environment and method must keep, as checks that anyone can run."""

from typing import Any

from polymode.checking.environment import check_environment
from polymode.checking.method import check_method
from polymode.envs.registry import Env
from polymode.methods.registry import MethodLike
from polymode.runs.config import RunConfig
from polymode.runs.options import split_options
from polymode.training.preparing import new_program, open_checked


def check(env: Env, method: MethodLike | None = None, **settings: Any) -> list[str]:
    """Check an environment, and with `method` that too. Returns what was found to hold.

    The first thing that does not hold raises `UsageError`. Settings are as for `train`.
    """
    options, others = split_options(settings)
    definition, rules = open_checked(env, options)
    # Without a method, this still finds a setting or a preset that is misspelt.
    config = RunConfig.resolve(definition, rules, method or "pg-id", others)
    passed = list(check_environment(rules, config.features()))
    return passed + (list(check_method(new_program(rules, config))) if method else [])

"""From an environment and a config to a program that is known to fit and to trace."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import jax

from polymode.envs.adapters.jaxmarl import JaxMarl
from polymode.envs.compiled_check import check_compiled
from polymode.envs.family import CODE, CUSTOM, Definition, Rules
from polymode.envs.features_check import check_features
from polymode.envs.pool.hosted import Hosted
from polymode.envs.registry import Env, open_environment
from polymode.errors import UsageError
from polymode.runs.config import RunConfig
from polymode.training.compile_cache import keep_compiled_programs, shelf_for
from polymode.training.compiled_program import CompiledProgram
from polymode.training.distributed.sharded_program import ShardedProgram
from polymode.training.hosted_program import HostedProgram
from polymode.training.memory import check_fits
from polymode.training.partners import Partners
from polymode.training.program import Program
from polymode.user_code import Code, blamed_on


def open_for_training(env: Env, options: Mapping[str, Any]) -> tuple[Definition, Rules]:
    """A new run learns from a shaped reward if the task offers one."""
    definition, rules = open_environment(env, options)
    if (
        isinstance(rules, Hosted | JaxMarl)
        and rules.offers_shaping
        and "shaped_reward" not in options
    ):
        return open_environment(env, {**options, "shaped_reward": 1.0})
    return definition, rules


def open_checked(env: Env, options: Mapping[str, Any]) -> tuple[Definition, Rules]:
    definition, rules = open_for_training(env, options)
    if definition.family in (CODE, CUSTOM, "jaxmarl") and not isinstance(rules, Hosted):
        scales = check_compiled(rules)
        definition = replace(
            definition, scales=scales if definition.options["scale_inputs"] else None
        )
    return definition, rules


def new_program(
    rules: Rules,
    config: RunConfig,
    devices: Sequence[jax.Device] = (),
    partners: Partners | None = None,
) -> Program:
    keep_compiled_programs()
    program: Program
    if isinstance(rules, Hosted):
        if len(devices) > 1:
            raise UsageError(
                f"{config.environment.name} runs in worker processes, and only compiled "
                "environments can be shared among devices. Raise `workers` instead."
            )
        program = HostedProgram(rules, config, partners)
    elif getattr(config.settings, "overlap", False):
        raise UsageError(f"overlap is for simulators, and {config.environment.name} is compiled.")
    elif len(devices) > 1:
        if partners:
            raise UsageError("A run with partners trains on one device.")
        program = ShardedProgram(rules, config, list(devices))
    else:
        program = CompiledProgram(rules, config, partners, shelf_for(config))
    if config.code:
        _check_parts(program, rules, config)
    else:
        check_fits(program)
    return program


def _check_parts(program: Program, rules: Rules, config: RunConfig) -> None:
    """Meet the mistakes in a user's classes now, before anything is written."""
    if isinstance(config.settings.features, Code):
        check_features(program.preprocessor.features, rules)
    with blamed_on(", ".join(code.name for code in config.code)):
        check_fits(program)
        program.trace()

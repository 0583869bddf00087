"""Environments from outside this package: simulators, other libraries and the user's own code."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from polymode.envs.base import Environment
from polymode.envs.hosted.environment import Hosted
from polymode.envs.hosted.football import SCENARIOS
from polymode.envs.hosted.recipe import Factory, Recipe, adapter_for
from polymode.envs.jaxmarl import JaxMarl, is_jaxmarl
from polymode.envs.options import COMPILED_OPTIONS, ENV_OPTIONS, EnvOptions, refuse_others
from polymode.envs.user_code import blamed_on, call_factory, find_factory, import_package
from polymode.errors import UsageError, unknown

Rules = Environment | Hosted
# An environment, and the options that it takes with their values.
Opened = tuple[Rules, dict[str, Any]]
# Both share one team reward out among their agents, so their published scores are sums.
_GYM_PACKAGES = {"Foraging": "lbforaging", "rware": "rware"}


def read_gym(name: str) -> dict[str, Any]:
    package = _GYM_PACKAGES.get(name.partition("-")[0])
    return {"target": f"{package}:{name}" if package and ":" not in name else name}


def read_scenario(name: str) -> dict[str, Any]:
    full = f"academy_{name.lower().removeprefix('academy_')}"
    if full not in SCENARIOS:
        raise unknown("football scenario", name, SCENARIOS)
    return {"target": full}


def read_code(name: str) -> dict[str, Any]:
    """A file's path is kept whole, so that the run opens from any folder."""
    source, _, function = name.rpartition(":")
    source = str(Path(source).expanduser().absolute()) if source.endswith(".py") else source
    return {"target": f"{source}:{function}"}


def name_of_factory(factory: Factory) -> str | None:
    """`module:name`, if another process could import the factory by it."""
    module, name = getattr(factory, "__module__", None), getattr(factory, "__qualname__", "")
    loaded = sys.modules.get(module or "")
    importable = getattr(loaded, "__spec__", None) and module != "__main__"
    return f"{module}:{name}" if importable and getattr(loaded, name, None) is factory else None


def _options(name: str, given: dict[str, Any], allowed: frozenset[str]) -> EnvOptions:
    refuse_others(name, given, allowed)
    try:
        return msgspec.convert(given, EnvOptions)
    except msgspec.ValidationError as error:
        raise UsageError(f"The options of {name} are not valid: {error}.") from None


def _values(options: EnvOptions, names: frozenset[str]) -> dict[str, Any]:
    return {k: v for k, v in msgspec.structs.asdict(options).items() if k in names}


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def open_hosted(family: str, target: str | Factory, given: dict[str, Any]) -> Opened:
    defaults: dict[str, Any] = {"workers": _cores()}
    if family == "gym" and str(target).partition(":")[0] in _GYM_PACKAGES.values():
        defaults["team_reward"] = "sum"
    # These two pay the team as one.
    allowed = ENV_OPTIONS - {"team_reward"} if family in ("football", "smac") else ENV_OPTIONS
    options = _options(family, defaults | given, allowed)
    return Hosted(Recipe(family, target, options)), _values(options, allowed)


def open_jaxmarl(name: str, given: dict[str, Any]) -> Opened:
    jaxmarl = import_package("jaxmarl", "In polymode's checkout: pip install '.[jaxmarl]'")
    if name not in jaxmarl.registered_envs:
        raise unknown("JaxMARL environment", name, jaxmarl.registered_envs)

    def make(**arguments: Any) -> Any:
        return jaxmarl.make(name, **arguments)

    return open_factory(make, given)


def open_code(name: str, target: str, given: dict[str, Any]) -> Opened:
    source = target.rpartition(":")[0]
    if source.endswith(".py") and not Path(source).exists():
        # The run may have moved to another machine with the file beside it.
        target = read_code(name)["target"]
    return open_factory(find_factory(target), given, target)


def open_factory(factory: Callable, given: dict[str, Any], target: str | None = None) -> Opened:
    """Call the factory once here, to learn whether what it makes is compiled."""
    env = call_factory(factory, _options("The factory", given, ENV_OPTIONS).env_args)
    if isinstance(env, Environment):
        allowed = frozenset({"env_args"})
        return env, _values(_options("A compiled environment", given, allowed), allowed)
    if is_jaxmarl(env):
        options = _options("A JaxMARL environment", given, COMPILED_OPTIONS)
        with blamed_on("Reading the environment's spaces"):
            return JaxMarl(env, options), _values(options, COMPILED_OPTIONS)
    adapter_for(env)
    with suppress(Exception):
        env.close()
    return open_hosted("code", target or factory, given)

"""How a worker builds its simulators."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from polymode.envs.hosted.football import Football
from polymode.envs.hosted.gymnasium import adapt_gymnasium
from polymode.envs.hosted.pettingzoo import Parallel, TurnBased
from polymode.envs.hosted.simulator import Simulator
from polymode.envs.hosted.smac import Smac
from polymode.envs.options import EnvOptions
from polymode.envs.user_code import (
    blamed_on,
    call_factory,
    find_factory,
    import_package,
    import_user_module,
)
from polymode.errors import UsageError

Factory = Callable[..., Any]


def _extra(name: str) -> str:
    return f"Is it installed? In polymode's checkout: pip install '.[{name}]'"


def _pettingzoo(target: str) -> Factory:
    if ":" in target:
        return find_factory(target)
    module = import_user_module(target, _extra("pettingzoo"))
    for name in "parallel_env", "env":
        if callable(getattr(module, name, None)):
            return getattr(module, name)
    raise UsageError(f"The module {target} has neither parallel_env() nor env().")


def _gym(target: str) -> Factory:
    gymnasium = import_package("gymnasium", _extra("gym"))
    module, _, name = target.rpartition(":")
    if module:
        import_user_module(module, _extra("gym"))
    # Gymnasium's checker is for one agent, and complains of a list of rewards.
    return partial(gymnasium.make, name, disable_env_checker=True)


_FACTORIES: dict[str, Callable[[str], Factory]] = {
    "pettingzoo": _pettingzoo,
    "gym": _gym,
    "football": lambda scenario: partial(Football, scenario),
    "smac": lambda map_name: partial(Smac, map_name),
    "code": find_factory,
}


def adapter_for(env: Any) -> Callable[[Any, str], Simulator]:
    if isinstance(env, Simulator):
        return lambda simulator, _: simulator
    if hasattr(env, "agent_iter"):
        return TurnBased
    if callable(getattr(env, "action_space", None)):
        return Parallel
    if hasattr(env, "action_space") and hasattr(env, "unwrapped"):
        return adapt_gymnasium
    raise UsageError(
        f"The factory returned {type(env).__name__}, not a PettingZoo, Gymnasium or JaxMARL "
        "environment, a polymode.Simulator or a polymode.Environment."
    )


@dataclass(frozen=True)
class Recipe:
    family: str
    # The text after the family's colon, or a factory that Python passed.
    target: str | Factory
    options: EnvOptions
    # Ask the simulator for pictures, if it takes a render_mode.
    drawing: bool = False

    def build(self) -> Simulator:
        target, arguments = self.target, self.options.env_args
        factory = _FACTORIES[self.family](target) if isinstance(target, str) else target
        if self.drawing and self.family not in ("football", "smac") and _takes_render_mode(factory):
            arguments = arguments | {"render_mode": "rgb_array"}
        env = call_factory(factory, arguments)
        with blamed_on("Reading the environment's spaces"):
            return adapter_for(env)(env, self.options.team_reward)


def _takes_render_mode(factory: Factory) -> bool:
    parameters = inspect.signature(factory).parameters.values()
    return any(p.name == "render_mode" or p.kind is p.VAR_KEYWORD for p in parameters)

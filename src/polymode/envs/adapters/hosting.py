"""Building a `Simulator` inside a worker, from whatever a factory makes."""

import inspect
from collections.abc import Callable
from typing import Any

from polymode.envs.adapters.gymnasium import adapt_gymnasium
from polymode.envs.adapters.pettingzoo import Parallel, TurnBased
from polymode.envs.options import EnvOptions
from polymode.envs.simulator import Simulator
from polymode.errors import UsageError
from polymode.user_code import blamed_on, call_factory

Factory = Callable[..., Any]


def build_simulator(find: Callable[[], Factory], options: EnvOptions, drawing: bool) -> Simulator:
    """`find` imports the factory, so that only workers need the simulator's library."""
    factory, arguments = find(), options.env_args
    if drawing and _takes_render_mode(factory):
        arguments = arguments | {"render_mode": "rgb_array"}
    env = call_factory(factory, arguments)
    with blamed_on("Reading the environment's spaces"):
        return adapter_for(env)(env, options.team_reward)


def build_on_map(kind: Factory, name: str, options: EnvOptions, drawing: bool) -> Simulator:
    """One of our own simulators, on a map or scenario."""
    with blamed_on(f"{kind.__name__}()"):
        return kind(name, **options.env_args)


def adapter_for(env: Any) -> Callable[[Any, str], Simulator]:
    if isinstance(env, Simulator):
        return lambda simulator, _: simulator
    if hasattr(env, "agent_iter"):
        return TurnBased
    if callable(getattr(env, "action_space", None)):
        return Parallel
    if all(hasattr(env, name) for name in ("action_space", "observation_space", "reset", "step")):
        return adapt_gymnasium
    raise UsageError(
        f"The factory returned {type(env).__name__}, not a PettingZoo, Gymnasium, Gym or "
        "JaxMARL environment, a polymode.Simulator or a polymode.Environment."
    )


def _takes_render_mode(factory: Factory) -> bool:
    parameters = inspect.signature(factory).parameters.values()
    return any(p.name == "render_mode" or p.kind is p.VAR_KEYWORD for p in parameters)

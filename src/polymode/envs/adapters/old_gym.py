"""Where Gym before 0.26 differs from Gymnasium."""

import inspect
import math
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from polymode.errors import UsageError

# What `gym.make` adds. They take a list of endings for true, and so stop at the first step.
_SINGLE_AGENT = "TimeLimit", "OrderEnforcing", "StepAPICompatibility", "PassiveEnvChecker"


def make(gym: Any, name: str, /, **arguments: Any) -> Any:
    if "disable_env_checker" in inspect.signature(gym.make).parameters:
        arguments["disable_env_checker"] = True
    # These tasks are told the mode when they draw.
    release = tuple(map(int, gym.__version__.split(".")[:2]))
    if release < (0, 26) and arguments.get("render_mode") == "rgb_array":
        del arguments["render_mode"]
    # It warns of its own interface at every call.
    with warnings.catch_warnings(action="ignore"):
        return gym.make(name, **arguments)


def without_single_agent_wrappers(env: Any) -> tuple[Any, float]:
    """The environment inside them, and the time limit that they would have kept."""
    limit = math.inf
    while type(env).__module__.startswith("gym.") and type(env).__name__ in _SINGLE_AGENT:
        limit = min(limit, vars(env).get("_max_episode_steps") or limit)
        env = env.env
    return env, limit


def seeded_reset(env: Any) -> Callable[[int], Any]:
    if _takes_seed(env):
        return lambda seed: env.reset(seed=seed)

    def reset(seed: int) -> Any:
        if callable(getattr(env, "seed", None)):
            with warnings.catch_warnings(action="ignore"):
                env.seed(seed)
        return env.reset()

    return reset


def _takes_seed(env: Any) -> bool:
    parameters = inspect.signature(env.reset).parameters
    if "seed" in parameters:
        return True
    if all(parameter.kind is not parameter.VAR_KEYWORD for parameter in parameters.values()):
        return False
    # A wrapper passes its keywords on. Anything else may drop them, so its seed() is safer.
    if getattr(env, "unwrapped", env) is not env and hasattr(env, "env"):
        return _takes_seed(env.env)
    seed = getattr(env, "seed", None)
    return not inspect.ismethod(seed) or seed.__module__.startswith("gym.")


def five_values(stepped: Any) -> tuple[Any, Any, Any, Any, Any]:
    """Observations, rewards, terminations, truncations and info, from four values or five."""
    if len(stepped) == 5:
        return stepped
    if len(stepped) != 4:
        raise UsageError(f"step() must return four values or five, not {len(stepped)}.")
    observations, rewards, done, info = stepped
    infos = info if isinstance(info, list | tuple) else [info]
    if any(isinstance(i, Mapping) and np.any(i.get("TimeLimit.truncated")) for i in infos):
        return observations, rewards, False, done, info
    return observations, rewards, done, False, info


def picture(env: Any) -> Any:
    modes = (getattr(env, "metadata", None) or {}).get("render.modes", ())
    return env.render(mode="rgb_array") if "rgb_array" in modes else None

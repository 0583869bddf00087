"""Cooperative multi-agent reinforcement learning, for tasks with several good strategies."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from polymode.errors import PolymodeError, RunError, UsageError

if TYPE_CHECKING:
    from polymode.analysis.games import analyze
    from polymode.analysis.learned import learned_values
    from polymode.envs.base import Environment, SingleGame
    from polymode.envs.hosted.simulator import Result, Sight, Simulator
    from polymode.envs.registry import make
    from polymode.exporting.export import export
    from polymode.spec import Entities, Spec
    from polymode.training.evaluation import evaluate
    from polymode.training.policy import Policy, load
    from polymode.training.runs import Run, resume, train
    from polymode.types import Observation, Outcome

__version__ = "0.1.0"
__all__ = [
    "Entities",
    "Environment",
    "Observation",
    "Outcome",
    "Policy",
    "PolymodeError",
    "Result",
    "Run",
    "RunError",
    "Sight",
    "Simulator",
    "SingleGame",
    "Spec",
    "UsageError",
    "analyze",
    "evaluate",
    "export",
    "learned_values",
    "load",
    "make",
    "resume",
    "train",
]

# Imported on first use, so that `polymode --help` need not wait for JAX.
_HOMES = {
    "Entities": "spec",
    "Environment": "envs.base",
    "Observation": "types",
    "Outcome": "types",
    "Policy": "training.policy",
    "Result": "envs.hosted.simulator",
    "Run": "training.runs",
    "Sight": "envs.hosted.simulator",
    "Simulator": "envs.hosted.simulator",
    "SingleGame": "envs.base",
    "Spec": "spec",
    "analyze": "analysis.games",
    "evaluate": "training.evaluation",
    "export": "exporting.export",
    "learned_values": "analysis.learned",
    "load": "training.policy",
    "make": "envs.registry",
    "resume": "training.runs",
    "train": "training.runs",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'polymode' has no attribute {name!r}")
    return getattr(import_module(f"polymode.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__

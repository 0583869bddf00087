"""Default settings and step budgets for each family of environments and group of methods."""

from collections.abc import Callable
from math import prod
from typing import Any

from polymode.methods.registry import MethodEntry
from polymode.types import Spec

# From "all", a method's groups or its name, to settings. The later of those wins.
Presets = dict[str, dict[str, Any]]


def _one_step(spec: Spec) -> Presets:
    large = prod(spec.action_counts) > 5000
    return {
        "all": {"num_envs": 512, "rollout": 1, "steps": 2_000_000 if large else 500_000},
        "pg": {"epochs": 1, "minibatches": 1, "critic_width": 8, "critic_depth": 1, "lr": 3e-3},
        "pg-ar": {"entropy": 0.0, "joint_entropy": 0.5, "joint_entropy_final_share": 0.05},
    }


def _bridge(spec: Spec) -> Presets:
    return {
        "all": {"steps": 1_500_000, "num_envs": 128, "rollout": 16},
        "pg-ar": {"entropy": 0.0, "joint_entropy": 0.5, "joint_entropy_final_share": 0.05},
    }


def _hanabi(spec: Spec) -> Presets:
    return {
        "all": {"steps": 20_000_000, "num_envs": 512, "rollout": 32, "width": 128},
        "pg": {
            "epochs": 1,
            "minibatches": 16,
            "critic_width": 128,
            "gae_lambda": 0.85,
            "entropy": 0.05,
            "entropy_final_share": 0.2,
        },
        "pg-ar": {"joint_entropy": 0.0},
    }


def _general(spec: Spec) -> Presets:
    return _one_step(spec) if spec.max_steps == 1 else {"all": {"steps": 1_000_000}}


_BY_FAMILY: dict[str, Callable[[Spec], Presets]] = {
    "bridge": _bridge,
    "hanabi": _hanabi,
}


def defaults(family: str, spec: Spec, method: MethodEntry) -> dict[str, Any]:
    presets = _BY_FAMILY.get(family, _general)(spec)
    values: dict[str, Any] = {}
    for group in "all", *method.groups, method.name:
        values |= presets.get(group, {})
    return values

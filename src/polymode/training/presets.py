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
        "all": {"num_envs": 512, "rollout": 1, "depth": 1, "steps": 1_000_000 if large else 400_000},
        "pg": {"epochs": 1, "minibatches": 1, "critic_width": 8, "critic_depth": 1, "lr": 3e-3},
        "pg-ar": {"entropy": 0.0, "joint_entropy": 0.5, "joint_entropy_final_share": 0.002},
        "value": {"num_envs": 128, "steps": 100_000, "max_grad_norm": 10.0},
        "replay": {"batch_size": 256, "updates": 1, "buffer_steps": 20_000},
        "pqn": {"epochs": 1, "minibatches": 1},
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
        "value": {"value_scale": 4.0, "max_grad_norm": 10.0, "lr": 1e-3},
        "replay": {
            "num_envs": 256,
            "rollout": 16,
            "batch_size": 32,
            "updates": 12,
            "buffer_steps": 200_000,
            "n_step": 3,
        },
    }


def _smax(spec: Spec) -> Presets:
    return {
        "all": {"steps": 3_000_000, "num_envs": 128, "rollout": 32, "eval_episodes": 256},
        "pg": {"entropy": 0.01},
        "pg-ar": {"encoder": "attention", "order": "random", "joint_entropy": 0.0},
        "value": {"value_scale": 0.5, "max_grad_norm": 10.0},
        "replay": {"buffer_float16": True, "rollout": 16, "n_step": 8, "td_lambda": 0.7},
    }


def _general(spec: Spec) -> Presets:
    return _one_step(spec) if spec.max_steps == 1 else {"all": {"steps": 1_000_000}}


_BY_FAMILY: dict[str, Callable[[Spec], Presets]] = {
    "bridge": _bridge,
    "hanabi": _hanabi,
    "smax": _smax,
}


def defaults(family: str, spec: Spec, method: MethodEntry) -> dict[str, Any]:
    presets = _BY_FAMILY.get(family, _general)(spec)
    values: dict[str, Any] = {}
    for group in "all", *method.groups, method.name:
        values |= presets.get(group, {})
    return values

"""Default settings and step budgets for each family of environments and group of methods."""

from collections.abc import Callable
from math import prod
from typing import Any

from polymode.envs.hosted.environment import Hosted
from polymode.envs.outside import Rules
from polymode.envs.registry import Definition
from polymode.methods.registry import MethodEntry
from polymode.types import Spec

# From "all", a method's groups or its name, to settings. The later of those wins.
Presets = dict[str, dict[str, Any]]

# Starts hot enough to find every mode and cools until only the best are left.
_EVERY_MODE = {"entropy": 0.0, "joint_entropy": 0.5, "joint_entropy_final_share": 0.002}


def _one_step(spec: Spec) -> Presets:
    cells = prod(spec.action_counts)
    large, huge = cells > 5000, cells > 10**8
    return {
        "all": {"rollout": 1, "depth": 1, "lr": 3e-3},
        "pg": {
            "steps": 3_000_000 if huge else 1_000_000 if large else 400_000,
            "num_envs": 1024 if huge else 512,
            "epochs": 1,
            "minibatches": 1,
            "critic_width": 8,
            "critic_depth": 1,
        },
        "pg-ar": _EVERY_MODE,
        "value": {"steps": 1_000_000 if large else 300_000, "num_envs": 256, "epsilon_decay": 0.5},
        "replay": {"batch_size": 256, "updates": 1, "buffer_steps": 50_000},
        "pqn": {"epochs": 1, "minibatches": 1},
        "cds": {"intrinsic_final_share": 0.0},
    }


def _two_step(spec: Spec) -> Presets:
    return {
        "all": {"steps": 100_000, "num_envs": 64, "rollout": 2, "depth": 1, "lr": 3e-3},
        "replay": {"updates": 2, "batch_size": 64},
        "pg-ar": _EVERY_MODE,
        "cds": {"intrinsic_final_share": 0.0},
        "sad": {"n_step": 1},
    }


def _bridge(spec: Spec) -> Presets:
    return {
        "all": {"steps": 1_000_000, "rollout": 16},
        # With less, most seeds settle on a way of waiting that is 0.007 worse than the best.
        "pg": {"entropy": 0.3, "optimizer": "muon", "num_envs": 64},
        "pg-ar": _EVERY_MODE | {"joint_entropy_final_share": 0.05},
        "value": {"lr": 3e-3, "epsilon_end": 0.1, "epsilon_decay": 0.6},
        "replay": {"num_envs": 64, "rollout": 8, "batch_size": 32, "updates": 2},
        "maddpg": {"value_scale": 0.05, "updates": 4},
        "cds": {"intrinsic_final_share": 0.0},
    }


def _hanabi(spec: Spec) -> Presets:
    return {
        "all": {
            "steps": 5_000_000,
            "width": 128,
            "eval_greedy": True,
            "optimizer": "muon",
            "lr": 3e-3,
            "rollout": 16,
        },
        "pg": {
            "num_envs": 256,
            "epochs": 1,
            "gamma": 0.997,
            "gae_lambda": 0.85,
            "entropy": 0.05,
            "entropy_final_share": 0.2,
        },
        # With one mover, the joint policy is the mover's, and the plain entropy bonus serves.
        "pg-ar": {"joint_entropy": 0.0},
        "value": {"steps": 2_000_000, "value_scale": 4.0, "epsilon_start": 0.3, "dueling": True},
        "replay": {"batch_size": 64, "buffer_steps": 200_000, "n_step": 3, "target_rate": 0.2},
        "sad": {"steps": 1_500_000, "ladder_top": 0.1, "batch_size": 32, "updates": 6},
    }


def _smax(spec: Spec) -> Presets:
    presets: Presets = {
        "all": {"steps": 1_000_000, "eval_episodes": 256},
        "pg": {"entropy": 0.01},
        "pg-ar": {
            "steps": 1_000_000,
            "encoder": "attention",
            "order": "random",
            "joint_entropy": 0.0,
        },
        "value": {"value_scale": 0.5},
        "replay": {"buffer_float16": True, "rollout": 16, "n_step": 8, "td_lambda": 0.7},
    }
    if spec.agents > 2:
        presets["all"] |= {"steps": 2_000_000, "optimizer": "muon", "lr": 4e-3, "rollout": 16}
        presets["pg"] = {"epochs": 1, "gae_lambda": 0.8, "entropy": 0.03}
        presets["pqn"] = {
            "lr": 2e-3,
            "rollout": 32,
            "minibatches": 8,
            "td_lambda": 0.85,
            "epsilon_decay": 0.1,
        }
    if spec.agents == 3:
        # Rushing in wins most games and is found early. Getting past it takes much exploring.
        presets["pg"] |= {"steps": 3_000_000, "entropy": 0.07}
    return presets


def _hosted(spec: Spec) -> Presets:
    """Steps are dear here, so each is learned from more often."""
    return {
        "all": {"steps": 400_000, "num_envs": 64, "eval_episodes": 128, "evals": 5},
        "pg": {"epochs": 4, "lr": 3e-3, "entropy": 0.003},
        "pg-ar": {"joint_entropy": 0.0},
        "value": {"lr": 1e-3},
        "replay": {"rollout": 16, "n_step": 8, "td_lambda": 0.7},
        # Over a long horizon an action's effect drowns in its critic's error, and actors saturate.
        "maddpg": {
            "gamma": 0.9,
            "lr": 3e-3,
            "logit_penalty": 0.01,
            "updates": 16,
            "batch_size": 16,
            "critic_width": 128,
        },
    }


def _football(spec: Spec) -> Presets:
    return {
        "all": {"steps": 500_000, "num_envs": 32, "eval_episodes": 32, "evals": 2, "width": 128},
        "pg": {
            "epochs": 5,
            "lr": 1.5e-3,
            "lr_final_share": 0.2,
            "gae_lambda": 0.93,
            "entropy": 0.0,
            # Shots from afar lose the ball, and a team unlearns shooting before it nears the goal.
            "barrier": 0.007,
            "entropy_final_share": 0.3,
        },
        "pg-ar": {"joint_entropy": 0.0},
        "value": {"lr": 1e-3, "value_scale": 1.0},
        # Most actions are worth the same, so with shorter returns the best one's error piles up.
        "replay": {
            "gamma": 0.98,
            "n_step": 16,
            "td_lambda": 0.95,
            "buffer_float16": True,
            "updates": 16,
        },
        # With more, a long episode's bonus is worth more than a goal.
        "cds": {"intrinsic": 0.01, "mixer": "qplex"},
    }


def _gym(spec: Spec) -> Presets:
    presets = _hosted(spec)
    presets["all"] |= {"steps": 600_000, "gamma": 0.95}
    return presets


def _smac(spec: Spec) -> Presets:
    presets = _hosted(spec)
    # Each game is a whole StarCraft II process.
    presets["all"] |= {"steps": 2_000_000, "num_envs": 8, "rollout": 128, "eval_episodes": 32}
    presets["pg"] |= {"lr": 1e-3, "entropy": 0.01}
    return presets


def _general(spec: Spec) -> Presets:
    one_step = spec.max_steps == 1 and spec.action_kind == "discrete"
    return _one_step(spec) if one_step else {"all": {"steps": 1_000_000}}


_BY_FAMILY: dict[str, Callable[[Spec], Presets]] = {
    "two-step": _two_step,
    "bridge": _bridge,
    "hanabi": _hanabi,
    "smax": _smax,
    "smac": _smac,
    "gym": _gym,
    "football": _football,
}


def defaults(definition: Definition, rules: Rules, method: MethodEntry) -> dict[str, Any]:
    return defaults_for(definition.family, rules.spec, isinstance(rules, Hosted), method)


def defaults_for(family: str, spec: Spec, hosted: bool, method: MethodEntry) -> dict[str, Any]:
    presets = _BY_FAMILY.get(family, _hosted if hosted else _general)(spec)
    values: dict[str, Any] = {}
    for group in "all", *method.groups:
        shared = presets.get(group, {}).items()
        # A group's entry may hold a setting that one of its methods does without.
        values |= {
            k: v for k, v in shared if k == "steps" or k in method.settings.__struct_fields__
        }
    return values | presets.get(method.name, {})

"""Default settings and step budgets, for tasks that bring none of their own."""

from math import prod
from typing import Any

from polymode.spec import Spec


class Presets(dict[str, dict[str, Any]]):
    """From "all", a group of methods or a method's name, to settings. The later of those wins."""


# Starts hot enough to find every mode and cools until only the best are left.
EVERY_MODE = {"entropy": 0.0, "joint_entropy": 0.5, "joint_entropy_final_share": 0.002}


def one_step_presets(spec: Spec) -> Presets:
    cells = prod(spec.action_counts)
    large, huge = cells > 5000, cells > 10**8
    return Presets(
        {
            "all": {"steps": 400_000, "rollout": 1, "depth": 1, "lr": 3e-3},
            "pg": {
                "steps": 3_000_000 if huge else 1_000_000 if large else 400_000,
                "num_envs": 1024 if huge else 512,
                "epochs": 1,
                "minibatches": 1,
                "critic_width": 8,
                "critic_depth": 1,
            },
            "pg-ar": EVERY_MODE,
            "value": {
                "steps": 1_000_000 if large else 300_000,
                "num_envs": 256,
                "epsilon_decay": 0.5,
            },
            "replay": {"batch_size": 256, "updates": 1, "buffer_steps": 50_000},
            "pqn": {"epochs": 1, "minibatches": 1},
            "cds": {"intrinsic_final_share": 0.0},
        }
    )


def hosted_presets(spec: Spec) -> Presets:
    """Steps are dear here, so each is learned from more often."""
    return Presets(
        {
            "all": {"steps": 400_000, "num_envs": 64, "eval_episodes": 128, "evals": 5},
            "pg": {"epochs": 4, "lr": 3e-3, "entropy": 0.003},
            "pg-ar": {"joint_entropy": 0.0},
            "value": {"lr": 1e-3},
            "replay": {"rollout": 16, "n_step": 8, "td_lambda": 0.7},
            # Over a long horizon an action's effect drowns in the critic's error: actors saturate.
            "maddpg": {
                "gamma": 0.9,
                "lr": 3e-3,
                "logit_penalty": 0.01,
                "updates": 16,
                "batch_size": 16,
                "critic_width": 128,
            },
        }
    )


def compiled_presets(spec: Spec) -> Presets:
    one_step = spec.max_steps == 1 and spec.action_kind == "discrete"
    return one_step_presets(spec) if one_step else Presets(all={"steps": 1_000_000})

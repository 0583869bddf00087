"""`bridge`, and its presets."""

from polymode.envs.bridge.rules import Bridge
from polymode.envs.family import Family, built_in
from polymode.envs.presets import EVERY_MODE, Presets
from polymode.spec import Spec


def _presets(spec: Spec) -> Presets:
    return Presets(
        {
            "all": {"steps": 1_000_000, "rollout": 16},
            # With less, most seeds settle on a way of waiting that is 0.007 worse than the best.
            "pg": {"entropy": 0.3, "optimizer": "muon", "num_envs": 64},
            "pg-ar": EVERY_MODE | {"joint_entropy_final_share": 0.05},
            # With more entropy, a strategy leaves it to chance who goes first. A wider tolerance
            # admits a slower way to wait, which needs a route of its own from the other agent.
            "discover": {"entropy": 0.05, "tolerance": 0.02},
            "value": {"lr": 3e-3, "epsilon_end": 0.1, "epsilon_decay": 0.6},
            "replay": {"num_envs": 64, "rollout": 8, "batch_size": 32, "updates": 2},
            "maddpg": {"value_scale": 0.05, "updates": 4},
            "cds": {"intrinsic_final_share": 0.0},
        }
    )


BRIDGE = Family(
    "bridge",
    "two agents swap sides over a one-lane bridge",
    built_in(lambda _: Bridge()),
    presets=_presets,
)

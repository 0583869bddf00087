"""`smax:MAP`, and its presets."""

from polymode.envs.family import Family, built_in
from polymode.envs.presets import OPENING, Presets
from polymode.envs.smax.environment import Smax
from polymode.envs.smax.features import BattleFeatures
from polymode.envs.smax.map_files import read_map
from polymode.spec import Spec

# A team that meets more enemies an agent than this has other units, and wins by other means.
CLOSE_MATCH = 1.2


def _presets(spec: Spec) -> Presets:
    presets = Presets(
        {
            "all": {"steps": 1_000_000, "eval_episodes": 256},
            "pg": {"entropy": 0.01},
            "pg-ar": {
                "steps": 1_000_000,
                "encoder": "attention",
                "order": "random",
                "joint_entropy": 0.0,
                "crowding": 0.0,
            },
            "value": {"value_scale": 0.5},
            "replay": {"buffer_float16": True, "rollout": 16, "n_step": 8, "td_lambda": 0.7},
        }
    )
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
    if spec.entities and spec.agents < spec.entities.enemies <= CLOSE_MATCH * spec.agents:
        # A team that is just short loses head on, and must first draw the enemy apart.
        presets["all"]["opening"] = OPENING
    return presets


SMAX = Family(
    "smax:MAP",
    "StarCraft-like battles: 3m, 2s3z, 2m_vs_1z... or a file",
    built_in(Smax),
    read_map,
    lambda data: BattleFeatures(Smax(data).map),
    _presets,
)

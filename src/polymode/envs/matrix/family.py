"""`xor`, `permutation:N`, `matrix:FILE` and `two-step`."""

from typing import Any

import numpy as np

from polymode.envs.family import Definition, Family, Opened, built_in, read_players
from polymode.envs.matrix.files.reader import read_payoff
from polymode.envs.matrix.games import Permutation, TableGame
from polymode.envs.matrix.table import PayoffTable
from polymode.envs.matrix.two_step import TwoStep
from polymode.envs.options import refuse_others
from polymode.envs.presets import EVERY_MODE, Presets
from polymode.spec import Spec


def _read_table(path: str, team_reward: str | None = None) -> dict[str, Any]:
    table = read_payoff(path, team_reward)
    return {"agents": table.agents, "actions": table.actions, "payoff": table.payoff.tolist()}


def _table_game(data: dict[str, Any]) -> TableGame:
    actions = tuple(map(tuple, data["actions"]))
    return TableGame(PayoffTable(np.array(data["payoff"], float), tuple(data["agents"]), actions))


def _open_table(definition: Definition) -> Opened:
    """The table is already the team's, whatever `team_reward` made it so."""
    refuse_others(definition.name, definition.options, frozenset({"team_reward"}))
    return _table_game(definition.data), definition.options


def _two_step_presets(spec: Spec) -> Presets:
    return Presets(
        {
            "all": {"steps": 100_000, "num_envs": 64, "rollout": 2, "depth": 1, "lr": 3e-3},
            "replay": {"updates": 2, "batch_size": 64},
            "pg-ar": EVERY_MODE,
            "cds": {"intrinsic_final_share": 0.0},
            "sad": {"n_step": 1},
        }
    )


XOR = Family("xor", "two players earn 1 for different actions", built_in(lambda _: Permutation(2)))
PERMUTATION = Family(
    "permutation:N",
    "N players earn 1 when all their actions differ",
    built_in(lambda data: Permutation(data["players"])),
    read_players,
)
MATRIX = Family(
    "matrix:FILE",
    "your own payoff table: CSV, JSON, .npy, .nfg, .xlsx...",
    _open_table,
    _read_table,
    read_options=("team_reward",),
)
TWO_STEP = Family(
    "two-step",
    "a safe 7 or a risky 8, in two steps",
    built_in(lambda _: TwoStep()),
    presets=_two_step_presets,
)

"""The table of environment names, and the definitions that run folders keep."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from polymode.envs.base import Environment
from polymode.envs.batching import Batch
from polymode.envs.bridge import Bridge
from polymode.envs.hanabi import Hanabi
from polymode.envs.matrix.files import read_payoff
from polymode.envs.matrix.games import Permutation, TableGame
from polymode.envs.matrix.table import PayoffTable
from polymode.envs.matrix.two_step import TwoStep
from polymode.envs.smax import Smax, read_map
from polymode.errors import UsageError, unknown, whole_number

# The family of an environment that was passed as an object, and so cannot be built from a name.
CUSTOM = "custom"


@dataclass(frozen=True)
class Definition:
    """All that it takes to build an environment again, as plain JSON data."""

    name: str
    family: str
    data: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Family:
    usage: str
    summary: str
    build: Callable[[dict[str, Any]], Environment]
    # Turns the text after the colon into a definition's data. None where there is no such text.
    read: Callable[[str], dict[str, Any]] | None = None


def _read_players(text: str) -> dict[str, Any]:
    try:
        return {"players": int(text)}
    except ValueError:
        raise UsageError(f"The number of players must be a whole number, not {text!r}.") from None


def _read_table(path: str) -> dict[str, Any]:
    table = read_payoff(Path(path).expanduser())
    return {"agents": table.agents, "actions": table.actions, "payoff": table.payoff.tolist()}


def _table_game(data: dict[str, Any]) -> TableGame:
    actions = tuple(map(tuple, data["actions"]))
    return TableGame(PayoffTable(np.array(data["payoff"], float), tuple(data["agents"]), actions))


FAMILIES = {
    "xor": Family("xor", "two players earn 1 for different actions", lambda _: Permutation(2)),
    "permutation": Family(
        "permutation:N",
        "N players earn 1 when all their actions differ",
        lambda data: Permutation(data["players"]),
        _read_players,
    ),
    "matrix": Family(
        "matrix:FILE", "your own payoff table: CSV, TSV, JSON or .npy", _table_game, _read_table
    ),
    "two-step": Family("two-step", "a safe 7 or a risky 8, in two steps", lambda _: TwoStep()),
    "bridge": Family("bridge", "two agents swap sides over a one-lane bridge", lambda _: Bridge()),
    "hanabi": Family(
        "hanabi:N",
        "the full card game, for 2 to 5 players",
        lambda data: Hanabi(data["players"]),
        _read_players,
    ),
    "smax": Family(
        "smax:MAP", "StarCraft-like battles: 3m, 2s3z, 2m_vs_1z... or a file", Smax, read_map
    ),
}


def define(name: str) -> Definition:
    """Resolve a name such as `hanabi:2`, reading any file that it points to."""
    given, _, argument = name.strip().partition(":")
    key = given.lower().replace("_", "-")
    if key not in FAMILIES:
        if Path(name).suffix.lower() in {".csv", ".tsv", ".json", ".npy"} and not argument:
            raise UsageError(f"Unknown environment {name!r}. For a payoff table: matrix:{name}")
        raise unknown("environment", given, FAMILIES)
    family = FAMILIES[key]
    if bool(argument) != (family.read is not None):
        raise UsageError(f"Write the environment as {family.usage}, not {name!r}.")
    if family.read is None:
        return Definition(key, key)
    return Definition(f"{key}:{argument}", key, family.read(argument))


def build(definition: Definition) -> Environment:
    if definition.family == CUSTOM:
        raise UsageError(
            f"This run was trained on a {definition.name} object, which only Python can supply: "
            "pass it again as `env`."
        )
    if definition.family not in FAMILIES:
        raise unknown("environment", definition.family, FAMILIES)
    return FAMILIES[definition.family].build(definition.data)


def open_environment(env: str | Environment) -> tuple[Definition, Environment]:
    if isinstance(env, Environment):
        return Definition(type(env).__name__, CUSTOM), env
    if not isinstance(env, str):
        raise UsageError(f"An environment is a name or an Environment, not {type(env).__name__}.")
    definition = define(env)
    return definition, build(definition)


def make(env: str | Environment, num_envs: int = 1) -> Batch:
    """A batch of games that resets itself, such as `make("hanabi:2", num_envs=256)`."""
    return Batch(open_environment(env)[1], whole_number("num_envs", num_envs, least=1))

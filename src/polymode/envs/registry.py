"""The table of environment names, and the definitions that run folders keep."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import numpy as np

from polymode.envs import outside
from polymode.envs.base import Environment
from polymode.envs.batching import Batch
from polymode.envs.bridge import Bridge
from polymode.envs.football_features import FootballFeatures
from polymode.envs.hanabi import Hanabi
from polymode.envs.hosted.environment import Hosted
from polymode.envs.hosted_batch import HostedBatch
from polymode.envs.matrix.files import read_payoff
from polymode.envs.matrix.games import Permutation, TableGame
from polymode.envs.matrix.table import PayoffTable
from polymode.envs.matrix.two_step import TwoStep
from polymode.envs.options import refuse_others
from polymode.envs.outside import Opened, Rules
from polymode.envs.smax import BattleFeatures, Smax, read_map
from polymode.errors import UsageError, unknown, whole_number
from polymode.types import Features

# The family of an environment that was passed as an object, and so cannot be built from a name.
CUSTOM = "custom"
# The family of `file.py:factory` and `module:factory`.
CODE = "code"
# What `train` takes: a name, a compiled environment, or a function that makes any environment.
Env = str | Environment | Callable[..., Any]


@dataclass(frozen=True)
class Definition:
    """All that it takes to build an environment again, as plain JSON data."""

    name: str
    family: str
    data: dict[str, Any] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def names_code(self) -> bool:
        """Whether building it imports a module that the name chooses."""
        return self.family in (CODE, "pettingzoo", "gym")


@dataclass(frozen=True)
class Family:
    usage: str
    summary: str
    open: Callable[[Definition], Opened]
    # Turns the text after the colon into a definition's data. None where there is no such text.
    read: Callable[[str], dict[str, Any]] | None = None
    features: Callable[[dict[str, Any]], Features | None] = lambda _: None


def _built_in(build: Callable[[dict[str, Any]], Environment]) -> Callable[[Definition], Opened]:
    def open_it(definition: Definition) -> Opened:
        refuse_others(definition.name, definition.options, frozenset())
        return build(definition.data), {}

    return open_it


def _hosted(definition: Definition) -> Opened:
    return outside.open_hosted(definition.family, definition.data["target"], definition.options)


def _read_target(text: str) -> dict[str, Any]:
    return {"target": text}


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
    "xor": Family(
        "xor", "two players earn 1 for different actions", _built_in(lambda _: Permutation(2))
    ),
    "permutation": Family(
        "permutation:N",
        "N players earn 1 when all their actions differ",
        _built_in(lambda data: Permutation(data["players"])),
        _read_players,
    ),
    "matrix": Family(
        "matrix:FILE",
        "your own payoff table: CSV, TSV, JSON or .npy",
        _built_in(_table_game),
        _read_table,
    ),
    "two-step": Family(
        "two-step", "a safe 7 or a risky 8, in two steps", _built_in(lambda _: TwoStep())
    ),
    "bridge": Family(
        "bridge", "two agents swap sides over a one-lane bridge", _built_in(lambda _: Bridge())
    ),
    "hanabi": Family(
        "hanabi:N",
        "the full card game, for 2 to 5 players",
        _built_in(lambda data: Hanabi(data["players"])),
        _read_players,
        lambda data: Hanabi(data["players"]).features,
    ),
    "smax": Family(
        "smax:MAP",
        "StarCraft-like battles: 3m, 2s3z, 2m_vs_1z... or a file",
        _built_in(Smax),
        read_map,
        lambda data: BattleFeatures(Smax(data).map),
    ),
    "smac": Family("smac:MAP", "the real StarCraft II, if you have it", _hosted, _read_target),
    "football": Family(
        "football:SCENARIO",
        "Google Research Football: academy_3_vs_1_with_keeper...",
        _hosted,
        outside.read_scenario,
        lambda data: FootballFeatures(data["target"]),
    ),
    "pettingzoo": Family(
        "pettingzoo:MODULE", "such as pettingzoo:mpe2.simple_spread_v4", _hosted, _read_target
    ),
    "gym": Family(
        "gym:ID", "Level-Based Foraging, RWARE and their like", _hosted, outside.read_gym
    ),
    "jaxmarl": Family(
        "jaxmarl:NAME",
        "any of JaxMARL's, kept compiled",
        lambda named: outside.open_jaxmarl(named.data["target"], named.options),
        _read_target,
    ),
    CODE: Family(
        "FILE.py:FACTORY",
        "your own task; MODULE:FACTORY works too",
        lambda named: outside.open_code(named.name, named.data["target"], named.options),
    ),
}


_NAMED = [name for name in FAMILIES if name != CODE]


def _is_code(source: str, function: str) -> bool:
    """Whether `source:function` could be code, and is not a family's name mistyped."""
    if source.endswith(".py") or not function.isidentifier():
        return function.isidentifier()
    package = source.partition(".")[0]
    here = Path(package).is_dir() or Path(f"{package}.py").is_file()
    return package.isidentifier() and (here or not get_close_matches(package, _NAMED, cutoff=0.75))


def define(name: str) -> Definition:
    """Resolve a name such as `hanabi:2`, reading any file that it points to."""
    given, _, argument = name.strip().partition(":")
    key = given.lower().replace("_", "-")
    if key not in _NAMED:
        if _is_code(given, argument):
            return Definition(name.strip(), CODE, outside.read_code(name.strip()))
        if given.endswith(".py"):
            raise UsageError(f"Name the function that makes the environment: {given}:FACTORY")
        if Path(name).suffix.lower() in {".csv", ".tsv", ".json", ".npy"} and not argument:
            raise UsageError(f"Unknown environment {name!r}. For a payoff table: matrix:{name}")
        raise unknown("environment", given, _NAMED)
    family = FAMILIES[key]
    if bool(argument) != (family.read is not None):
        raise UsageError(f"Write the environment as {family.usage}, not {name!r}.")
    if family.read is None:
        return Definition(key, key)
    return Definition(f"{key}:{argument}", key, family.read(argument))


def build(definition: Definition) -> Opened:
    if definition.family == CUSTOM:
        raise UsageError(
            f"This run was trained on {definition.name}, an object that only Python can supply: "
            "pass it again as `env`."
        )
    if definition.family not in FAMILIES:
        raise unknown("environment", definition.family, FAMILIES)
    return FAMILIES[definition.family].open(definition)


def features_of(definition: Definition) -> Features | None:
    """Only the package's own, so that loading a policy needs no simulator and no user's code."""
    family = FAMILIES.get(definition.family)
    return family.features(definition.data) if family else None


def open_environment(
    env: Env, options: Mapping[str, Any] | None = None
) -> tuple[Definition, Rules]:
    """The environment, and its definition with every option resolved."""
    given = dict(options or {})
    if isinstance(env, str):
        definition = replace(define(env), options=given)
        rules, resolved = build(definition)
    elif isinstance(env, Environment):
        definition = Definition(type(env).__name__, CUSTOM, options=given)
        rules, resolved = _built_in(lambda _: env)(definition)
    elif callable(env):
        name = outside.name_of_factory(env)
        label = getattr(env, "__name__", type(env).__name__)
        definition = Definition(name, CODE, {"target": name}) if name else Definition(label, CUSTOM)
        rules, resolved = outside.open_factory(env, given)
    else:
        raise UsageError(
            "An environment is a name, a polymode.Environment or a function that makes one, "
            f"not {type(env).__name__}. Each game needs its own, so pass the function."
        )
    return replace(definition, options=resolved), rules


def make(env: Env, num_envs: int = 1, **options: Any) -> Batch | HostedBatch:
    """A batch of games that resets itself, such as `make("hanabi:2", num_envs=256)`."""
    games, rules = whole_number("num_envs", num_envs, least=1), open_environment(env, options)[1]
    return HostedBatch(rules, games) if isinstance(rules, Hosted) else Batch(rules, games)

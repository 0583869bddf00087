"""The table of method names."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from polymode.errors import unknown
from polymode.methods import settings
from polymode.methods.autoregressive import AutoRegressivePPO
from polymode.methods.base import Method
from polymode.methods.cds import CDS
from polymode.methods.happo import HAPPO
from polymode.methods.maddpg import MADDPG
from polymode.methods.ppo import PPO
from polymode.methods.pqn import PQN
from polymode.methods.q_learning import QLearning
from polymode.methods.sad import SAD
from polymode.nets.mixers import MixerName
from polymode.types import Task


@dataclass(frozen=True)
class MethodEntry:
    name: str
    summary: str
    settings: type[settings.Settings]
    build: Callable[[Task, Any], Method]
    # The groups whose presets apply, most general first.
    groups: tuple[str, ...]


def _ippo(task: Task, options: settings.IPPOSettings) -> Method:
    return PPO(task, options, options.sharing, central_critic=False)


_REPLAY = "value", "replay"


def _q_learner(name: MixerName, summary: str, options: type[settings.QSettings]) -> MethodEntry:
    return MethodEntry(name, summary, options, partial(QLearning, mixer=name), _REPLAY)


_ENTRIES = (
    MethodEntry(
        "pg-shared",
        "PPO, one network without identities",
        settings.PPOSettings,
        partial(PPO, sharing="shared"),
        ("pg",),
    ),
    MethodEntry(
        "pg-id",
        "PPO, one network that reads the agent's ID (also: mappo)",
        settings.PPOSettings,
        partial(PPO, sharing="id"),
        ("pg",),
    ),
    MethodEntry(
        "pg-ind",
        "PPO, one network an agent",
        settings.PPOSettings,
        partial(PPO, sharing="separate"),
        ("pg",),
    ),
    MethodEntry(
        "pg-ar",
        "PPO, agents choose in turn and cover every mode",
        settings.AutoRegressiveSettings,
        AutoRegressivePPO,
        ("pg",),
    ),
    MethodEntry(
        "ippo", "PPO with a critic on each agent's own view", settings.IPPOSettings, _ippo, ("pg",)
    ),
    MethodEntry(
        "happo", "PPO, separate actors updated in turn", settings.PPOSettings, HAPPO, ("pg",)
    ),
    _q_learner("iql", "independent Q-learning", settings.QSettings),
    _q_learner("vdn", "Q-learning, the team's value is a sum", settings.QSettings),
    _q_learner("qmix", "Q-learning with a monotonic mixer", settings.MixerSettings),
    _q_learner("qplex", "Q-learning with a duplex dueling mixer", settings.MixerSettings),
    MethodEntry(
        "pqn", "VDN on fresh rollouts, with no replay", settings.PQNSettings, PQN, ("value",)
    ),
    MethodEntry(
        "cds", "Q-learning that rewards agents for differing", settings.CDSSettings, CDS, _REPLAY
    ),
    MethodEntry(
        "sad", "VDN in which teammates see the greedy action", settings.SADSettings, SAD, _REPLAY
    ),
    MethodEntry(
        "maddpg",
        "deterministic actors, a critic on the joint action",
        settings.MADDPGSettings,
        MADDPG,
        _REPLAY,
    ),
)
METHODS = {entry.name: entry for entry in _ENTRIES}
ALIASES = {"mappo": "pg-id"}


def find_method(name: str) -> MethodEntry:
    plain = name.strip().lower().replace("_", "-")
    plain = ALIASES.get(plain, plain)
    if plain not in METHODS:
        raise unknown("method", name, [*METHODS, *ALIASES])
    return METHODS[plain]

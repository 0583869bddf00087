"""The table of method names."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, get_args

from polymode.errors import UsageError, unknown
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
from polymode.spec import ActionKind, Spec
from polymode.types import Task


@dataclass(frozen=True)
class MethodEntry:
    name: str
    summary: str
    settings: type[settings.Settings]
    build: Callable[[Task, Any], Method]
    # The groups whose presets apply, most general first.
    groups: tuple[str, ...]
    action_kinds: tuple[ActionKind, ...] = ("discrete",)

    def check_suits(self, name: str, spec: Spec) -> None:
        kind = spec.action_kind
        if kind not in self.action_kinds:
            able = [entry.name for entry in METHODS.values() if kind in entry.action_kinds]
            raise UsageError(
                f"{name} has {kind} actions, and {self.name} handles only "
                f"{' or '.join(self.action_kinds)} ones. Use one of: {', '.join(able)}."
            )


def _ippo(task: Task, options: settings.IPPOSettings) -> Method:
    return PPO(task, options, options.sharing, central_critic=False)


_REPLAY = "value", "replay"


def _policy_gradient(
    name: str,
    summary: str,
    build: Callable[[Task, Any], Method],
    options: type[settings.PPOSettings] = settings.PPOSettings,
) -> MethodEntry:
    return MethodEntry(name, summary, options, build, ("pg",), get_args(ActionKind))


def _q_learner(name: MixerName, summary: str, options: type[settings.QSettings]) -> MethodEntry:
    return MethodEntry(name, summary, options, partial(QLearning, mixer=name), _REPLAY)


_ENTRIES = (
    _policy_gradient(
        "pg-shared", "PPO, one network without identities", partial(PPO, sharing="shared")
    ),
    _policy_gradient(
        "pg-id",
        "PPO, one network that reads the agent's ID (also: mappo)",
        partial(PPO, sharing="id"),
    ),
    _policy_gradient("pg-ind", "PPO, one network an agent", partial(PPO, sharing="separate")),
    _policy_gradient(
        "pg-ar",
        "PPO, agents choose in turn and cover every mode",
        AutoRegressivePPO,
        settings.AutoRegressiveSettings,
    ),
    _policy_gradient(
        "ippo", "PPO with a critic on each agent's own view", _ippo, settings.IPPOSettings
    ),
    _policy_gradient("happo", "PPO, separate actors updated in turn", HAPPO),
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
        ("discrete", "continuous"),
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

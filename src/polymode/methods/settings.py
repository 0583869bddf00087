"""Every option of every method, with its range and meaning.

A default here is the fallback; `training/presets.py` adjusts it to each family of environments.
"""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from polymode.errors import UsageError
from polymode.types import Sharing


def _about(description: str, **limits: Any) -> Meta:
    return Meta(description=description, **limits)


COUNT = {"ge": 1, "le": 2**30}
SHARE = {"ge": 0, "le": 1}
POSITIVE = {"gt": 0, "le": 1e30}
WEIGHT = {"ge": 0, "le": 1e30}
SharingOption = Annotated[
    Sharing, _about("one network without or with the agent's ID, or one an agent")
]


class Settings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    num_envs: Annotated[int, _about("games played at once", **COUNT)] = 128
    rollout: Annotated[int, _about("steps of each game between updates", **COUNT)] = 32
    network: Annotated[Literal["mlp", "gru"], _about("without or with memory")] = "mlp"
    width: Annotated[int, _about("units in a hidden layer", ge=2, le=2**14)] = 64
    depth: Annotated[int, _about("hidden layers before the memory", ge=1, le=32)] = 2
    features: Annotated[bool, _about("use the environment's derived features, if any")] = True
    gamma: Annotated[float, _about("discount", **SHARE)] = 0.99
    lr: Annotated[float, _about("Adam's learning rate at the start", **POSITIVE)] = 2e-3
    lr_final_share: Annotated[float, _about("share of lr left at the end", **SHARE)] = 0.0
    max_grad_norm: Annotated[float, _about("gradient clipping", **POSITIVE)] = 0.5
    logs: Annotated[int, _about("rows of training metrics in a run", ge=1, le=10_000)] = 50
    evals: Annotated[int, _about("evaluations in a run", ge=1, le=10_000)] = 10
    eval_episodes: Annotated[int, _about("episodes in each evaluation", ge=1, le=10**7)] = 1000
    eval_greedy: Annotated[bool, _about("evaluate the most likely actions")] = False
    checkpoint_seconds: Annotated[float, _about("time between checkpoints", **WEIGHT)] = 30.0

    def __post_init__(self) -> None:
        if self.batch_steps > 2**26:
            raise UsageError(f"num_envs × rollout is {self.batch_steps:,}; the limit is {2**26:,}")

    @property
    def recurrent(self) -> bool:
        return self.network == "gru"

    @property
    def batch_steps(self) -> int:
        return self.num_envs * self.rollout

    @property
    def watches_off_turn(self) -> bool:
        """Whether agents must see the steps on which they do not move."""
        return self.recurrent


class OnPolicySettings(Settings, frozen=True, kw_only=True):
    epochs: Annotated[int, _about("passes over each rollout", ge=1, le=1000)] = 2
    minibatches: Annotated[int, _about("gradient steps in a pass", **COUNT)] = 4

    def __post_init__(self) -> None:
        super().__post_init__()
        name = "num_envs" if self.recurrent else "num_envs × rollout"
        count = self.num_envs if self.recurrent else self.batch_steps
        if count % self.minibatches:
            raise UsageError(f"minibatches ({self.minibatches}) must divide {name} ({count})")


class PPOSettings(OnPolicySettings, frozen=True, kw_only=True):
    critic_width: Annotated[int, _about("units in a layer of the critic", ge=2, le=2**14)] = 64
    critic_depth: Annotated[int, _about("hidden layers of the critic", ge=1, le=32)] = 2
    gae_lambda: Annotated[float, _about("GAE's λ", **SHARE)] = 0.9
    clip: Annotated[float, _about("how far a ratio may leave 1", **POSITIVE)] = 0.2
    entropy: Annotated[float, _about("weight of each agent's entropy bonus", **WEIGHT)] = 0.02
    entropy_final_share: Annotated[float, _about("share of it left at the end", **SHARE)] = 0.0


class IPPOSettings(PPOSettings, frozen=True, kw_only=True):
    sharing: SharingOption = "id"


class AutoRegressiveSettings(PPOSettings, frozen=True, kw_only=True):
    order: Annotated[
        Literal["fixed", "random"], _about("the order in which agents choose at each step")
    ] = "fixed"
    chained_ratio: Annotated[
        bool, _about("multiply an agent's ratio by those of the agents before it")
    ] = False
    joint_entropy: Annotated[
        float, _about("α at the start, in units of mean less worst reward; 0 is off", **WEIGHT)
    ] = 0.05
    joint_entropy_final_share: Annotated[
        float, _about("share of α left at the end, reached geometrically", gt=0, le=1)
    ] = 0.1

"""The settings that methods have in common, with their ranges and meanings.

A default here is the fallback, which each family of environments adjusts with its presets.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from polymode.errors import UsageError
from polymode.nets.encoders import ENCODERS
from polymode.nets.encoders.base import Encoder
from polymode.nets.memory import MEMORIES
from polymode.nets.memory.base import Memory
from polymode.types import Sharing
from polymode.user_code import Code


def about(description: str, **limits: Any) -> Meta:
    """A setting's meaning, and limits such as `ge=0`."""
    return Meta(description=description, **limits)


def tunable(description: str, **limits: Any) -> Meta:
    """A float that the compiled program takes as an input, so that one serves every value of it.

    A method sees an array. Only 0 stays a Python number, so that `is_off` can leave work out.
    """
    return Meta(description=description, extra={"tunable": True}, **limits)


def is_off(value: Any) -> bool:
    """Whether a setting is known to be 0 while tracing, so that its term can be left out."""
    return isinstance(value, int | float) and value == 0


@dataclass(frozen=True, eq=False)
class Part:
    """Marks a setting that takes one of `names`, or a subclass of `base` that the user wrote."""

    base: type
    names: Mapping[str, Any]


@dataclass(frozen=True)
class Earlier:
    """Marks a setting with the value for runs that were saved before it existed."""

    value: Any


def part_of(names: Mapping[str, Any], setting: str) -> Any:
    """The class that such a setting stands for."""
    return setting.value if isinstance(setting, Code) else names[setting]


COUNT = {"ge": 1, "le": 2**30}
SHARE = {"ge": 0, "le": 1}
POSITIVE = {"gt": 0, "le": 1e30}
WEIGHT = {"ge": 0, "le": 1e30}
SharingOption = Annotated[
    Sharing, about("one network without or with the agent's ID, or one an agent")
]


NetworkOption = Annotated[str, about("without or with memory"), Part(Memory, MEMORIES)]


# Read by the run loop alone.
LOOP_SETTINGS = "logs", "evals", "eval_episodes", "eval_share", "eval_greedy", "checkpoint_seconds"


class Settings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What every method has. A subclass adds fields, each described by `about` or `tunable`."""

    num_envs: Annotated[int, about("games played at once", **COUNT)] = 128
    rollout: Annotated[int, about("steps of each game between updates", **COUNT)] = 32
    network: NetworkOption = "mlp"
    encoder: Annotated[str, about("how an observation is read"), Part(Encoder, ENCODERS)] = "flat"
    width: Annotated[int, about("units in a hidden layer", ge=2, le=2**14)] = 64
    depth: Annotated[int, about("hidden layers before the memory", ge=1, le=32)] = 2
    features: Annotated[bool | str, about("use the environment's derived features, if any")] = True
    recall: Annotated[bool, about("add the features' record of earlier steps")] = False
    gamma: Annotated[float, tunable("discount", **SHARE)] = 0.99
    shaping_decay: Annotated[
        float,
        tunable("share of the run over which a shaped reward fades; 0 keeps it", **SHARE),
        Earlier(0.0),
    ] = 0.5
    opening: Annotated[
        float,
        tunable("share of episodes that the team opens by repeating a random action", **SHARE),
    ] = 0.0
    slips: Annotated[
        float, about("with partners, the most often that one acts at random", **SHARE)
    ] = 0.0
    optimizer: Annotated[
        Literal["adam", "muon"], about("muon takes orthogonalised steps in the hidden layers")
    ] = "adam"
    lr: Annotated[float, tunable("learning rate at the start", **POSITIVE)] = 2e-3
    lr_final_share: Annotated[float, tunable("share of lr left at the end", **SHARE)] = 0.0
    max_grad_norm: Annotated[float, tunable("gradient clipping", **POSITIVE)] = 0.5
    precision: Annotated[
        Literal["float32", "bfloat16"], about("of the networks' matrix products in training")
    ] = "float32"
    logs: Annotated[int, about("rows of training metrics in a run", ge=1, le=10_000)] = 50
    evals: Annotated[int, about("evaluations in a run", ge=1, le=10_000)] = 10
    eval_episodes: Annotated[int, about("episodes in each evaluation", ge=1, le=10**7)] = 1000
    eval_share: Annotated[
        float, about("the most steps that evaluations play, over training's; 0 is any", **WEIGHT)
    ] = 0.0
    eval_greedy: Annotated[bool, about("evaluate the most likely actions")] = False
    checkpoint_seconds: Annotated[float, about("time between checkpoints", **WEIGHT)] = 30.0

    def __post_init__(self) -> None:
        if self.batch_steps > 2**26:
            raise UsageError(f"num_envs × rollout is {self.batch_steps:,}; the limit is {2**26:,}")

    @property
    def recurrent(self) -> bool:
        return self.network != "mlp"

    @property
    def batch_steps(self) -> int:
        return self.num_envs * self.rollout

    @property
    def watches_off_turn(self) -> bool:
        """Whether agents must see the steps on which they do not move."""
        return self.recurrent

    @property
    def latents(self) -> int:
        """How many values a draw can take that is made once an episode and shown to all."""
        return 0

    @property
    def sees_endings(self) -> bool:
        """Whether a terminated episode shows its final observation too, as a truncated one does."""
        return False

    @property
    def shared_sizes(self) -> dict[str, int]:
        """What several devices share out among them."""
        return {"num_envs": self.num_envs}


class OnPolicySettings(Settings, frozen=True, kw_only=True):
    """Of a method that learns from each rollout and then drops it."""

    epochs: Annotated[int, about("passes over each rollout", ge=1, le=1000)] = 2
    minibatches: Annotated[int, about("gradient steps in a pass", **COUNT)] = 4
    overlap: Annotated[
        bool, about("simulators play the next rollout during an update, with the weights before it")
    ] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        name = "num_envs" if self.recurrent else "num_envs × rollout"
        count = self.num_envs if self.recurrent else self.batch_steps
        if count % self.minibatches:
            raise UsageError(f"minibatches ({self.minibatches}) must divide {name} ({count})")

    @property
    def shared_sizes(self) -> dict[str, int]:
        count = self.num_envs if self.recurrent else self.batch_steps
        return super().shared_sizes | {"the size of a minibatch": count // self.minibatches}


ValueScaleOption = Annotated[
    float, about("the unit of action values; 0 takes it from the returns", **WEIGHT)
]
RunningScale = Annotated[
    bool, about("with value_scale=0, follow all returns and not only the first"), Earlier(False)
]
EpsilonStart = Annotated[float, tunable("chance of a random action at the start", **SHARE)]
EpsilonEnd = Annotated[float, tunable("chance of a random action at the end", **SHARE)]
EpsilonDecay = Annotated[float, tunable("share of the run over which ε falls", gt=0, le=1)]
TraceOption = Annotated[float, tunable("λ of the targets", **SHARE)]


ValueGradNorm = Annotated[float, tunable("gradient clipping", **POSITIVE)]


class ReplaySettings(Settings, frozen=True, kw_only=True):
    """Of a method that learns from a replay buffer."""

    max_grad_norm: ValueGradNorm = 10.0
    value_scale: ValueScaleOption = 0.0
    running_scale: RunningScale = True
    buffer_steps: Annotated[int, about("steps that replay keeps", ge=1, le=10**13)] = 100_000
    buffer_float16: Annotated[bool, about("keep real observations in half precision")] = False
    batch_size: Annotated[int, about("sequences in a gradient step", ge=1, le=2**20)] = 32
    burn_in: Annotated[
        int,
        about("steps replayed to refresh a memory before each sequence", ge=0, le=1024),
        Earlier(0),
    ] = 4
    updates: Annotated[int, about("gradient steps after each rollout", ge=1, le=2**20)] = 8
    target_rate: Annotated[
        float, tunable("how far target networks move each gradient step", gt=0, le=1)
    ] = 0.05
    n_step: Annotated[int, about("steps that a target looks ahead", **COUNT)] = 1
    td_lambda: Annotated[float, tunable("λ within those steps; 1 is plain n-step", **SHARE)] = 1.0
    priority_exponent: Annotated[float, tunable("0 is uniform replay", **SHARE)] = 0.0
    priority_correction: Annotated[float, tunable("exponent of importance weights", **SHARE)] = 0.4

    @property
    def shared_sizes(self) -> dict[str, int]:
        return super().shared_sizes | {"batch_size": self.batch_size}


class AnnealedReplaySettings(ReplaySettings, frozen=True, kw_only=True):
    epsilon_start: EpsilonStart = 1.0
    epsilon_end: EpsilonEnd = 0.01
    epsilon_decay: EpsilonDecay = 0.3


DoubleQOption = Annotated[bool, about("the online network picks the target's action")]
OffTurnValues = Annotated[
    bool, about("in a turn-based game, add the values of the players who wait"), Earlier(False)
]
MixerWidth = Annotated[int, about("units in the mixer's networks", ge=2, le=2**12)]

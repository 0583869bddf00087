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
    optimizer: Annotated[
        Literal["adam", "muon"], _about("muon takes orthogonalised steps in the hidden layers")
    ] = "adam"
    lr: Annotated[float, _about("learning rate at the start", **POSITIVE)] = 2e-3
    lr_final_share: Annotated[float, _about("share of lr left at the end", **SHARE)] = 0.0
    max_grad_norm: Annotated[float, _about("gradient clipping", **POSITIVE)] = 0.5
    precision: Annotated[
        Literal["float32", "bfloat16"], _about("of the networks' matrix products in training")
    ] = "float32"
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

    @property
    def shared_sizes(self) -> dict[str, int]:
        """What several devices share out among them."""
        return {"num_envs": self.num_envs}


class OnPolicySettings(Settings, frozen=True, kw_only=True):
    epochs: Annotated[int, _about("passes over each rollout", ge=1, le=1000)] = 2
    minibatches: Annotated[int, _about("gradient steps in a pass", **COUNT)] = 4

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


class PPOSettings(OnPolicySettings, frozen=True, kw_only=True):
    encoder: Annotated[
        Literal["flat", "attention"], _about("read the observation whole, or entity by entity")
    ] = "flat"
    critic_width: Annotated[int, _about("units in a layer of the critic", ge=2, le=2**14)] = 64
    critic_depth: Annotated[int, _about("hidden layers of the critic", ge=1, le=32)] = 2
    gae_lambda: Annotated[float, _about("GAE's λ", **SHARE)] = 0.9
    clip: Annotated[float, _about("how far a ratio may leave 1", **POSITIVE)] = 0.2
    entropy: Annotated[float, _about("weight of each agent's entropy bonus", **WEIGHT)] = 0.02
    barrier: Annotated[float, _about("weight of keeping every action in play", **WEIGHT)] = 0.0
    entropy_final_share: Annotated[float, _about("share of both left at the end", **SHARE)] = 0.0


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


ValueScaleOption = Annotated[
    float, _about("the unit of action values; 0 takes it from the first rewards", **WEIGHT)
]
EpsilonStart = Annotated[float, _about("chance of a random action at the start", **SHARE)]
EpsilonEnd = Annotated[float, _about("chance of a random action at the end", **SHARE)]
EpsilonDecay = Annotated[float, _about("share of the run over which ε falls", gt=0, le=1)]
TraceOption = Annotated[float, _about("λ of the targets", **SHARE)]


ValueGradNorm = Annotated[float, _about("gradient clipping", **POSITIVE)]


class PQNSettings(OnPolicySettings, frozen=True, kw_only=True):
    max_grad_norm: ValueGradNorm = 10.0
    sharing: SharingOption = "id"
    value_scale: ValueScaleOption = 0.0
    td_lambda: TraceOption = 0.7
    epsilon_start: EpsilonStart = 1.0
    epsilon_end: EpsilonEnd = 0.01
    epsilon_decay: EpsilonDecay = 0.3


class ReplaySettings(Settings, frozen=True, kw_only=True):
    max_grad_norm: ValueGradNorm = 10.0
    value_scale: ValueScaleOption = 0.0
    buffer_steps: Annotated[int, _about("steps that replay keeps", ge=1, le=10**13)] = 100_000
    buffer_float16: Annotated[bool, _about("keep real observations in half precision")] = False
    batch_size: Annotated[int, _about("sequences in a gradient step", ge=1, le=2**20)] = 32
    updates: Annotated[int, _about("gradient steps after each rollout", ge=1, le=2**20)] = 8
    target_rate: Annotated[
        float, _about("how far target networks move each gradient step", gt=0, le=1)
    ] = 0.05
    n_step: Annotated[int, _about("steps that a target looks ahead", **COUNT)] = 1
    td_lambda: Annotated[float, _about("λ within those steps; 1 is plain n-step", **SHARE)] = 1.0
    priority_exponent: Annotated[float, _about("0 is uniform replay", **SHARE)] = 0.0
    priority_correction: Annotated[float, _about("exponent of importance weights", **SHARE)] = 0.4

    @property
    def shared_sizes(self) -> dict[str, int]:
        return super().shared_sizes | {"batch_size": self.batch_size}


class AnnealedReplaySettings(ReplaySettings, frozen=True, kw_only=True):
    epsilon_start: EpsilonStart = 1.0
    epsilon_end: EpsilonEnd = 0.01
    epsilon_decay: EpsilonDecay = 0.3


DoubleQOption = Annotated[bool, _about("the online network picks the target's action")]
MixerWidth = Annotated[int, _about("units in the mixer's networks", ge=2, le=2**12)]


class QSettings(AnnealedReplaySettings, frozen=True, kw_only=True):
    sharing: SharingOption = "id"
    double_q: DoubleQOption = True
    dueling: Annotated[bool, _about("separate heads for value and advantage")] = False


class MixerSettings(QSettings, frozen=True, kw_only=True):
    mixer_width: MixerWidth = 32


class CDSSettings(AnnealedReplaySettings, frozen=True, kw_only=True):
    double_q: DoubleQOption = True
    priority_exponent: Annotated[float, _about("0 is uniform replay", **SHARE)] = 0.6
    mixer: Annotated[Literal["qmix", "qplex"], _about("how agents' values combine")] = "qmix"
    mixer_width: MixerWidth = 32
    intrinsic: Annotated[float, _about("weight of the diversity reward", **WEIGHT)] = 0.05
    intrinsic_final_share: Annotated[float, _about("share of it left at the end", **SHARE)] = 1.0
    beta1: Annotated[float, _about("weight of what an identity predicts", **WEIGHT)] = 0.5
    beta2: Annotated[float, _about("weight of acting unlike the others", **WEIGHT)] = 1.0
    l1: Annotated[float, _about("penalty on each agent's own head", **WEIGHT)] = 0.1

    @property
    def watches_off_turn(self) -> bool:
        return True


class SADSettings(ReplaySettings, frozen=True, kw_only=True):
    network: Annotated[Literal["mlp", "gru"], _about("without or with memory")] = "gru"
    gamma: Annotated[float, _about("discount", **SHARE)] = 0.999
    n_step: Annotated[int, _about("steps that a target looks ahead", **COUNT)] = 3
    priority_exponent: Annotated[float, _about("0 is uniform replay", **SHARE)] = 0.6
    sharing: SharingOption = "id"
    double_q: DoubleQOption = True
    ladder_top: Annotated[float, _about("ε of the most random game", **SHARE)] = 0.4
    ladder_spread: Annotated[
        float, _about("the least random game has ε = top ** (1 + spread)", ge=0, le=100)
    ] = 7.0
    auxiliary: Annotated[
        float, _about("weight of predicting what an agent cannot see of itself", **WEIGHT)
    ] = 0.25

    @property
    def watches_off_turn(self) -> bool:
        return True


class MADDPGSettings(AnnealedReplaySettings, frozen=True, kw_only=True):
    sharing: SharingOption = "separate"
    critic_width: Annotated[int, _about("units in a layer of the critic", ge=2, le=2**14)] = 64
    logit_penalty: Annotated[float, _about("keeps the actors' logits small", **WEIGHT)] = 1e-3
    noise: Annotated[
        float, _about("spread of exploration in continuous actions, in half-ranges", **WEIGHT)
    ] = 0.2

"""The parts that a method, a network or a task of your own is built from."""

from polymode.envs.canvas import Canvas
from polymode.envs.features import Features
from polymode.envs.painting import Painter
from polymode.envs.presets import Presets
from polymode.methods.base import Method, Metrics
from polymode.methods.ops.losses import clipped_surrogate, td_loss
from polymode.methods.ops.moments import ValueNormaliser, masked_mean, standardise
from polymode.methods.ops.optimising import (
    Trained,
    gradient_step,
    linear,
    over_minibatches,
    with_optimiser,
)
from polymode.methods.ops.replay import Replay
from polymode.methods.ops.returns import gae, lambda_returns, n_step_returns
from polymode.methods.policy_gradient.autoregressive import (
    AutoRegressivePPO,
    AutoRegressiveSettings,
)
from polymode.methods.policy_gradient.ppo import PPO, Minibatch, PPOSettings
from polymode.methods.policy_gradient.shared_encoder import SharedEncoderPPO
from polymode.methods.settings import (
    OnPolicySettings,
    ReplaySettings,
    Settings,
    about,
    is_off,
    tunable,
)
from polymode.methods.value.off_policy import OffPolicy, ReplayMinibatch
from polymode.methods.value.pqn import PQN
from polymode.methods.value.q_learning import QMIX, VDN, MixerSettings, QSettings
from polymode.nets.actions import distribution, encode_actions
from polymode.nets.actors.base import Actor, Noise
from polymode.nets.actors.q_team import FixedValueNormaliser, QActor, QTeam
from polymode.nets.actors.stochastic import AutoRegressiveActor, IndependentActor, StochasticActor
from polymode.nets.config import NetworkConfig
from polymode.nets.critics import Critic
from polymode.nets.distributions import Categorical, best_legal, epsilon_greedy, value_of
from polymode.nets.encoders.base import Encoder
from polymode.nets.inputs import central_inputs, central_size, identities, seat_inputs, seat_size
from polymode.nets.layers import MLP, Dense, activate
from polymode.nets.memory.base import Memory
from polymode.nets.memory.gru import GRU
from polymode.nets.mixers import (
    AdditiveMixer,
    DuplexDuelingMixer,
    IndependentMixer,
    Mixer,
    MonotonicMixer,
    chosen_values,
)
from polymode.nets.torso import Torso
from polymode.stored import stored_as
from polymode.types import Cue, Task, Trajectory, View

__all__ = [
    "GRU",
    "MLP",
    "PPO",
    "PQN",
    "QMIX",
    "VDN",
    "Actor",
    "AdditiveMixer",
    "AutoRegressiveActor",
    "AutoRegressivePPO",
    "AutoRegressiveSettings",
    "Canvas",
    "Categorical",
    "Critic",
    "Cue",
    "Dense",
    "DuplexDuelingMixer",
    "Encoder",
    "Features",
    "FixedValueNormaliser",
    "IndependentActor",
    "IndependentMixer",
    "Memory",
    "Method",
    "Metrics",
    "Minibatch",
    "Mixer",
    "MixerSettings",
    "MonotonicMixer",
    "NetworkConfig",
    "Noise",
    "OffPolicy",
    "OnPolicySettings",
    "PPOSettings",
    "Painter",
    "Presets",
    "QActor",
    "QSettings",
    "QTeam",
    "Replay",
    "ReplayMinibatch",
    "ReplaySettings",
    "Settings",
    "SharedEncoderPPO",
    "StochasticActor",
    "Task",
    "Torso",
    "Trained",
    "Trajectory",
    "ValueNormaliser",
    "View",
    "about",
    "activate",
    "best_legal",
    "central_inputs",
    "central_size",
    "chosen_values",
    "clipped_surrogate",
    "distribution",
    "encode_actions",
    "epsilon_greedy",
    "gae",
    "gradient_step",
    "identities",
    "is_off",
    "lambda_returns",
    "linear",
    "masked_mean",
    "n_step_returns",
    "over_minibatches",
    "seat_inputs",
    "seat_size",
    "standardise",
    "stored_as",
    "td_loss",
    "tunable",
    "value_of",
    "with_optimiser",
]

"""Q-learning for a team. IQL, VDN, QMIX and QPLEX are this loss with different mixers."""

from abc import abstractmethod
from typing import Annotated, Any, ClassVar, Generic, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray
from numpy.random import Generator

from polymode.methods.base import VALUE_SCALE, Metrics
from polymode.methods.ops.losses import td_loss
from polymode.methods.ops.moments import masked_mean
from polymode.methods.settings import (
    AnnealedReplaySettings,
    DoubleQOption,
    MixerWidth,
    OffTurnValues,
    ReplaySettings,
    SharingOption,
    about,
)
from polymode.methods.value.exploration import annealed_epsilon
from polymode.methods.value.off_policy import Details, OffPolicy, OffPolicyState, ReplayMinibatch
from polymode.nets.actors.q_team import QActor, QTeam, Values
from polymode.nets.distributions import best_legal, epsilon_greedy
from polymode.nets.mixers import (
    AdditiveMixer,
    DuplexDuelingMixer,
    IndependentMixer,
    Mixer,
    MonotonicMixer,
)
from polymode.stored import stored_as
from polymode.types import Trajectory, View

Options = TypeVar("Options", bound=ReplaySettings)


class QSettings(AnnealedReplaySettings, frozen=True, kw_only=True):
    """The settings of `iql` and `vdn`."""

    sharing: SharingOption = "id"
    double_q: DoubleQOption = True
    dueling: Annotated[bool, about("separate heads for value and advantage")] = False


class VDNSettings(QSettings, frozen=True, kw_only=True):
    off_turn_values: OffTurnValues = True

    @property
    def watches_off_turn(self) -> bool:
        return self.recurrent or self.off_turn_values


class MixerSettings(QSettings, frozen=True, kw_only=True):
    """The settings of `qmix`."""

    mixer_width: MixerWidth = 32


@stored_as(team="team", auxiliary="auxiliary")
class QModel(NamedTuple):
    team: QTeam
    # Networks that only help training, and so are no part of the policy.
    auxiliary: Any


class Shaping(NamedTuple):
    """What a variant adds to plain Q-learning, in network units."""

    reward: Float[Array, "time env"] | float
    loss: Array | float
    metrics: Metrics


class QLearner(OffPolicy[Options, QModel], Generic[Options]):
    """Double Q-learning (van Hasselt et al., 2016) on the team's value."""

    @abstractmethod
    def new_team(self, rng: Generator) -> QTeam: ...

    @abstractmethod
    def epsilon(self, progress: Array, games: int) -> Array: ...

    def new_auxiliary(self, rng: Generator) -> Any:
        return None

    def shaping(self, model: QModel, values: Values, minibatch: ReplayMinibatch) -> Shaping:
        """`values` are the online network's, on the rows where the batch has a step."""
        return Shaping(0.0, 0.0, {})

    def new_model(self, rng: Generator) -> QModel:
        return QModel(self.new_team(rng), self.new_auxiliary(rng))

    def rescaled(self, model: QModel, ratio: Array) -> QModel | None:
        team = model.team.rescaled(ratio)
        return None if team is None else model._replace(team=team)

    def remembered(self, steps: Trajectory) -> Array:
        return steps.actions if steps.extras is None else steps.extras

    def actor(self, state: OffPolicyState) -> QActor:
        return QActor(state.online.model.team, state.normaliser)

    def parts(self, state: OffPolicyState) -> dict[str, Any]:
        team, auxiliary = state.online.model
        return {
            "Q networks": team.own_networks,
            "mixer": team.mixer,
            "no-op values": team.no_op_head,
            "predictors": auxiliary,
            VALUE_SCALE: state.normaliser,
        }

    def act(
        self, state: OffPolicyState, view: View, memory: Any, key: PRNGKeyArray, progress: Array
    ) -> tuple[Array, Any, Array | None]:
        team = state.online.model.team
        greedy, memory = team.choose(view, memory)
        actions = epsilon_greedy(greedy, view.legal, self.epsilon(progress, len(greedy)), key)
        return actions, memory, self.replay.small(greedy) if team.announces else None

    def loss(self, model: QModel, minibatch: ReplayMinibatch) -> tuple[Array, Details]:
        batch = minibatch.batch
        views = jax.tree.map(lambda x: x[:-1], batch.views)
        taken, next_values = self._unroll(model.team, views, minibatch)
        chosen = model.team.mixer(taken.q, batch.actions, views)
        shaping = self.shaping(model, taken, minibatch)
        targets = self.targets(minibatch, next_values, shaping.reward)
        loss, errors = td_loss(chosen - targets, batch, minibatch.weights)
        q_value = minibatch.normaliser.denormalise(masked_mean(chosen, batch.played[..., None]))
        metrics = {"td_loss": loss, "q_value": q_value} | shaping.metrics
        return loss + shaping.loss, (errors, metrics)

    def _unroll(self, team: QTeam, views: View, minibatch: ReplayMinibatch) -> tuple[Values, Array]:
        """The online values on the rows with a step (`views`), and the value after each step."""
        batch = minibatch.batch
        if self.task.spec.max_steps > 1:
            values = team.unroll(batch.views, batch.memory, batch.extras)
            return jax.tree.map(lambda x: x[:-1], values), self.next_values(values.q, minibatch)

        def look_ahead() -> Array:
            online = jax.lax.stop_gradient(team).unroll(batch.views, batch.memory, batch.extras)
            return self.next_values(online.q, minibatch)

        # Nothing follows a one-step game unless it was cut off, which spares half of the work.
        taken = team.unroll(views, batch.memory, jax.tree.map(lambda x: x[:-1], batch.extras))
        nothing = jnp.zeros_like(jax.eval_shape(look_ahead))
        return taken, jax.lax.cond(batch.truncated.any(), look_ahead, lambda: nothing)

    def next_values(self, online_q: Array, minibatch: ReplayMinibatch) -> Array:
        """The target network's value of the best legal joint action after each step."""
        batch, team = minibatch.batch, minibatch.target.team
        q = team.unroll(batch.views, minibatch.target_memory, batch.extras).q[1:]
        views = jax.tree.map(lambda x: x[1:], batch.views)
        best = best_legal(
            online_q[1:] if getattr(self.settings, "double_q", True) else q, views.legal
        )
        return team.mixer(q, best, views)


class VDN(QLearner[QSettings]):
    """Value decomposition networks (Sunehag et al., 2018)."""

    Settings: ClassVar[type[QSettings]] = VDNSettings
    mixer: ClassVar[type[Mixer]] = AdditiveMixer

    def new_team(self, rng: Generator) -> QTeam:
        settings = self.settings
        mixer = self.mixer(self.task, getattr(settings, "mixer_width", 0), rng)
        config = self.network_config(settings.sharing)
        off_turn = getattr(settings, "off_turn_values", False)
        return QTeam(
            self.task, config, mixer, rng, dueling=settings.dueling, off_turn_values=off_turn
        )

    def epsilon(self, progress: Array, games: int) -> Array:
        return annealed_epsilon(self.settings, progress)


class IQL(VDN):
    """Independent Q-learning (Tan, 1993)."""

    Settings = QSettings
    mixer = IndependentMixer


class QMIX(VDN):
    """Monotonic value factorisation (Rashid et al., 2018)."""

    Settings = MixerSettings
    mixer: ClassVar[type[Mixer]] = MonotonicMixer


class QPLEX(QMIX):
    """Duplex dueling multi-agent Q-learning (Wang et al., 2021)."""

    mixer = DuplexDuelingMixer

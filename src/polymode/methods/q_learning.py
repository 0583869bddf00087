"""Q-learning for a team. IQL, VDN, QMIX and QPLEX are this loss with different mixers."""

from abc import abstractmethod
from typing import Any, Generic, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray
from numpy.random import Generator

from polymode.methods.action_values import annealed_epsilon, td_loss
from polymode.methods.base import VALUE_SCALE, Metrics
from polymode.methods.moments import masked_mean
from polymode.methods.off_policy import Details, Lesson, OffPolicy, OffPolicyState
from polymode.methods.settings import CDSSettings, MixerSettings, QSettings, SADSettings
from polymode.nets.distributions import best_legal, epsilon_greedy
from polymode.nets.mixers import MixerName, new_mixer
from polymode.nets.q_team import QActor, QTeam, Units, Values
from polymode.types import Task, View

Options = TypeVar("Options", bound=QSettings | CDSSettings | SADSettings)


class QModel(NamedTuple):
    team: QTeam
    # Networks that only help training, and so are no part of the policy.
    aids: Any


class Shaping(NamedTuple):
    """What a variant adds to plain Q-learning, in network units."""

    reward: Float[Array, "time env"] | float
    loss: Array | float
    metrics: Metrics


class QLearner(OffPolicy[Options, QModel], Generic[Options]):
    metric_names: tuple[str, ...] = ("td_loss", "q_value")

    @abstractmethod
    def new_team(self, rng: Generator) -> QTeam: ...

    @abstractmethod
    def epsilon(self, progress: Array, games: int) -> Array: ...

    def new_aids(self, rng: Generator) -> Any:
        return None

    def shaping(self, model: QModel, values: Values, lesson: Lesson) -> Shaping:
        """`values` are the online network's, on the rows where the batch has a step."""
        return Shaping(0.0, 0.0, {})

    def new_model(self, rng: Generator) -> QModel:
        return QModel(self.new_team(rng), self.new_aids(rng))

    def new_actor(self, rng: Generator) -> QActor:
        return QActor(self.new_team(rng), Units.fixed())

    def actor(self, state: OffPolicyState) -> QActor:
        return QActor(state.online.model.team, state.units)

    def parts(self, state: OffPolicyState) -> dict[str, Any]:
        team, aids = state.online.model
        return {
            "Q networks": team.own_networks,
            "mixer": team.mixer,
            "predictors": aids,
            VALUE_SCALE: state.units,
        }

    def act(
        self, state: OffPolicyState, view: View, memory: Array, key: PRNGKeyArray, progress: Array
    ) -> tuple[Array, Array, Array | None]:
        team = state.online.model.team
        greedy, memory = team.choose(view, memory)
        actions = epsilon_greedy(greedy, view.legal, self.epsilon(progress, len(greedy)), key)
        return actions, memory, greedy if team.announces else None

    def loss(self, model: QModel, lesson: Lesson) -> tuple[Array, Details]:
        batch = lesson.batch
        views = jax.tree.map(lambda x: x[:-1], batch.views)
        taken, next_values = self._unroll(model.team, views, lesson)
        chosen = model.team.mixer(taken.q, batch.actions, views)
        shaping = self.shaping(model, taken, lesson)
        targets = self.targets(lesson, next_values, shaping.reward)
        loss, errors = td_loss(chosen - targets, batch, lesson.weights)
        q_value = lesson.units.from_units(masked_mean(chosen, batch.played[..., None]))
        metrics = {"td_loss": loss, "q_value": q_value} | shaping.metrics
        return loss + shaping.loss, (errors, metrics)

    def _unroll(self, team: QTeam, views: View, lesson: Lesson) -> tuple[Values, Array]:
        """The online values on the rows with a step (`views`), and the value after each step."""
        batch = lesson.batch
        if self.task.spec.max_steps > 1:
            values = team.unroll(batch.views, batch.memory, batch.extras)
            return jax.tree.map(lambda x: x[:-1], values), self.next_values(values.q, lesson)

        def look_ahead() -> Array:
            online = jax.lax.stop_gradient(team).unroll(batch.views, batch.memory, batch.extras)
            return self.next_values(online.q, lesson)

        # Nothing follows a one-step game unless it was cut off, which spares half of the work.
        taken = team.unroll(views, batch.memory, jax.tree.map(lambda x: x[:-1], batch.extras))
        nothing = jnp.zeros_like(jax.eval_shape(look_ahead))
        return taken, jax.lax.cond(batch.truncated.any(), look_ahead, lambda: nothing)

    def next_values(self, online_q: Array, lesson: Lesson) -> Array:
        """The target network's value of the best legal joint action after each step."""
        batch, team = lesson.batch, lesson.target.team
        q = team.unroll(batch.views, batch.memory, batch.extras).q[1:]
        views = jax.tree.map(lambda x: x[1:], batch.views)
        best = best_legal(online_q[1:] if self.settings.double_q else q, views.legal)
        return team.mixer(q, best, views)


class QLearning(QLearner[QSettings]):
    def __init__(self, task: Task, settings: QSettings, mixer: MixerName) -> None:
        super().__init__(task, settings)
        self.mixer = mixer

    def new_team(self, rng: Generator) -> QTeam:
        settings = self.settings
        width = settings.mixer_width if isinstance(settings, MixerSettings) else 0
        mixer = new_mixer(self.mixer, self.task, width, rng)
        return QTeam(self.task, self.design(settings.sharing), mixer, rng, dueling=settings.dueling)

    def epsilon(self, progress: Array, games: int) -> Array:
        return annealed_epsilon(self.settings, progress)

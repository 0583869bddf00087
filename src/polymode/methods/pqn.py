"""PQN: VDN with layer normalisation and Q(λ) on fresh rollouts; no replay, no target network."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray
from numpy.random import Generator

from polymode.methods.action_values import annealed_epsilon, settle_units
from polymode.methods.base import VALUE_SCALE, Method, Metrics
from polymode.methods.moments import masked_mean
from polymode.methods.optimising import Trained, descend, over_minibatches, trainable
from polymode.methods.returns import lambda_returns
from polymode.methods.settings import PQNSettings
from polymode.nets.distributions import best_legal, epsilon_greedy
from polymode.nets.mixers import Sum
from polymode.nets.q_team import QActor, QTeam, Units
from polymode.types import Trajectory, View


class PQNState(NamedTuple):
    team: Trained[QTeam]
    units: Units


class PQN(Method[PQNSettings, PQNState]):
    metric_names = ("td_loss", "q_value")

    def new_model(self, rng: Generator) -> QTeam:
        return QTeam(self.task, self.design(self.settings.sharing), Sum(), rng)

    def new_actor(self, rng: Generator) -> QActor:
        return QActor(self.new_model(rng), Units.fixed())

    def init(self, model: QTeam, example: View) -> PQNState:
        return PQNState(trainable(model), Units.fixed(self.settings.value_scale))

    def actor(self, state: PQNState) -> QActor:
        return QActor(state.team.model, state.units)

    def parts(self, state: PQNState) -> dict[str, Any]:
        return {"Q networks": state.team.model.own_networks, VALUE_SCALE: state.units}

    def act(
        self, state: PQNState, view: View, memory: Array, key: PRNGKeyArray, progress: Array
    ) -> tuple[Array, Array, None]:
        greedy, memory = state.team.model.choose(view, memory)
        epsilon = annealed_epsilon(self.settings, progress)
        return epsilon_greedy(greedy, view.legal, epsilon, key), memory, None

    def update(
        self, state: PQNState, trajectory: Trajectory, key: PRNGKeyArray, progress: Array
    ) -> tuple[PQNState, Metrics]:
        units = settle_units(state.units, trajectory, self.settings.gamma)
        targets = units.to_units(self.returns(state.team.model, units, trajectory))

        def step(team: Trained[QTeam], part: tuple, memory: Array) -> tuple[Trained, Metrics]:
            views, actions, targets, played = part

            def loss(model: QTeam) -> tuple[Array, Metrics]:
                chosen = model.mixer(model.unroll(views, memory).q, actions, views)[..., 0]
                value = masked_mean(jnp.square(chosen - targets), played)
                q_value = units.from_units(masked_mean(chosen, played))
                return value, {"td_loss": value, "q_value": q_value}

            return descend(team, loss, self.settings, progress)

        views = jax.tree.map(lambda x: x[:-1], trajectory.views)
        data = views, trajectory.actions, targets, trajectory.played
        team, metrics = over_minibatches(
            step, state.team, data, trajectory.memory, self.settings, key
        )
        return PQNState(team, units), metrics

    def returns(self, team: QTeam, units: Units, steps: Trajectory) -> Float[Array, "time env"]:
        """Peng's Q(λ), from the network that played the rollout."""
        q = team.unroll(steps.views, steps.memory).q
        best = team.mixer(q, best_legal(q, steps.views.legal), steps.views)[1:, :, 0]
        gamma, trace = self.settings.gamma, self.settings.td_lambda
        return lambda_returns(
            steps.rewards, units.from_units(best), steps.terminated, steps.truncated, gamma, trace
        )

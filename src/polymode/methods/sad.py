"""SAD: VDN in which teammates hear the greedy action, so exploring does not blur its meaning."""

import jax.numpy as jnp
import optax
from jaxtyping import Array, Float
from numpy.random import Generator

from polymode.methods.moments import masked_mean
from polymode.methods.off_policy import Lesson
from polymode.methods.q_learning import QLearner, QModel, Shaping
from polymode.methods.settings import SADSettings
from polymode.nets.layers import Dense
from polymode.nets.mixers import Sum
from polymode.nets.q_team import QTeam, Values


class SAD(QLearner[SADSettings]):
    metric_names = (*QLearner.metric_names, "auxiliary_loss")

    def new_team(self, rng: Generator) -> QTeam:
        design = self.design(self.settings.sharing)
        return QTeam(self.task, design, Sum(), rng, dueling=True, announces=True)

    def new_aids(self, rng: Generator) -> Dense | None:
        """The head that predicts what an agent cannot see, where the environment names any."""
        size, settings = self.task.spec.hidden_size, self.settings
        if size == 0 or settings.auxiliary == 0:
            return None
        return Dense(settings.width, size, rng, self.design(settings.sharing).copies(self.task))

    def epsilon(self, progress: Array, games: int) -> Float[Array, "env 1"]:
        """A fixed ladder across games, from `ladder_top` down to almost none."""
        rungs = jnp.linspace(0, self.settings.ladder_spread, games)
        return (self.settings.ladder_top ** (1 + rungs))[:, None]

    def shaping(self, model: QModel, values: Values, lesson: Lesson) -> Shaping:
        hidden, loss = lesson.batch.views.hidden, jnp.zeros(())
        if model.aids is not None and hidden is not None:
            surprise = optax.sigmoid_binary_cross_entropy(model.aids(values.hidden), hidden[:-1])
            loss = masked_mean(surprise, lesson.batch.played[..., None, None])
        return Shaping(0.0, self.settings.auxiliary * loss, {"auxiliary_loss": loss})

"""The joint action values that a value decomposition run learned on a one-step game."""

from dataclasses import dataclass
from os import PathLike
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from polymode.analysis.games import one_step_game
from polymode.envs.matrix.table import PayoffTable
from polymode.errors import UsageError
from polymode.nets.actors.q_team import QActor
from polymode.nets.distributions import best_legal
from polymode.nets.mixers import IndependentMixer
from polymode.play.policy import open_policy
from polymode.randomness import new_key
from polymode.runs.consent import Consent, GivenCode

CELLS_AT_ONCE = 4096


@dataclass(frozen=True, eq=False)
class LearnedValues:
    method: str
    table: PayoffTable
    # Q_tot for every joint action, in the payoff's shape and units.
    q_tot: NDArray[np.float64]
    greedy_action: tuple[int, ...]

    @property
    def sse(self) -> float:
        """The summed squared error against the payoff."""
        return float(np.square(self.q_tot - self.table.payoff).sum())

    @property
    def greedy_return(self) -> float:
        return float(self.table.payoff[self.greedy_action])

    def as_dict(self) -> dict[str, Any]:
        return {
            "method": self.method,
            "sse": self.sse,
            "greedy_action": list(self.greedy_action),
            "greedy_return": self.greedy_return,
            "q_tot": self.q_tot.tolist(),
        }


def learned_values(
    run: str | PathLike[str], *, code: GivenCode = None, trust: bool = False
) -> LearnedValues:
    """The joint action values that a value method learned in a one-step game, and their error."""
    policy = open_policy(run, consent=Consent(code, trust))
    rules = one_step_game(policy.env, policy._config.rules())
    table, actor, preprocessor = rules.table(), policy._actor, policy._preprocessor
    if not isinstance(actor, QActor) or isinstance(actor.team.mixer, IndependentMixer):
        raise UsageError(
            f"{policy.method} learns no decomposed Q_tot; vdn, qmix, qplex, pqn, cds and sad do. "
            f"For the game alone: polymode analyze {policy.env}"
        )

    @jax.jit
    def evaluate(actor: QActor, cells: jax.Array) -> tuple[jax.Array, jax.Array]:
        view = preprocessor.look(rules, rules.reset(new_key(0), 1), jnp.ones(1, bool))
        values, _ = actor.team.step(view, actor.blank_memory(1))
        q, view = jax.tree.map(lambda x: x[0], (values.q, view))
        mixed = jax.lax.map(
            lambda actions: actor.team.mixer(q, actions, view), cells, batch_size=CELLS_AT_ONCE
        )
        return actor.normaliser.denormalise(mixed), best_legal(q, view.legal)

    shape = table.payoff.shape
    q_tot, greedy = evaluate(actor, np.indices(shape, np.int32).reshape(len(shape), -1).T)
    q_tot = np.asarray(q_tot, np.float64).reshape(shape)
    return LearnedValues(policy.method, table, q_tot, tuple(greedy.tolist()))

"""How a policy spreads over the joint actions of a one-step game, computed exactly."""

from os import PathLike

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from polymode.analysis.games import one_step_game
from polymode.errors import UsageError
from polymode.nets.policies import AutoRegressiveActor, StochasticActor
from polymode.randomness import new_key
from polymode.training.policy import load

ACTIONS_AT_ONCE = 4096


def joint_probabilities(run: str | PathLike[str], actions: NDArray | None = None) -> NDArray:
    """The chance of each row of `actions [row, agent]`; by default, of every cell."""
    policy = load(run)
    rules = one_step_game(policy.env, policy._config.rules())
    actor, seating = policy._actor, policy._seating
    if not isinstance(actor, StochasticActor):
        raise UsageError("Joint probabilities are for policy gradient runs on one-step games.")
    if isinstance(actor, AutoRegressiveActor) and actor.random_order:
        raise UsageError("Exact joint probabilities need order=fixed.")
    if actions is None:
        shape = rules.table().payoff.shape
        cells = np.indices(shape, np.int32).reshape(len(shape), -1).T
        return joint_probabilities(run, cells).reshape(shape)

    @jax.jit
    def log_probs(actor: StochasticActor, rows: jax.Array) -> jax.Array:
        view = seating.look(rules, rules.reset(new_key(0), 1), jnp.ones(1, bool))
        views = jax.tree.map(lambda x: x[None], view)
        memory = seating.blank_memory(1, actor.memory_size)

        def of_one(joint: jax.Array) -> jax.Array:
            joint = joint[None, None]
            return actor.distributions(views, memory, joint, views.agent).log_prob(joint).sum()

        return jax.lax.map(of_one, rows, batch_size=ACTIONS_AT_ONCE)

    return np.exp(np.asarray(log_probs(actor, actions), np.float64))


def effective_modes(winning: NDArray) -> float:
    """exp(entropy) of the winning joint actions, from their probabilities or counts."""
    shares = winning[winning > 0] / winning.sum()
    return float(np.exp(-(shares * np.log(shares)).sum())) if shares.size else 0.0

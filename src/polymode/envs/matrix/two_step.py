"""The two-step game of the QMIX paper (Rashid et al., 2018)."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from polymode.envs.base import SingleGame, ending
from polymode.types import Observation, Outcome, Spec

# By stage, then by the two agents' actions.
PAYOFFS = (((0, 0), (0, 0)), ((7, 7), (7, 7)), ((0, 1), (1, 8)))


class TwoStep(SingleGame[Array]):
    """The first agent's first action picks a safe game worth 7 or a risky one worth 8."""

    spec = Spec((2, 2), obs_size=3, state_size=3, max_steps=2, has_wins=True)

    def reset_one(self, key: PRNGKeyArray) -> Array:
        return jnp.int32(0)

    def step_one(self, state: Array, actions: Array, key: PRNGKeyArray) -> tuple[Array, Outcome]:
        first, second = (actions == 1).astype(jnp.int32)
        reward = jnp.array(PAYOFFS)[state, first, second]
        return 1 + first, ending(reward, state > 0, reward == 8)

    def observe_one(self, state: Array) -> Observation:
        stage = jax.nn.one_hot(state, 3, dtype=bool)
        return Observation(jnp.stack([stage, stage]), jnp.ones((2, 2), bool), stage)

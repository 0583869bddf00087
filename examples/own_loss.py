"""A small change to PPO's loss: the dual clip of Ye et al. (2020).

polymode train bridge examples/own_loss.py:DualClip --set dual_clip=2
"""

from typing import Annotated

import jax.numpy as jnp
from jax import Array

from polymode.methods.policy_gradient.ppo import PPO, PPOSettings
from polymode.methods.settings import tunable


class DualClip(PPO):
    """PPO lets a bad action's ratio grow without limit. This caps what it can cost."""

    class Settings(PPOSettings):
        dual_clip: Annotated[float, tunable("the largest ratio that counts", gt=1)] = 3.0

    def surrogate(self, ratios: Array, advantages: Array) -> Array:
        gains = super().surrogate(ratios, advantages)
        capped = jnp.maximum(gains, self.settings.dual_clip * advantages)
        return jnp.where(advantages < 0, capped, gains)

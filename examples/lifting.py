"""A compiled task with continuous actions: porters share a load whose weight changes each step.

polymode train examples/lifting.py:Lifting pg-ar --steps 300000 --set env.porters=3
"""

import jax
import jax.numpy as jnp

import polymode


class Lifting(polymode.SingleGame):
    """The state is the load's weight. Any split of it is as good as any other."""

    def __init__(self, porters: int = 2) -> None:
        self.spec = polymode.Spec(
            action_counts=(1,) * porters,
            action_bounds=(((0.0, 1.0),),) * porters,
            obs_size=1,
            state_size=1,
            max_steps=10,
        )

    def reset_one(self, key: jax.Array) -> jax.Array:
        return jax.random.uniform(key, maxval=self.spec.agents)

    def step_one(
        self, weight: jax.Array, forces: jax.Array, key: jax.Array
    ) -> tuple[jax.Array, polymode.Outcome]:
        miss, no = jnp.abs(forces.sum() - weight), jnp.bool(False)
        return self.reset_one(key), polymode.Outcome(-miss, terminated=no, truncated=no, won=no)

    def observe_one(self, weight: jax.Array) -> polymode.Observation:
        obs = jnp.full((self.spec.agents, 1), weight)
        return polymode.Observation(obs, legal=jnp.ones(obs.shape, bool), state=weight[None])

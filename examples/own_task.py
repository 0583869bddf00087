"""A compiled task that brings its own features, presets and painter: walkers meet on a ring.

polymode check examples/own_task.py:Ring
polymode train examples/own_task.py:Ring pg-id
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import polymode
from polymode import parts

CELLS = 12


class Bearing(parts.Features):
    """How far round the ring the other walker is, one-hot."""

    size = CELLS

    def __call__(self, obs: Array) -> Array:
        own, other = (self.spec.split_obs(obs)[name].argmax(-1) for name in ("own", "other"))
        return jax.nn.one_hot((other - own) % CELLS, CELLS)


class RingPainter(parts.Painter):
    fps = 3

    def paint(self, cells: np.ndarray) -> object:
        canvas, turns = parts.Canvas(320, 320), 2 * np.pi * np.arange(CELLS) / CELLS
        places = list(zip(160 + 130 * np.sin(turns), 160 - 130 * np.cos(turns), strict=True))
        for place in places:
            canvas.disc(place, 20, "#dddddd")
        for cell, radius, colour in zip(cells, (17, 11), ("#0072b2", "#e69f00"), strict=True):
            canvas.disc(places[cell], radius, colour)
        return canvas.picture()


class Ring(polymode.SingleGame):
    """The state is the two walkers' cells. Each step apart costs 0.1."""

    spec = polymode.Spec(
        action_counts=(3, 3),
        obs_size=2 * CELLS,
        state_size=2 * CELLS,
        max_steps=8,
        has_wins=True,
        obs_parts=(polymode.ObsPart("own", (CELLS,)), polymode.ObsPart("other", (CELLS,))),
    )
    features, painter = Bearing, RingPainter
    presets = parts.Presets(
        {"all": {"steps": 60_000, "num_envs": 64, "rollout": 8, "width": 32}, "value": {"lr": 3e-3}}
    )

    def reset_one(self, key: Array) -> Array:
        return jax.random.choice(key, CELLS, (2,), replace=False)

    def step_one(self, cells: Array, actions: Array, key: Array) -> tuple[Array, polymode.Outcome]:
        cells = (cells + actions - 1) % CELLS
        met = cells[0] == cells[1]
        return cells, polymode.Outcome(jnp.where(met, 1.0, -0.1), met, jnp.bool(False), met)

    def observe_one(self, cells: Array) -> polymode.Observation:
        marks = cells[:, None] == jnp.arange(CELLS)
        obs = jnp.concatenate([marks, marks[::-1]], -1)
        return polymode.Observation(obs, legal=jnp.ones((2, 3), bool), state=obs[0])

"""Running statistics of the observations and the state, and the inputs that they standardise."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from polymode.spec import Scales
from polymode.stored import stored_as
from polymode.types import View

# Past this many standard deviations an input grows as a logarithm. Unlike clipping, that keeps far
# values apart and can be undone.
LINEAR_RANGE = 5.0


@stored_as(centre="centre", size="size")
class InputNormaliser(NamedTuple):
    centre: Float[Array, "*batch feature"]
    size: Float[Array, "*batch feature"]

    def standardise(self, values: Array) -> Array:
        return _compressed((values - self.centre) / self.size)

    def convert(self, inputs: Array, old: "InputNormaliser") -> Array:
        """Inputs that were standardised in `old` units, in these."""
        deviations = _expanded(inputs.astype(jnp.float32)) * (old.size / self.size)
        return _compressed(deviations + (old.centre - self.centre) / self.size)


@stored_as(units="units", floor="floor", rows="rows")
class Moments(NamedTuple):
    """The mean and standard deviation of each entry, over the rows seen so far."""

    units: InputNormaliser
    # The least that a size may be.
    floor: Float[Array, " feature"]
    rows: Float[Array, ""]


@stored_as(obs="obs", state="state")
class InputStatistics(NamedTuple):
    obs: Moments
    state: Moments

    @classmethod
    def starting_at(cls, scales: Scales | None) -> "InputStatistics | None":
        """None unless the scales are running ones."""
        if scales is None or (running := scales.running) is None:
            return None
        return cls(
            _moments(scales.obs_centre, scales.obs_size, running.obs_floor, running.obs_rows),
            _moments(
                scales.state_centre, scales.state_size, running.state_floor, running.state_rows
            ),
        )


def standardised(view: View, statistics: InputStatistics | None) -> View:
    if statistics is None:
        return view
    return view._replace(
        obs=statistics.obs.units.standardise(view.obs),
        state=statistics.state.units.standardise(view.state),
    )


def _moments(*values: tuple[float, ...] | float) -> Moments:
    centre, size, floor, rows = (jnp.asarray(np.array(value, np.float32)) for value in values)
    return Moments(InputNormaliser(centre, size), floor, rows)


def _compressed(deviations: Array) -> Array:
    near = deviations.clip(-LINEAR_RANGE, LINEAR_RANGE)
    # ONNX has no log1p.
    tail = jnp.log(1 + jnp.abs(deviations - near))
    return near + jnp.where(deviations < 0, -tail, tail)


def _expanded(inputs: Array) -> Array:
    near = inputs.clip(-LINEAR_RANGE, LINEAR_RANGE)
    return near + jnp.sign(inputs) * jnp.expm1(jnp.abs(inputs - near))

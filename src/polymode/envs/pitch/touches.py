"""Where the ball goes when it is played: passes, shots, traps, dribbles, tackles and saves."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from polymode.envs.pitch.controls import KICKS, heading
from polymode.envs.pitch.flight import GRAVITY, MOST_SPIN, turned
from polymode.envs.pitch.geometry import (
    LENGTH,
    SECONDS,
    Vector,
    floats,
    length,
    of_player,
    on_pitch,
    seen_along,
    unit,
)
from polymode.envs.pitch.laws import Laws, Physics
from polymode.envs.pitch.scenarios import Scenario
from polymode.envs.pitch.situation import (
    CONTROL,
    DEFLECT,
    Situation,
    fading,
    squashed,
    stacked,
)
from polymode.envs.pitch.state import State

# A touch lets the ball roll on, takes it along, or sends it in one of two other ways.
MANNERS = 4
# For each way: its log odds, and the mean and log spread of the ball's velocity.
OUTPUTS = 7
# A kick has those of its spin and its moment too, which these make as large as a velocity.
KICK_OUTPUTS, _SPIN, _MOMENT = 13, 10.0, 6.0
# A pass allows for the receiver's run: these seconds, and more at this speed.
_LEAD, _PACE = 0.2, 30.0


class Strikes(NamedTuple):
    """A mixture over the ball's velocity, and a kick's spin and moment. Each way has its frame."""

    odds: Float[Array, "way env"]
    frame: Float[Array, "2 way env"]
    mean: Float[Array, "axis way env"]
    spread: Float[Array, "axis way env"]

    def drawn(self, choice: Float[Array, " env"], noise: Vector) -> Vector:
        way = chosen(self.odds, choice)
        frame, mean, spread = (of_player(x, way) for x in self[1:])
        own = mean + spread * noise
        return jnp.stack([*on_pitch(frame, own), *own[2:]])

    def log_density(self, drawn: Vector) -> Float[Array, " env"]:
        own = stacked([*seen_along(self.frame, drawn[:, None]), *drawn[2:]])
        each = log_density(own, self.mean, self.spread).sum(0)
        return jax.nn.logsumexp(jax.nn.log_softmax(self.odds, 0) + each, 0)


def log_density(values: Array, mean: Array, spread: Array) -> Array:
    """With heavy tails, so that a few wild touches do not widen the noise of all the others."""
    return jax.scipy.stats.t.logpdf(values, 4.0, mean, spread)


def heavy_tailed(uniform: Array) -> Array:
    """Draws as `log_density` has them, from its quantiles. Miskicks are the tails."""
    root = 2 * jnp.sqrt(uniform * (1 - uniform)).clip(0.05, 0.5)
    size = jnp.cos(jnp.arccos(root) / 3) / root - 1
    return 2 * jnp.sign(uniform - 0.5) * jnp.sqrt(size.clip(0))


def chosen(odds: Float[Array, "way env"], choice: Float[Array, " env"]) -> Array:
    """The way that a uniform draw picks, by their log odds."""
    shares = jnp.exp(odds - odds.max(0))
    sums = np.tri(len(odds), dtype=np.float32) @ shares
    return (sums < choice * sums[-1]).sum(0)


def _strikes(outputs: Array, frame: Vector, usual: Vector, scale: float) -> Strikes:
    mean, spread = jnp.split(outputs[1:], 2)
    spread = scale * (0.06 + jax.nn.softplus(spread - 0.5))
    return Strikes(outputs[0], frame, usual + 2 * scale * mean, spread)


class Kick(NamedTuple):
    """The ball's velocity and spin at the step's end, and the share of the step before it left."""

    flight: Vector
    spin: Vector
    moment: Float[Array, " env"]

    @classmethod
    def of(cls, physics: Physics, aimed: Vector) -> "Kick":
        """The reverse of `aimed`."""
        spin = (aimed[3:5] / _SPIN).clip(-MOST_SPIN, MOST_SPIN)
        onward, moment = turned(aimed, -physics.allowance * spin[0]), aimed[5] / _MOMENT + 0.5
        launched = cls(jnp.stack([*onward, aimed[2]]), spin, moment.clip(0, 1))
        return launched._replace(flight=launched.flight.at[2].add(-launched.fall))

    @property
    def fall(self) -> Float[Array, " env"]:
        """How much upward speed it has lost since it left."""
        return (GRAVITY - self.spin[1] * length(self.flight)) * (1 - self.moment) * SECONDS

    def aimed(self, physics: Physics) -> Vector:
        """As `kicks` describes it, in parts that scatter independently."""
        onward = turned(self.flight, physics.allowance * self.spin[0])
        rest = self.flight[2] + self.fall, *self.spin * _SPIN, (self.moment - 0.5) * _MOMENT
        return jnp.stack([*onward, *rest])


def kicks(laws: Laws, scenario: Scenario, state: State, player: Array) -> Strikes:
    """A kick aims itself at one of the teammates or at the goal, by the direction that is held."""
    (place, motion, ball, flight, _), team = state.bodies, scenario.teams[0]
    controls = jax.tree.map(lambda x: of_player(x, player), state.controls)
    goal = jnp.broadcast_to(floats([LENGTH, 0])[:, None, None], (2, 1, len(player)))
    runs = jnp.concatenate([motion[:, team], 0 * goal], 1)
    way = jnp.concatenate([place[:, team], goal], 1) - ball[:2, None]
    way += runs * (_LEAD + length(way) / _PACE)
    frame, distance = unit(way), length(way)
    is_goal, himself = np.r_[0 * team, 1][:, None], np.r_[team, -2][:, None] == player
    vectors = (
        heading(controls.direction),
        heading(controls.aim),
        of_player(motion, player) / 5,
        squashed(ball[:2] - of_player(place, player), 0.5),
        squashed(flight[:2], 5),
        floats([[1], [0]]),
        *map(heading, controls.earlier),
    )
    inputs = [
        *(row for vector in vectors for row in seen_along(frame, vector[:, None])),
        *seen_along(frame, runs / 5),
        *fading(distance, 5, 15, 40),
        *(controls.order == kick for kick in KICKS),
        *((controls.kick == kick) * jnp.exp(-controls.kick_age / 8) for kick in KICKS),
        *fading(controls.held_for, 3),
        *fading(controls.order_age, 5),
        *fading(ball[2], 0.7),
        *((controls.feinted > 0) & (controls.order_age < age) for age in (2, 4)),
        *(controls.turn_age < age for age in (2, 4)),
        controls.sprint,
        is_goal,
        himself,
    ]
    # A pass is struck harder the further it must go.
    speed = jnp.where(is_goal, 28, 12 + 0.35 * jnp.minimum(distance, 50))
    return _strikes(laws.kick(stacked(inputs)), frame, stacked([speed, 0, 3, 0, 0, 0]), 2.0)


def touches(
    laws: Laws, scenario: Scenario, seen: Situation, state: State, player: Array, kind: Array
) -> Strikes:
    """`kind` is any other number while he keeps the ball at his feet."""
    frame, keeper = of_player(seen.frame, player), player >= scenario.keeper
    facts = stacked([kind == CONTROL, kind == DEFLECT, player < scenario.agents, keeper])
    inputs = [of_player(seen.inputs, player), of_player(seen.buttons, player), facts]
    outputs = laws.touch(jnp.concatenate(inputs)).reshape(OUTPUTS, MANNERS, -1)
    rolling = seen_along(frame, state.bodies.flight)
    carried = seen_along(frame, of_player(state.bodies.motion, player))
    usual = jnp.stack([rolling, carried, carried, rolling / 3], 1)
    frames = jnp.broadcast_to(frame[:, None], usual.shape)
    return _strikes(outputs, frames, jnp.pad(usual, ((0, 1), (0, 0), (0, 0))), 1.0)

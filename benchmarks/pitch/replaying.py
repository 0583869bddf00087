"""Recorded games as the model's own states, with the touches that can be read from them."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.pitch.recording import Games
from polymode.envs.pitch.flight import MOST_SPIN, flown
from polymode.envs.pitch.geometry import RADIUS, SECONDS, dot, length, of_player, seen_along, unit
from polymode.envs.pitch.laws import Physics
from polymode.envs.pitch.observation import bodies_in
from polymode.envs.pitch.play import REACH, after, ordered
from polymode.envs.pitch.saves import is_shot
from polymode.envs.pitch.scenarios import Scenario
from polymode.envs.pitch.situation import CONTROL, DEFLECT, KICK
from polymode.envs.pitch.state import NOBODY, Bodies, State, kick_off
from polymode.envs.pitch.touches import Kick

# A touch changes the ball's velocity by more than this, and a share of its speed.
JOLT, JOLT_SHARE = 2.0, 0.15
# Nothing but a kick makes it this fast, within this many steps of a button.
KICKED, BUFFERED = 10.0, 20


class Steps(NamedTuple):
    """One recorded step on each entry of the last axis."""

    state: State
    actions: jax.Array
    then: Bodies
    spin: jax.Array
    player: jax.Array
    kind: jax.Array
    # Whether `then` follows from the step, and is not a restart.
    shown: jax.Array

    def take(self, rows: np.ndarray) -> "Steps":
        return jax.tree.map(lambda x: x[..., rows], self)

    def kick(self) -> Kick:
        """Of steps that have one. How far the ball came tells when it left."""
        now, then = self.state.bodies, self.then
        short, change = then.flight - (then.ball - now.ball) / SECONDS, then.flight - now.flight
        return Kick(then.flight, self.spin, (dot(short, change) / length(change) ** 2).clip(0, 1))


def _spin(now: Bodies, then: Bodies) -> jax.Array:
    """No observation has it, so it is read from how the ball flies on. A touch hides it."""
    ball, free, _ = flown(Physics(), now.ball, now.flight, jnp.zeros_like(now.ball[:2]))
    along, across = seen_along(unit(free[:2]), then.flight - free)
    aloft = (jnp.minimum(ball[2], then.ball[2]) > RADIUS) & (then.flight[2] < now.flight[2])
    spin = jnp.stack([across, aloft * (then.flight - free)[2]]) / length(free) / SECONDS
    return spin * (jnp.abs(along) < JOLT) * (jnp.abs(spin) < MOST_SPIN)


def _touch(scenario: Scenario, state: State, then: Bodies) -> tuple[jax.Array, jax.Array]:
    now = state.bodies
    free = flown(Physics(), now.ball, now.flight, state.spin)[1]
    jolt = length(then.flight - free)
    jolted = jolt > JOLT + JOLT_SHARE * length(free)
    near = now.ball[:2] + now.flight[:2] * SECONDS / 2
    gaps = length(near[:, None] - (now.place + then.place) / 2)
    # Of two players at the ball, one who has just asked for a kick is the likelier to have made it.
    ready = jnp.pad(state.controls.kick_age <= BUFFERED, ((0, len(gaps) - scenario.agents), (0, 0)))
    hard = jolted & (length(then.flight) > KICKED)
    owns = np.arange(len(gaps))[:, None] == now.owner
    nearest = (gaps - ready * hard + owns * jolted * ~hard).argmin(0)
    jolted &= of_player(gaps, nearest) < REACH - 1
    gained = (then.owner != NOBODY) & (then.owner != now.owner)
    loose = then.owner == NOBODY
    player = jnp.select([gained, loose & jolted, loose], [then.owner, nearest, now.owner], NOBODY)
    kicked = hard & (of_player(ready, player) > 0)
    return player, jnp.select([player == NOBODY, gained, kicked], [-1, CONTROL, KICK], DEFLECT)


def shots(scenario: Scenario, games: Games, steps: Steps) -> tuple[np.ndarray, np.ndarray]:
    """The rows at which a shot has just left, if no outfield player blocks it; and which score."""
    state, ends, keeper, found = steps.state, games.ends, scenario.keeper, {}
    played = (state.touch.age == 0) & (state.touch.player != keeper) & ~games.last
    for row in np.flatnonzero(played & is_shot(state)):
        end = ends[row]
        later = [player for player in steps.player[row:end] if player != NOBODY]
        if later[:1] in ([], [keeper]):
            found[row] = games.won[end] and set(later) <= {keeper}
    return np.fromiter(found, int), np.fromiter(found.values(), bool)


def replayed(scenario: Scenario, games: Games) -> Steps:
    """As NumPy arrays, with a step for every row. Those of the last rows mean nothing."""
    fresh = kick_off(scenario, 1)

    def follow(state: State, row: tuple) -> tuple[State, Steps]:
        now, then, given, actions, clock, shown = jax.tree.map(lambda x: x[..., None], row)
        state = jax.tree.map(lambda x, y: jnp.where(clock == 0, x, y), fresh, state)
        holder = jnp.where(now.owner == NOBODY, state.tally.holder, now.owner)
        state = state._replace(bodies=now, tally=state.tally._replace(holder=holder))
        ready = ordered(scenario, state, actions)[0]
        player, kind = (jnp.where(shown, x, -1) for x in _touch(scenario, ready, then))
        kept = flown(Physics(), now.ball, now.flight, state.spin)[2]
        spin = jnp.where(player == NOBODY, kept, given * (kind == KICK))
        step = Steps(state, actions, then, spin, player, kind, shown)
        return after(ready, then, spin, player, kind), step

    bodies = bodies_in(scenario, games.state, games.owner)
    now, then, later = (
        jax.tree.map(partial(jnp.roll, shift=-n, axis=-1), bodies) for n in range(3)
    )
    played = jax.tree.map(lambda x: jnp.moveaxis(x, -1, 0), (now, then, _spin(then, later)))
    rows = *played, games.action.clip(0), games.clock, ~np.roll(games.restarted, -1)
    steps = jax.lax.scan(follow, fresh, rows)[1]
    return jax.tree.map(lambda x: np.moveaxis(np.asarray(x)[..., 0], 0, -1), steps)

"""One step of play: what may happen in it, and a draw of what does."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from polymode.envs.pitch import running, saves
from polymode.envs.pitch.controls import pressed
from polymode.envs.pitch.flight import flown
from polymode.envs.pitch.geometry import (
    LENGTH,
    RADIUS,
    SECONDS,
    Vector,
    capped,
    length,
    of_player,
    on_pitch,
    seen_along,
)
from polymode.envs.pitch.laws import Laws
from polymode.envs.pitch.race import Race, race_of
from polymode.envs.pitch.saves import NEVER
from polymode.envs.pitch.scenarios import KEEPER, Scenario
from polymode.envs.pitch.situation import CONTROL, DEFLECT, KICK, Situation, situation
from polymode.envs.pitch.state import NOBODY, Bodies, Form, State, Touch
from polymode.envs.pitch.touches import Kick, chosen, heavy_tailed, kicks, touches
from polymode.fusion import apart

# The most by which a regression may change a scripted velocity in a step, and any speed.
CORRECTION, FASTEST = 2.5, 9.0
# No player plays a ball that passes further away or higher, and none owns one that is further.
REACH, HIGHEST = 3.5, 3.5
# Most of a run's fitted spread is what the regression cannot foresee, and not chance.
JITTER = 0.5
# A role's outputs: the correction and its spread, along and across, three log odds of a touch,
# and those of homing in on the ball.
OUTPUTS = 8
# A ball whose velocity changes by more has been touched, or has bounced.
_NUDGE = 0.7


class Prospects(NamedTuple):
    """`state` has the controls as they are after the step's actions."""

    state: State
    race: Race
    seen: Situation
    # Each player's next velocity: by the script, and its fitted mean and spread in his frame.
    scripted: Vector
    mean: Vector
    spread: Vector
    # The log odds of each kind of touch by each player, against none at all.
    odds: Float[Array, "kind player env"]
    # How far he goes out of his way for a loose ball, from 0 to 1.
    keenness: Float[Array, "player env"]


def ordered(
    scenario: Scenario, state: State, actions: Int[Array, "agent env"]
) -> tuple[State, Race]:
    """The state with the actions on its controls, and the race that decides whose kick counts."""
    race = apart(lambda: race_of(scenario, state))
    controls = pressed(state.controls, actions, race.in_play[: scenario.agents])
    return state._replace(controls=controls), race


def prospects(
    laws: Laws, scenario: Scenario, state: State, actions: Int[Array, "agent env"]
) -> Prospects:
    (agents, defenders, keepers), bodies, form = scenario.roles, state.bodies, Form(*state.form)
    state, race = ordered(scenario, state, actions)
    wish = apart(lambda: running.wishes(laws.physics, scenario, state, race))
    seen = situation(scenario, state, race, wish)
    outputs = jnp.concatenate(
        [
            laws.agent(jnp.concatenate([seen.inputs[:, agents], seen.buttons])),
            laws.defender(jnp.concatenate([seen.inputs[:, defenders], seen.threat[:, :KEEPER]])),
            laws.keeper(jnp.concatenate([seen.inputs[:, keepers], seen.threat[:, keepers]])),
        ],
        1,
    )
    number, kind = np.arange(scenario.players)[:, None], np.arange(3)[:, None, None]
    owns, is_agent = number == bodies.owner, number < scenario.agents
    scripted = running.accelerated(laws.physics, bodies.motion, wish, is_agent & ~race.in_play)
    mean = seen_along(seen.frame, scripted) + CORRECTION * jnp.tanh(outputs[:2] / CORRECTION)

    others = jnp.where(scenario.keeps_goal, form.keepers_touch, form.their_touch)
    ours = jnp.stack([form.our_touch, -form.our_touch, form.readiness])[:, None]
    odds = outputs[4:7] - 3 + jnp.where(is_agent, ours, others)
    possible = owns | (seen.gap < REACH) & (bodies.ball[2] < HIGHEST)
    possible &= ((kind != KICK) | is_agent) & ((kind != CONTROL) | ~owns)
    spread = 0.03 + jax.nn.softplus(outputs[2:4] - 1)
    odds, keenness = jnp.where(possible, odds, NEVER), jax.nn.sigmoid(outputs[7])
    return Prospects(state, race, seen, scripted, mean, spread, odds, keenness)


def ways(odds: Float[Array, "kind player env"]) -> Float[Array, "way env"]:
    """No touch first, and then each kind by each player."""
    return jnp.pad(odds.reshape(-1, odds.shape[-1]), ((1, 0), (0, 0)))


def after(state: State, bodies: Bodies, spin: Vector, player: Array, kind: Array) -> State:
    """`player` touched the ball, unless he is NOBODY."""
    touched, controls = player != NOBODY, state.controls
    new, old = Touch(player, kind, 0 * kind), state.touch._replace(age=state.touch.age + 1)
    played = (np.arange(len(controls.order))[:, None] == player) & (kind == KICK)
    return state._replace(
        bodies=bodies,
        spin=spin,
        controls=controls._replace(order=controls.order * ~played),
        touch=jax.tree.map(lambda x, y: jnp.where(touched, x, y), new, old),
        swing=bodies.motion - state.bodies.motion,
        rolling=(state.rolling + 1) * (length(bodies.flight - state.bodies.flight) < _NUDGE),
        clock=state.clock + 1,
    )


def played(
    laws: Laws, scenario: Scenario, state: State, actions: Array, key: PRNGKeyArray
) -> State:
    state, race, seen, _, mean, spread, odds, keenness = prospects(laws, scenario, state, actions)
    bodies, form, players = state.bodies, Form(*state.form), scenario.players
    uniform = jax.random.uniform(key, (10 + 2 * players, len(state.clock)), minval=1e-4)
    which, manner, moment, fate = uniform[:4]
    scatter, noise = apart(lambda: (heavy_tailed(uniform[4:10]), _normal(uniform[10:])))

    motion = capped(
        on_pitch(seen.frame, mean + JITTER * spread * noise.reshape(mean.shape)), FASTEST
    )
    motion += keenness * running.homing(scenario, bodies, race, motion)
    pace = 1 + jnp.where(scenario.ours, form.our_pace, form.their_pace)
    place = bodies.place + (bodies.motion + motion) / 2 * SECONDS * pace

    way = chosen(ways(saves.enforced(state, odds)), which) - 1
    player, kind = jnp.where(way < 0, NOBODY, way % players), way // players
    on_ball = jnp.where(way < 0, bodies.owner, player)
    kick = Kick.of(laws.physics, kicks(laws, scenario, state, player).drawn(manner, scatter))
    kicked = kick.flight.at[:2].set(on_pitch(jnp.stack([1 + form.power, form.swerve]), kick.flight))
    touched = touches(laws, scenario, seen, state, on_ball, kind).drawn(manner, scatter[:3])
    struck = jnp.where(kind == KICK, kicked, saves.parry(state, player == scenario.keeper, touched))
    # A loose ball is met where it passes nearest, and another struck at any moment of the step.
    met = (of_player(race.passing, on_ball) / SECONDS).clip(max=1)
    moment = jnp.select([kind == KICK, bodies.owner == NOBODY], [kick.moment, met], moment)
    struck_to = bodies.ball + (moment * bodies.flight + (1 - moment) * struck) * SECONDS
    struck_to = struck_to.at[2].add(kick.fall * (1 - moment) * SECONDS / 2 * (kind == KICK))
    ball, flight, spin = jax.tree.map(
        lambda x, y: jnp.where(on_ball == NOBODY, x, y),
        flown(laws.physics, bodies.ball, bodies.flight, state.spin),
        (struck_to.at[2].max(RADIUS), struck, kick.spin * (kind == KICK)),
    )
    owner = jnp.where((kind == DEFLECT) | (kind == KICK), NOBODY, on_ball)
    owner = jnp.where(of_player(seen.gap, owner) < REACH, owner, NOBODY)
    # A ball that a keeper holds does not roll on into his goal.
    held = owner >= scenario.keeper
    ball = ball.at[0].set(jnp.where(held, ball[0].clip(-LENGTH, LENGTH), ball[0]))
    state = after(state, Bodies(place, motion, ball, flight, owner), spin, player, kind)
    return state._replace(shot=saves.decided(laws, state, fate))


def _normal(uniform: Array) -> Array:
    return np.sqrt(2, dtype=np.float32) * jax.lax.erf_inv(2 * uniform - 1).clip(-2.5, 2.5)

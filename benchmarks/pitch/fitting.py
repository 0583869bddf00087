"""The laws under which the recorded steps are most likely."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from numpy.lib.stride_tricks import sliding_window_view

from benchmarks.pitch.recording import Games
from benchmarks.pitch.replaying import Steps, replayed, shots
from polymode.envs.pitch import play, saves, touches
from polymode.envs.pitch.flight import flown
from polymode.envs.pitch.geometry import on_pitch, seen_along
from polymode.envs.pitch.laws import Laws, Physics, Regression
from polymode.envs.pitch.race import race_of
from polymode.envs.pitch.running import homing
from polymode.envs.pitch.scenarios import Scenario
from polymode.envs.pitch.situation import KICK
from polymode.envs.pitch.state import NOBODY

# Inputs, hidden layers and outputs.
SHAPES = {
    "agent": (82, 96, 48, play.OUTPUTS),
    "defender": (65, 64, 32, play.OUTPUTS),
    "keeper": (65, 64, 48, play.OUTPUTS),
    "kick": (43, 64, 48, touches.KICK_OUTPUTS),
    "touch": (86, 96, 48, touches.OUTPUTS * touches.MANNERS),
    "save": (16, 24, 1),
}
UPDATES, RATE = 16_000, 6e-3
# The players in a batch, and the kicks.
BATCH, KICKS = 1536, 48
# The share of steps in which players are shoved; and by how much in place, velocity and swing.
SHOVED, SHOVES = 0.4, np.float32([0.7, 0.7, 0.3])
# Touches are rare and decide the game, and running is common and does not.
TOUCH_WEIGHT, KICK_WEIGHT = 8.0, 0.5
DESCENT, SAVE_DECAY = 500, 0.3
# The steps for which a loose ball is followed, and how many such flights are fitted.
FOLLOWED, FLIGHTS = 8, 3000


def _first_guess(rng: np.random.Generator) -> Laws:
    def net(sizes: tuple[int, ...]) -> Regression:
        weights = [np.float32(rng.normal(0, n**-0.5, (m, n))) for n, m in pairwise(sizes)]
        weights[-1] *= 0.1
        return Regression(tuple(weights), tuple(np.zeros(len(w), np.float32) for w in weights))

    physics = Physics(*np.zeros(len(Physics._fields), np.float32))
    return Laws(physics, **{name: net(sizes) for name, sizes in SHAPES.items()})


def _in_units(laws: Laws) -> Laws:
    """A fit moves the logarithm of each physical constant, from its first guess."""
    return laws._replace(physics=jax.tree.map(lambda x, y: x * jnp.exp(y), Physics(), laws.physics))


def _mean(values: jax.Array, mask: jax.Array) -> jax.Array:
    return jnp.where(mask, values, 0).mean()


def _shoved(scenario: Scenario, steps: Steps, shoves: jax.Array) -> tuple[Steps, jax.Array]:
    """Players near the ball are moved off their recorded course, and should run back to it.

    The engine never leaves that course, so its games alone do not show how it keeps to it.
    Their touches stand, so that the chance of one bears the errors of the model's running.
    """
    now = steps.state.bodies
    race = race_of(scenario, steps.state)
    keepers = scenario.keeps_goal
    shoved = (race.in_play & (race.seconds < 1.5) | keepers) & shoves.any((0, 1))
    aside, drift, swing = shoves * shoved * SHOVES[:, None, None, None]
    soon = (race.seconds + 0.3).clip(max=1.5)
    aside *= jnp.where(keepers, 1, soon.clip(max=1))
    back = steps.then.motion + drift / 2 - aside / soon / 2
    state = steps.state._replace(
        bodies=now._replace(place=now.place + aside, motion=now.motion + drift),
        swing=steps.state.swing + swing,
    )
    return steps._replace(state=state, then=steps.then._replace(motion=back)), shoved


def losses(
    laws: Laws, scenario: Scenario, steps: Steps, kicks: Steps, shoves: jax.Array
) -> dict[str, jax.Array]:
    steps, shoved = _shoved(scenario, steps, shoves)
    state, race, seen, scripted, mean, spread, odds, keenness = play.prospects(
        laws, scenario, steps.state, steps.actions
    )
    now, then, shown, touched = state.bodies, steps.then, steps.shown, steps.player != NOBODY
    # Part of the fitted run, or he would reach balls that the engine lets him miss.
    swerve = homing(scenario, now, race, on_pitch(seen.frame, mean))
    mean += keenness * seen_along(seen.frame, swerve)
    spread = jnp.where(shoved, 0.5, spread)
    running = -jax.scipy.stats.norm.logpdf(seen_along(seen.frame, then.motion), mean, spread)
    # Weighted by the spread, or the fit would give up on the steps that are hard to predict.
    running *= jax.lax.stop_gradient(spread * 2)

    every = jax.nn.log_softmax(play.ways(odds), 0)
    way = jnp.where(touched, 1 + steps.kind * scenario.players + steps.player, 0)
    chance = jnp.take_along_axis(every, way[None], 0)[0]
    on_ball = jnp.where(touched, steps.player, now.owner)
    struck = touches.touches(laws, scenario, seen, state, on_ball, steps.kind)

    ready = play.ordered(scenario, kicks.state, kicks.actions)[0]
    kicked = touches.kicks(laws, scenario, ready, kicks.player)
    aimed = kicks.kick().aimed(laws.physics)
    return {
        "script": _mean(optax.huber_loss(scripted, then.motion, delta=0.5), shown & ~shoved) * 10,
        "running": _mean(running, shown) * 3,
        "touching": _mean(-chance, chance > play.NEVER + 5) * TOUCH_WEIGHT,
        "touches": _mean(
            -struck.log_density(then.flight),
            shown & ~shoves.any((0, 1, 2)) & (on_ball != NOBODY) & (steps.kind != KICK),
        ),
        "kicks": -kicked.log_density(aimed).mean() * KICK_WEIGHT,
    }


class Sample:
    """One scenario's recorded steps. The last tenth is held out."""

    def __init__(self, scenario: Scenario, games: Games) -> None:
        # A formation has wings of its own.
        copies = [games, games.mirrored()] if len(scenario.defenders) == 1 else [games]
        both = Games(*map(np.concatenate, zip(*copies, strict=True)))
        self.scenario, self.steps = scenario, replayed(scenario, both)
        held_out = np.tile(np.cumsum(games.clock == 0) % 10 == 0, len(copies))
        self.rows = [
            [np.flatnonzero(part & ~both.last & kept) for kept in (True, self.steps.kind == KICK)]
            for part in (~held_out, held_out)
        ]
        rows, self.goals = shots(scenario, both, self.steps)
        self.shots = self.steps.take(rows).state
        loose = self.steps.state.bodies.owner == NOBODY
        free = loose & (self.steps.player == NOBODY) & self.steps.shown & ~both.last
        self.flights = np.flatnonzero(sliding_window_view(free, FOLLOWED).all(1))

    def batch(self, rng: np.random.Generator, held_out: bool = False) -> list:
        sizes = BATCH // self.scenario.players, KICKS
        each = zip(self.rows[held_out], sizes, strict=True)
        shoves = rng.standard_normal((3, 2, self.scenario.players, sizes[0]), np.float32)
        shoves *= rng.random(sizes[0]) < SHOVED
        return [*(self.steps.take(rng.choice(rows, size)) for rows, size in each), shoves]


def _descended(loss: Callable, start: Any, decay: float = 0.0) -> Any:
    """For what is fitted on its own, to all of its examples at once."""
    optimiser = optax.adamw(optax.cosine_decay_schedule(0.02, DESCENT), weight_decay=decay)

    def update(_: int, now: tuple) -> tuple:
        change, moments = optimiser.update(jax.grad(loss)(now[0]), now[1], now[0])
        return optax.apply_updates(now[0], change), moments

    return jax.lax.fori_loop(0, DESCENT, update, (start, optimiser.init(start)))[0]


def fit_flight(laws: Laws, sample: Sample, rng: np.random.Generator) -> Laws:
    """To whole flights, because an error too small to see in one step adds up over a pass."""
    rows = rng.choice(sample.flights, FLIGHTS)
    start = sample.steps.take(rows).state
    places = np.stack([sample.steps.then.ball[:, rows + step] for step in range(FOLLOWED)])

    def loss(logs: Physics) -> jax.Array:
        def fly(now: tuple, place: jax.Array) -> tuple[tuple, jax.Array]:
            then = flown(_in_units(laws._replace(physics=logs)).physics, *now)
            return then, optax.huber_loss(then[0], place, delta=0.3)

        return jax.lax.scan(fly, (*start.bodies[2:4], start.spin), places)[1].mean()

    return laws._replace(physics=_descended(loss, laws.physics))


def fit_saves(laws: Laws, samples: list[Sample]) -> Laws:
    """Shots are too few to be found in a batch of steps."""

    def loss(net: Regression) -> jax.Array:
        odds = [saves.odds_of_saving(laws._replace(save=net), x.shots) for x in samples]
        saved = ~np.concatenate([x.goals for x in samples])
        return optax.sigmoid_binary_cross_entropy(jnp.concatenate(odds), saved).mean()

    return laws._replace(save=_descended(loss, laws.save, SAVE_DECAY))


@partial(jax.jit, static_argnums=1)
def _gradient(laws: Laws, scenario: Scenario, *batch: Steps) -> tuple[Laws, dict]:
    def total(laws: Laws) -> tuple[jax.Array, dict]:
        parts = losses(_in_units(laws), scenario, *batch)
        return sum(parts.values()), parts

    return jax.grad(total, has_aux=True)(laws)


def fit(
    samples: list[Sample], updates: int = UPDATES, start: Laws | None = None, seed: int = 0
) -> Laws:
    """From earlier laws, it takes half as many updates, each half as large."""
    rng, share = np.random.default_rng(seed), 0.5 if start else 1.0
    laws, updates = _first_guess(rng), int(share * updates)
    if start:
        logs = np.log(np.divide(start.physics, Physics()), dtype=np.float32)
        laws = start._replace(physics=Physics(*logs), save=laws.save)
    laws = fit_flight(laws, max(samples, key=lambda own: len(own.flights)), rng)
    rate = optax.warmup_cosine_decay_schedule(0, share * RATE, 100, updates)
    decayed = jax.tree.map(lambda x: x.ndim == 2, laws)._replace(save=False)
    optimiser = optax.chain(
        optax.clip_by_global_norm(5), optax.adamw(rate, weight_decay=0.08, mask=decayed)
    )

    @jax.jit
    def update(laws: Laws, moments: optax.OptState, slope: Laws) -> tuple[Laws, optax.OptState]:
        change, moments = optimiser.update(slope, moments, laws)
        return optax.apply_updates(laws, change), moments

    moments, sizes = optimiser.init(laws), np.array([len(own.rows[0][0]) for own in samples])
    for number in rng.choice(len(samples), updates, p=sizes / sizes.sum()):
        own = samples[number]
        laws, moments = update(laws, moments, _gradient(laws, own.scenario, *own.batch(rng))[0])
    for own in samples:
        for held_out in False, True:
            parts = [_gradient(laws, own.scenario, *own.batch(rng, held_out))[1] for _ in range(50)]
            means = {name: round(float(np.mean([x[name] for x in parts])), 3) for name in parts[0]}
            print("held out" if held_out else "fitted  ", means)
    return jax.tree.map(np.asarray, fit_saves(_in_units(laws), samples))

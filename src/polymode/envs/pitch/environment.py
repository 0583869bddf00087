"""A scenario as an environment, with the rewards and endings that it has in the engine."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, PRNGKeyArray
from PIL.Image import Image

from polymode.envs.adapters.football import simulator as engine
from polymode.envs.adapters.football.painter import FootballPainter
from polymode.envs.base import Behaviour, Environment, ending
from polymode.envs.pitch.geometry import BAR, LENGTH, POST, RADIUS, UNITS, WIDTH, of_player
from polymode.envs.pitch.laws import Laws, fitted
from polymode.envs.pitch.observation import shown
from polymode.envs.pitch.play import played
from polymode.envs.pitch.scenarios import SCENARIOS
from polymode.envs.pitch.state import NOBODY, SPREAD, Bodies, State, Tally, kick_off
from polymode.fusion import games_first
from polymode.types import Observation, Outcome

# All of the ball must cross all of the line.
_OVER = RADIUS + 0.06


class PitchPainter(FootballPainter):
    def paint(self, state: Any) -> Image:
        bodies = jax.tree.map(lambda x: x[..., None], state.bodies)
        return super().paint(np.asarray(shown(self.env.scenario, bodies))[:, 0])


class Pitch(Environment[State]):
    """Agent i is our player i + 1. `uncertainty` scales what is drawn anew for each episode."""

    painter = PitchPainter

    def __init__(
        self,
        scenario: str,
        checkpoints: bool = True,
        uncertainty: float = 1.0,
        laws: Laws | None = None,
    ) -> None:
        self.scenario, self.spec = SCENARIOS[scenario], engine.spec_of(scenario)
        self.shaped, self.uncertainty = checkpoints, uncertainty
        self.laws = laws or fitted(self.scenario.kind)

    def reset(self, key: PRNGKeyArray, games: int) -> State:
        draws = jax.random.uniform(key, (len(SPREAD), games), minval=-(3**0.5), maxval=3**0.5)
        form = self.uncertainty * SPREAD[:, None] * draws
        return kick_off(self.scenario, games)._replace(form=form)

    def step(
        self, state: State, actions: Int[Array, "env agent"], key: PRNGKeyArray
    ) -> tuple[State, Outcome]:
        new = played(self.laws, self.scenario, state, actions.T.astype(jnp.int32), key)
        goals, out = _crossings(state.bodies, new.bodies)
        tally = self._counted(state.tally, new.bodies, goals)
        was, now = (self._is_ours(own.holder) for own in (state.tally, tally))
        turnover = (state.tally.holder != NOBODY) & (was != now)
        progress = (tally.checkpoints - state.tally.checkpoints) / len(engine.CHECKPOINTS)
        over = out | turnover & self.scenario.ends_on_losing_the_ball
        return new._replace(tally=tally), ending(goals + self.shaped * progress, over, goals > 0)

    def observe(self, state: State) -> Observation:
        (seen,) = games_first(lambda: (shown(self.scenario, state.bodies),))
        agents = self.spec.agents
        active = np.eye(agents, engine.OBS_SIZE, engine.ACTIVE + 1, np.float32)
        return Observation(
            seen[:, None] + active, jnp.ones((len(seen), agents, engine.ACTIONS), bool), seen
        )

    def behaviour(self, state: State) -> Behaviour:
        each = jnp.ones(len(state.clock))
        return {
            "passes": (state.tally.passes * each, each),
            "longest_passing_chain": (state.tally.longest * each, each),
        }

    def _is_ours(self, player: Array) -> Array:
        return of_player(self.scenario.ours, player) > 0

    def _counted(self, old: Tally, bodies: Bodies, goals: Array) -> Tally:
        ours, loose = self._is_ours(bodies.owner), bodies.owner == NOBODY
        away = jnp.hypot(1 - bodies.ball[0] / UNITS[0], bodies.ball[1] / UNITS[1])
        within = (away <= engine.CHECKPOINTS[:, None]).sum(0) * ours
        reached = jnp.where(goals > 0, len(engine.CHECKPOINTS), within)
        received = ours & self._is_ours(old.holder) & (old.holder != bodies.owner)
        chain = (old.chain + received) * (ours | loose)
        return Tally(
            jnp.maximum(old.checkpoints, reached),
            jnp.where(loose, old.holder, bodies.owner),
            old.passes + received,
            chain,
            jnp.maximum(old.longest, chain),
        )


def _crossings(old: Bodies, new: Bodies) -> tuple[Array, Array]:
    """1 for a goal and -1 for one against; and whether the ball has left the pitch."""
    beyond, travel = jnp.abs(new.ball[0]) - LENGTH, new.ball - old.ball
    _, y, z = new.ball - travel * (beyond / jnp.maximum(jnp.abs(travel[0]), 1e-6)).clip(0, 1)
    inside = (beyond > _OVER) & (jnp.abs(y) < POST - RADIUS) & (z < BAR - RADIUS)
    out = (beyond > _OVER) | (jnp.abs(new.ball[1]) > WIDTH + _OVER)
    return inside * jnp.sign(new.ball[0]), out

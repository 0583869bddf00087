"""Tiny environments whose true values are known, and a way to drive a method on them."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from polymode.envs.base import Environment, SingleGame, ending
from polymode.envs.matrix.games import TableGame
from polymode.envs.matrix.table import PayoffTable
from polymode.envs.registry import open_environment
from polymode.play.scores import summarise
from polymode.play.wrappers import playable
from polymode.randomness import new_key
from polymode.runs.config import RunConfig
from polymode.stored import by_name
from polymode.training.compiled_program import CompiledProgram
from polymode.types import Observation, Spec


def slowly(*cases):
    """Those cases of a parametrised test that belong to the slow tier."""
    each = (case if isinstance(case, tuple) else (case,) for case in cases)
    return [pytest.param(*case, marks=pytest.mark.slow) for case in each]


def table_game(payoff):
    return TableGame(PayoffTable.unlabelled(np.array(payoff, float)))


class Forever(SingleGame):
    """One state that pays 1 a step and never ends; the time limit cuts it at step 5."""

    spec = Spec((2, 2), 1, 1, max_steps=5)

    def reset_one(self, key):
        return jnp.int32(0)

    def step_one(self, state, actions, key):
        return state, ending(1.0, False)

    def observe_one(self, state):
        return Observation(jnp.ones((2, 1)), jnp.ones((2, 2), bool), jnp.ones(1))


class Script(SingleGame):
    """Fixed rewards, and `acting[step][agent]` says who may act. The step is observed."""

    def __init__(self, rewards, acting=None, turn_based=False, max_steps=None):
        self.rewards = np.array(rewards, np.float32)
        size = len(rewards) + 1
        self.acting = np.array(acting or [[1, 1]] * size, bool)
        self.spec = Spec((2, 2), size, size, max_steps or size, turn_based)

    def reset_one(self, key):
        return jnp.int32(0)

    def step_one(self, step, actions, key):
        return step + 1, ending(jnp.asarray(self.rewards)[step], step + 1 == len(self.rewards))

    def observe_one(self, step):
        clock = jnp.arange(self.spec.obs_size) == step
        legal = jnp.repeat(jnp.asarray(self.acting)[step][:, None], 2, 1)
        return Observation(jnp.stack([clock, clock]), legal, clock)


class Indexed(Environment):
    """State and reward equal the game's index. Even games end at step 3, odd ones are cut at 5."""

    spec = Spec((3, 3, 3), 2, 1, max_steps=5)

    def reset(self, key, games):
        return jnp.zeros(games, jnp.int32)

    def step(self, steps, actions, key):
        index = jnp.arange(len(steps))
        return steps + 1, ending(index, (index % 2 == 0) & (steps == 2))

    def observe(self, steps):
        index = jnp.arange(len(steps), dtype=jnp.float32)
        obs = jnp.repeat(jnp.stack([steps / 5, jnp.sin(index)], -1)[:, None], 3, 1)
        # The last agent dies on the second step.
        alive = (jnp.arange(3) < 2) | (steps[:, None] < 2)
        return Observation(obs, jnp.repeat(alive[..., None], 3, -1), index[:, None])


class Recall(SingleGame):
    """A bit is shown on the first step only, and both agents must repeat it on the third."""

    spec = Spec((2, 2), 5, 5, max_steps=3, has_wins=True, hidden_size=1)

    def __init__(self, state_shows_bit=True):
        self.state_shows_bit = state_shows_bit

    def reset_one(self, key):
        return jnp.int32(0), jax.random.randint(key, (), 0, 2)

    def step_one(self, state, actions, key):
        step, bit = state
        won = (step == 2) & (actions == bit).all()
        return (step + 1, bit), ending(won, step == 2, won)

    def observe_one(self, state):
        step, bit = state
        clock, cue = jnp.arange(3) == step, jnp.arange(2) == bit
        obs = jnp.concatenate([clock, cue & (step == 0)])
        hidden = jnp.full((2, 1), bit == 1)
        legal = jnp.ones((2, 2), bool)
        shown = jnp.concatenate([clock, cue & self.state_shows_bit])
        return Observation(jnp.stack([obs, obs]), legal, shown, hidden)


class Doors(SingleGame):
    """Two agents each walk one of three ways, which both see. Then they must pick the same door.

    With `narrow`, they also lose if they walked the same way. The ending shows only the doors.
    """

    spec = Spec((3, 3), 12, 12, max_steps=2, has_wins=True)

    def __init__(self, narrow=False, scale=1.0, offset=0.0):
        self.narrow, self.scale, self.offset = narrow, scale, offset

    def reset_one(self, key):
        return jnp.full((2, 2), -1)

    def step_one(self, state, actions, key):
        ways, over = state[0], state[0, 0] >= 0
        won = over & (actions[0] == actions[1]) & ((ways[0] != ways[1]) | (not self.narrow))
        after = jnp.where(jnp.arange(2)[:, None] == over, actions, -1)
        return after, ending(self.scale * won + self.offset, over, won)

    def observe_one(self, state):
        marks = (state[..., None] == jnp.arange(3)).ravel()
        return Observation(jnp.stack([marks, marks]), jnp.ones((2, 3), bool), marks)


class Rig:
    """A compiled program and its state, without a run folder."""

    def __init__(self, env, method, seed=0, **settings):
        definition, self.rules = open_environment(env)
        self.config = RunConfig.resolve(definition, self.rules, method, settings)
        self.program = CompiledProgram(self.rules, self.config)
        self.method = self.program.method
        optimised = {"xla_backend_optimization_level": 1}
        self._loops = self.program._loop, jax.jit(self.program._run, compiler_options=optimised)
        self.restart(seed)

    def restart(self, seed):
        self.state = self.program.init(seed)
        return self

    @property
    def learner(self):
        return self.state.learner

    @property
    def actor(self):
        return self.program.actor(self.state)

    def train(self, updates=None):
        """By default, for the whole step budget."""
        steps, before = self.config.steps, int(self.state.position.updates)
        updates = updates or -(-steps // self.config.settings.batch_steps)
        # Optimised code takes longer to compile than most tests take to run.
        settings = self.config.settings
        steps_each = getattr(settings, "updates", 0) or settings.epochs * settings.minibatches
        long = updates * settings.batch_steps >= 120_000 or updates * steps_each >= 500
        self.program._loop = self._loops[long]
        self.state = self.program.run(self.state, np.int32(updates), np.float32(steps))
        assert self.state.position.updates == before + updates
        assert not self.state.trouble
        return self

    def weights(self):
        models = [part.model for part in self.learner if hasattr(part, "adam")]
        return {name: np.array(weight) for name, weight in by_name(models).items()}

    def collect(self, seed=0):
        """The next rollout, without learning from it."""
        if not hasattr(self, "_collect"):
            self._collect = jax.jit(self.program.collect)
        games, trajectory, self.tally = self._collect(
            self.state, new_key(seed), jnp.zeros(()), self.program.numbers
        )
        self.state = self.state._replace(games=games)
        return trajectory

    def play(self, episodes=256, greedy=False):
        actor = playable(self.program.preprocessor, self.actor)
        return self.program.player.play(actor, episodes, 0, greedy, record=True)

    def score(self, episodes=256, greedy=False):
        return summarise(self.play(episodes, greedy))


def same(left, right):
    """Whether two pytrees hold exactly the same numbers."""
    return all(jax.tree.leaves(jax.tree.map(np.array_equal, left, right)))

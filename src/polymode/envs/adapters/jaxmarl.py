"""JaxMARL's environments, kept compiled."""

from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from polymode.envs.adapters.spaces import action_fields, common_parts, own_action
from polymode.envs.base import SingleGame
from polymode.envs.options import EnvOptions
from polymode.envs.simulator import ASSUMED_LIMIT
from polymode.errors import UsageError
from polymode.randomness import new_key
from polymode.spec import ObsPart
from polymode.stored import by_name, stored_as
from polymode.types import Observation, Outcome, Spec

WORLD_STATE = "world_state"


@stored_as(game="game", observations="observations", gone="gone", clock="clock")
class JaxMarlState(NamedTuple):
    game: Any
    observations: dict[str, Any]
    gone: Bool[Array, " agent"]
    clock: Int[Array, ""]


def is_jaxmarl(env: Any) -> bool:
    return hasattr(env, "step_env") and hasattr(env, "agents")


def _row(value: Any) -> Array:
    return jnp.concatenate([jnp.ravel(leaf) for leaf in jax.tree.leaves(value)]).astype(jnp.float32)


def _parts(value: Any) -> tuple[ObsPart, ...]:
    return tuple(ObsPart(name or "obs", leaf.shape) for name, leaf in by_name(value).items())


def _stacked(rows: list[Array], size: int) -> Array:
    return jnp.stack([jnp.pad(row, (0, size - len(row))) for row in rows])


class JaxMarl(SingleGame[JaxMarlState]):
    def __init__(self, env: Any, options: EnvOptions) -> None:
        self.env, self.summed = env, options.team_reward == "sum"
        self.spaces = {agent: env.action_space(agent) for agent in env.agents}
        self.own_limit = int(getattr(env, "max_steps", 0))
        # Some of its environments end one step after their max_steps.
        self.spec = Spec(
            obs_size=0,
            state_size=0,
            max_steps=options.time_limit or (self.own_limit or ASSUMED_LIMIT - 1) + 1,
            **action_fields(self.spaces),
        )
        observations = jax.eval_shape(env.reset, new_key(0))[0]
        if not isinstance(observations, dict) or set(self.spaces) - set(observations):
            raise UsageError("A JaxMARL environment must observe with a dictionary of its agents.")
        sizes = {key: jax.eval_shape(_row, value).size for key, value in observations.items()}
        obs_size = max(sizes[agent] for agent in self.spaces)
        state_size = sizes.get(WORLD_STATE, obs_size * len(self.spaces))
        parts = common_parts(_parts(observations[agent]) for agent in self.spaces)
        self.spec = replace(self.spec, obs_size=obs_size, state_size=state_size, obs_parts=parts)

    def reset_one(self, key: PRNGKeyArray) -> JaxMarlState:
        observations, game = self.env.reset(key)
        return JaxMarlState(game, observations, jnp.zeros(self.spec.agents, bool), jnp.int32(0))

    def step_one(
        self, state: JaxMarlState, actions: Array, key: PRNGKeyArray
    ) -> tuple[JaxMarlState, Outcome]:
        if self.spec.action_kind != "continuous":
            # An agent that has gone must still be sent an action that it may take.
            first = self._available(state).argmax(-1) if actions.ndim == 1 else 0
            actions = jnp.where(actions < 0, first, actions)
        chosen = {
            agent: own_action(space, actions[row])
            for row, (agent, space) in enumerate(self.spaces.items())
        }
        observations, game, rewards, dones, _ = self.env.step_env(key, state.game, chosen)
        earned = jnp.where(state.gone, 0, _row([rewards[agent] for agent in self.spaces])).sum()
        reward = earned if self.summed else earned / jnp.maximum((~state.gone).sum(), 1)

        over, clock = jnp.asarray(dones["__all__"], bool), state.clock + 1
        # JaxMARL reports its time limit as an ordinary ending.
        cut = over & (self.own_limit > 0) & (clock >= self.own_limit)
        left = _row([dones[agent] for agent in self.spaces]).astype(bool) & ~over
        after = JaxMarlState(game, observations, state.gone | left, clock)
        # Its steps do not always keep the types that its resets give.
        after = jax.tree.map(lambda new, old: jnp.asarray(new, old.dtype), after, state)
        return after, Outcome(reward, over & ~cut, cut, jnp.zeros((), bool))

    def observe_one(self, state: JaxMarlState) -> Observation:
        seen = state.observations
        obs = _stacked([_row(seen[agent]) for agent in self.spaces], self.spec.obs_size)
        world = _row(seen[WORLD_STATE]) if WORLD_STATE in seen else obs.reshape(-1)
        return Observation(obs, self._available(state) & ~state.gone[:, None], world)

    def _available(self, state: JaxMarlState) -> Bool[Array, "agent action"]:
        exists = jnp.asarray(self.spec.all_legal())
        if self.spec.action_kind != "discrete":
            return exists
        # Its Hanabi has a name of its own for this.
        ask = getattr(self.env, "get_legal_moves", self.env.get_avail_actions)
        try:
            masks = ask(state.game)
        except NotImplementedError:
            return exists
        return _stacked([_row(masks[agent]) for agent in self.spaces], self.spec.actions) != 0

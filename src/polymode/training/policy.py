"""A trained policy that takes and returns NumPy arrays."""

import secrets
from os import PathLike

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from numpy.typing import ArrayLike, NDArray

from polymode.errors import UsageError, whole_number
from polymode.methods.registry import find_method
from polymode.nets.actor import Actor
from polymode.randomness import MAX_SEED, new_key
from polymode.training import tensors
from polymode.training.config import RunConfig
from polymode.training.folder import BEST, CHECKPOINT, POLICY, RESULT, RunFolder
from polymode.training.seating import Seating
from polymode.types import Observation, Spec, View


class Policy:
    """Agent IDs, input scaling and derived features are inside; it reads standard observations."""

    def __init__(self, config: RunConfig, seating: Seating, actor: Actor, steps: int) -> None:
        self.env: str = config.environment.name
        self.method: str = config.method
        self.spec: Spec = config.spec
        self.steps = steps
        self._config, self._seating, self._actor = config, seating, actor
        self._act = jax.jit(self._play, static_argnums=5)

    def act(
        self,
        obs: ArrayLike,
        legal: ArrayLike | None = None,
        memory: ArrayLike | None = None,
        seed: int | None = None,
        greedy: bool = False,
    ) -> tuple[NDArray, NDArray[np.float32] | None]:
        """Actions `[batch, agent]`, -1 for an agent with no legal action, and the next memory.

        A multi-discrete or continuous action has a last axis for its parts.

        Memory is None for a policy without any. Otherwise pass it back on the next step; zero a
        game's row, or pass None for all, when an episode begins.
        """
        spec, size = self.spec, self._actor.memory_size
        obs = _checked("obs", obs, None, spec.agents, spec.obs_size)
        games = len(obs)
        legal = self._legal(legal, games)
        seats = self._seating.task.seats
        if memory is None:
            memory = np.zeros((games, seats, size), np.float32)
        memory = _checked("memory", memory, games, seats, size)
        seed = secrets.randbits(32) if seed is None else whole_number("seed", seed, 0, MAX_SEED)
        actions, after = self._act(self._actor, obs, legal, memory, np.uint32(seed), bool(greedy))
        return np.array(actions, spec.action_dtype), np.array(after) if size else None

    def _legal(self, legal: ArrayLike | None, games: int) -> NDArray[np.bool_]:
        spec = self.spec
        exists = spec.all_legal()
        if legal is None:
            mask = np.broadcast_to(exists, (games, *exists.shape))
        else:
            mask = exists & (_checked("legal", legal, games, spec.agents, spec.actions) != 0)
        if spec.turn_based and (mask.any(-1).sum(-1) > 1).any():
            raise UsageError(
                f"{self.env} is turn-based: pass `legal`, with legal actions for the mover only."
            )
        return mask

    def _view(self, obs: Array, legal: Array) -> View:
        games = len(obs)
        seen = Observation(obs, legal, jnp.zeros((games, 0)))
        return self._seating.read(seen, jnp.zeros(games, bool))

    def _play(
        self, actor: Actor, obs: Array, legal: Array, memory: Array, seed: Array, greedy: bool
    ) -> tuple[Array, Array]:
        view = self._view(obs, legal)
        actions, memory = actor.play(view, memory, new_key(seed), greedy)
        return self._seating.team_actions(view, actions), memory

    def __repr__(self) -> str:
        return f"<Policy {self.method} on {self.env} after {self.steps:,} steps>"


def _checked(name: str, value: ArrayLike, games: int | None, *shape: int) -> NDArray[np.float32]:
    try:
        array = np.asarray(value, np.float32)
    except (TypeError, ValueError) as error:
        raise UsageError(f"{name} must be an array of numbers: {error}") from None
    if array.shape[1:] != shape or len(array) == 0 or games not in (None, len(array)):
        wanted = ", ".join(map(str, (games or "batch", *shape)))
        raise UsageError(f"{name} must have shape [{wanted}], not {list(array.shape)}.")
    if not np.isfinite(array).all():
        raise UsageError(f"{name} holds a value that is not finite.")
    return array


def load(run: str | PathLike[str], *, best: bool = False) -> Policy:
    """The run's latest policy, or with `best` the one that did best in its evaluations."""
    folder = RunFolder(run)
    config = folder.read_config()
    name = BEST if best else POLICY
    if not any(map(folder.has, (name, CHECKPOINT, RESULT))):
        raise UsageError(f"{folder.path} has no {name} yet. `polymode resume` trains it.")
    seating = config.seating()
    method = find_method(config.method).build(seating.task, config.settings)
    like = jax.eval_shape(lambda: method.new_actor(np.random.default_rng(0)))
    actor, notes = tensors.read(folder.path / name, like)
    return Policy(config, seating, actor, notes["steps"])

"""A trained policy that takes and returns NumPy arrays."""

import secrets
from os import PathLike
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from numpy.typing import ArrayLike, NDArray

from polymode.envs.registry import Env
from polymode.errors import UsageError, whole_number
from polymode.nets.actors.base import Actor
from polymode.nets.actors.latent import LatentActor, each_strategy
from polymode.nets.actors.scaled import with_statistics
from polymode.nets.scaling import InputStatistics
from polymode.play.memory import MemoryLayout
from polymode.play.preprocessing import Preprocessor
from polymode.play.queries import Queries, checked
from polymode.play.wrappers import playable
from polymode.randomness import MAX_SEED, new_key
from polymode.runs import tensors
from polymode.runs.config import RunConfig
from polymode.runs.consent import OWN, Consent, GivenCode
from polymode.runs.folder import BEST, CHECKPOINT, POLICY, RESULT, RunFolder
from polymode.types import Observation, Spec, View


class Policy(Queries):
    """A trained team, as `load` returns it.

    It reads standard observations. Agent IDs, input scaling and derived features are inside.
    """

    def __init__(
        self,
        config: RunConfig,
        preprocessor: Preprocessor,
        actor: Actor,
        steps: int,
        folder: Path | None = None,
    ) -> None:
        self.env: str = config.environment.name
        self.method: str = config.method
        self.spec: Spec = config.spec
        self.steps = steps
        self._config, self._preprocessor, self._actor = config, preprocessor, actor
        # Where its critic is, for when values are asked for.
        self._folder = folder and folder.absolute()
        self._memory = MemoryLayout(actor, preprocessor.task.seats)
        self._act = jax.jit(self._play, static_argnums=5)
        self._pinned: dict[int, Policy] = {}

    @property
    def strategies(self) -> int:
        """How many it holds behind a shared draw, as a `discover` run does. Otherwise 0."""
        return self._actor.latents if isinstance(self._actor, LatentActor) else 0

    def pinned(self, strategy: int | None) -> "Policy":
        """The policy that always plays this strategy, with no draw. With None, itself."""
        if strategy is None:
            return self
        if not self.strategies:
            remedy = "`polymode distill` turns one of its modes into a run of its own"
            remedy = remedy if self._actor.autoregressive else "`polymode discover` trains several"
            raise UsageError(
                f"This {self.method} policy has no strategies to choose from: {remedy}."
            )
        number = whole_number("strategy", strategy, 0, self.strategies - 1)
        if number not in self._pinned:
            actor = each_strategy(self._actor)[number]
            new = Policy(self._config, self._preprocessor, actor, self.steps, self._folder)
            # They differ only in data, so they share what is compiled.
            new._act = next(iter(self._pinned.values()), new)._act
            self._pinned[number] = new
        return self._pinned[number]

    def act(
        self,
        obs: ArrayLike,
        legal: ArrayLike | None = None,
        memory: ArrayLike | None = None,
        seed: int | None = None,
        greedy: bool = False,
        strategy: int | None = None,
    ) -> tuple[NDArray, NDArray[np.float32] | None]:
        """Actions `[batch, agent]`, -1 for an agent with no legal action, and the next memory.

        A multi-discrete or continuous action has a last axis for its parts.

        Memory is None for a policy without any. Otherwise pass it back on the next step; zero a
        game's row, or pass None for all, when an episode begins. `strategy` is as in `pinned`.
        """
        if strategy is not None:
            return self.pinned(strategy).act(obs, legal, memory, seed, greedy)
        spec, rows, size = self.spec, self._memory.rows, self._memory.size
        obs = checked("obs", obs, None, spec.agents, spec.obs_size)
        games = len(obs)
        legal = self._legal(legal, games)
        if memory is None:
            memory = np.zeros((games, rows, size), np.float32)
        memory = checked("memory", memory, games, rows, size)
        seed = secrets.randbits(32) if seed is None else whole_number("seed", seed, 0, MAX_SEED)
        actions, after = self._act(self._actor, obs, legal, memory, np.uint32(seed), bool(greedy))
        return np.array(actions, spec.action_dtype), np.array(after) if size else None

    def on(self, env: Env | None = None, **options: Any) -> "Policy":
        """For `env`, or for its own with other `options`: such as with a larger team."""
        from polymode.play.transfer import placed

        return placed(self, env, options)[0]

    def _legal(self, legal: ArrayLike | None, games: int) -> NDArray[np.bool_]:
        spec = self.spec
        exists = spec.all_legal()
        if legal is None:
            mask = np.broadcast_to(exists, (games, *exists.shape))
        else:
            mask = exists & (checked("legal", legal, games, spec.agents, spec.actions) != 0)
        if spec.turn_based and (mask.any(-1).sum(-1) > 1).any():
            raise UsageError(
                f"{self.env} is turn-based: pass `legal`, with legal actions for the mover only."
            )
        return mask

    def _view(self, obs: Array, legal: Array) -> View:
        games = len(obs)
        seen = Observation(obs, legal, jnp.zeros((games, 0)))
        return self._preprocessor.read(seen, jnp.zeros(games, bool))

    def _play(
        self, actor: Actor, obs: Array, legal: Array, memory: Array, seed: Array, greedy: bool
    ) -> tuple[Array, Array | None]:
        view = self._view(obs, legal)
        actions, memory = actor.play(view, self._memory.unpack(memory), new_key(seed), greedy)
        return self._preprocessor.team_actions(view, actions), self._memory.pack(memory)

    def __repr__(self) -> str:
        return f"<Policy {self.method} on {self.env} after {self.steps:,} steps>"


def load(run: str | PathLike[str], *, best: bool = False, code: GivenCode = None) -> Policy:
    """The run's latest policy, or with `best` the one that did best in its evaluations.

    If it was trained with classes of the user's, `code` must give them or their files.
    """
    return open_policy(run, best, Consent(code, own=False))


def open_policy(run: str | PathLike[str], best: bool = False, consent: Consent = OWN) -> Policy:
    folder = RunFolder(run)
    config = folder.open(consent)
    name = BEST if best else POLICY
    if not any(map(folder.has, (name, CHECKPOINT, RESULT))):
        raise UsageError(f"{folder.path} has no {name} yet. `polymode resume` trains it.")
    preprocessor = Preprocessor.of(config)
    method = config.new_method(preprocessor.task)
    like = with_statistics(method.actor_shapes(), InputStatistics.starting_at(config.scales))
    actor, notes = tensors.read(folder.path / name, config, like)
    return Policy(config, preprocessor, playable(preprocessor, actor), notes["steps"], folder.path)

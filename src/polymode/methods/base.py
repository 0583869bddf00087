"""What the run loop asks of a method."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Generic, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray, Shaped
from numpy.random import Generator

from polymode.methods import settings
from polymode.methods.settings import part_of
from polymode.nets.actors.base import Actor
from polymode.nets.config import NetworkConfig
from polymode.nets.encoders import ENCODERS
from polymode.nets.inputs import blank_view
from polymode.nets.memory import MEMORIES
from polymode.randomness import ShapesOnly, new_key
from polymode.spec import ActionKind
from polymode.types import Sharing, Task, Trajectory, View

State = TypeVar("State")
Options = TypeVar("Options", bound=settings.Settings)
Metrics = dict[str, Float[Array, ""]]
VALUE_SCALE = "value scale"


class Method(ABC, Generic[Options, State]):
    """Pure `init`, `act` and `update` over a state that holds all that learning needs to go on.

    `progress` is the share of the step budget used so far.
    """

    Settings: ClassVar[type[settings.Settings]] = settings.Settings
    # The keys of the presets that apply, most general first.
    groups: ClassVar[tuple[str, ...]] = ()
    action_kinds: ClassVar[tuple[ActionKind, ...]] = ("discrete",)

    def __init__(self, task: Task, settings: Options) -> None:
        self.task = task
        self.settings = settings
        if encoder := part_of(ENCODERS, settings.encoder):
            encoder.check_suits(task)

    def network_config(self, sharing: Sharing = "id") -> NetworkConfig:
        """The agents' networks as the settings describe them."""
        own = self.settings
        copies = self.task.spec.agents if sharing == "separate" else 1
        encoder, memory = part_of(ENCODERS, own.encoder), part_of(MEMORIES, own.network)
        return NetworkConfig(own.width, own.depth, sharing, copies, encoder, memory)

    @abstractmethod
    def new_model(self, rng: Generator) -> Any:
        """Every network that is trained, with fresh weights."""

    @abstractmethod
    def init(self, model: Any, example: View) -> State:
        """`example` shows the shapes and types of the views to come."""

    @abstractmethod
    def actor(self, state: State) -> Actor:
        """What is saved as the policy."""

    def parts(self, state: State) -> dict[str, Any]:
        """What another run can start from, each part whole or not at all. The first one acts."""
        return {"policy": self.actor(state)}

    def restarted(self, state: State) -> State:
        """A new state, made consistent after its parts were replaced."""
        return state

    @abstractmethod
    def act(
        self, state: State, view: View, memory: Any, key: PRNGKeyArray, progress: Array
    ) -> tuple[Shaped[Array, "env seat *part"], Any, Any]:
        """Actions with exploration, the next memory, and extras to store with the step."""

    @abstractmethod
    def update(
        self, state: State, trajectory: Trajectory, key: PRNGKeyArray, progress: Array
    ) -> tuple[State, Metrics]:
        """Learn from one rollout. The metrics are numbers to log, under any names."""

    def state_shapes(self) -> State:
        """The layout of a state. It takes no environment, and no memory."""
        rng = ShapesOnly()
        return jax.eval_shape(lambda: self.init(self.new_model(rng), blank_view(self.task, 1)))

    def actor_shapes(self) -> Actor:
        return jax.eval_shape(self.actor, self.state_shapes())

    def blank_rollout(self, state: State, view: View) -> Trajectory:
        """Zeros in the shapes of a rollout of games like `view`."""
        length = self.settings.rollout
        memory = self.actor(state).blank_memory(len(view.first))
        actions, _, extras = jax.eval_shape(self.act, state, view, memory, new_key(0), 0.0)

        def rows(tree: Any, count: int) -> Any:
            return jax.tree.map(lambda x: jnp.zeros((count, *x.shape), x.dtype), tree)

        flags = rows(view.first, length)
        actions, extras = rows((actions, extras), length)
        rewards = flags.astype(jnp.float32)
        views = rows(view, length + 1)
        return Trajectory(views, actions, rewards, flags, flags, flags, extras, memory)

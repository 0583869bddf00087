"""What the run loop asks of a method."""

from abc import ABC, abstractmethod
from typing import Any, Generic, TypeVar

from jaxtyping import Array, Float, PRNGKeyArray, Shaped
from numpy.random import Generator

from polymode.methods.settings import Settings
from polymode.nets.actor import Actor
from polymode.nets.torso import Design
from polymode.types import Sharing, Task, Trajectory, View

State = TypeVar("State")
Options = TypeVar("Options", bound=Settings)
Metrics = dict[str, Float[Array, ""]]
VALUE_SCALE = "value scale"


class Method(ABC, Generic[Options, State]):
    """Pure `init`, `act` and `update` over a state that holds all that learning needs to go on.

    `progress` is the share of the step budget used so far.
    """

    # The keys of the metrics that `update` returns.
    metric_names: tuple[str, ...]

    def __init__(self, task: Task, settings: Options) -> None:
        self.task = task
        self.settings = settings

    def design(self, sharing: Sharing, attention: bool = False) -> Design:
        settings = self.settings
        return Design(settings.width, settings.depth, sharing, settings.recurrent, attention)

    @abstractmethod
    def new_actor(self, rng: Generator) -> Actor: ...

    @abstractmethod
    def new_model(self, rng: Generator) -> Any:
        """Every network that is trained, with fresh weights."""

    @abstractmethod
    def init(self, model: Any, example: View) -> State:
        """`example` shows the shapes and types of the views to come."""

    @abstractmethod
    def actor(self, state: State) -> Actor: ...

    @abstractmethod
    def parts(self, state: State) -> dict[str, Any]:
        """What another run can start from, each part whole or not at all. The first one acts."""

    def restarted(self, state: State) -> State:
        """A new state, made consistent after its parts were replaced."""
        return state

    @abstractmethod
    def act(
        self, state: State, view: View, memory: Array, key: PRNGKeyArray, progress: Array
    ) -> tuple[Shaped[Array, "env seat *part"], Array, Any]:
        """Actions with exploration, the next memory, and extras to store with the step."""

    @abstractmethod
    def update(
        self, state: State, trajectory: Trajectory, key: PRNGKeyArray, progress: Array
    ) -> tuple[State, Metrics]: ...

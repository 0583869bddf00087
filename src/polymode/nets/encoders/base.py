"""What reads the observations, before the hidden layers of any method's agents."""

from abc import abstractmethod
from typing import ClassVar, NamedTuple

import equinox as eqx
from jaxtyping import Array, Bool, Float, Int
from numpy.random import Generator

from polymode.nets.config import NetworkConfig
from polymode.types import Task, View


class EntityEmbeddings(NamedTuple):
    """The other entities as one agent sees them: its allies, then the enemies."""

    embeddings: Float[Array, "*batch seat entity size"]
    visible: Bool[Array, "*batch seat entity"]
    observer: Int[Array, "*batch seat"]


class Encoder(eqx.Module):
    """It gets every seat's row, so it may also pass messages among the team."""

    # Whether `encode` gives embeddings, from which the actions that target an enemy are scored.
    embeds_entities: ClassVar[bool] = False

    def __init__(self, task: Task, config: NetworkConfig, rng: Generator) -> None:
        """Draw the weights from `rng`."""

    @classmethod
    def check_suits(cls, task: Task) -> None:
        """Raise `UsageError` for a task that it cannot read."""

    @abstractmethod
    def __call__(self, views: View) -> Float[Array, "time env seat size"]: ...

    def encode(self, views: View) -> tuple[Array, EntityEmbeddings | None]:
        return self(views), None

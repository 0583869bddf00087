"""Inputs that are worked out from an observation, so that networks need not learn them."""

from abc import ABC, abstractmethod
from typing import ClassVar

from jaxtyping import Array, Float, Shaped, UInt8

from polymode.errors import UsageError
from polymode.spec import Spec
from polymode.types import Cue


class Record(ABC):
    """What an agent keeps of earlier steps, by a fixed rule. It starts an episode as zeros."""

    size: int

    @abstractmethod
    def after(
        self, record: UInt8[Array, "row size"], derived: UInt8[Array, "row derived"], passed: bool
    ) -> UInt8[Array, "row size"]:
        """With this step's features taken in. If `passed`, the last agent to move kept `record`."""

    def cues(self) -> tuple[Cue, ...]:
        """With features and roles counted from 0."""
        return ()


class Features(ABC):
    """Derived from one agent's standard observation alone, in pure JAX."""

    # Raised whenever their order or meaning changes. A run records it.
    version: ClassVar[int] = 1
    size: int
    # The factor on the standard observation when the features stand beside it.
    obs_scale: float = 1.0
    # Whether critics and mixers read them too, beside the global state.
    central: bool = False
    # Whether they replace the observation. With the hidden facts, they replace the state.
    standalone: bool = False
    # Whether they end with the number, over 255, of the output that scores each action.
    # Networks do not read those entries, and cues then name outputs, not actions.
    points: bool = False
    cues: tuple[Cue, ...] = ()

    def __init__(self, spec: Spec) -> None:
        self.spec = spec

    @abstractmethod
    def __call__(self, obs: Shaped[Array, "*batch feature"]) -> Float[Array, "*batch size"]:
        """Values between 0 and 1."""

    def record(self) -> Record | None:
        """What the `recall` setting adds to them."""
        return None

    def earlier(self, version: int) -> "Features | None":
        """The features as they were at that version, for the policies that were trained on them."""
        return None

    def as_of(self, version: int) -> "Features":
        found = self if version == self.version else self.earlier(version)
        if found is None:
            name = type(self).__name__
            raise UsageError(
                f"The run was trained on version {version} of {name}, which is now at version "
                f"{self.version} and does not keep that one."
            )
        return found

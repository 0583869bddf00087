"""The data that passes between environments, methods and the run loop.

Arrays are `[time, env, agent, ...]`, with one team reward and one global state.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from jaxtyping import Array, Bool, Float, Int, Shaped, UInt8

from polymode.spec import Entities as Entities
from polymode.spec import Spec as Spec
from polymode.stored import stored_as

# One network without or with the agent's identity as an input, or one network an agent.
Sharing = Literal["shared", "id", "separate"]


class Observation(NamedTuple):
    """What a batch of games shows. An agent with no legal action sits the step out."""

    obs: Shaped[Array, "env agent feature"]
    legal: Bool[Array, "env agent action"]
    state: Shaped[Array, "env state"]
    #: Facts about an agent that it cannot see, such as its own cards: targets, never inputs.
    hidden: Bool[Array, "env agent hidden"] | None = None


class Outcome(NamedTuple):
    """What a step earned. `won` is only ever true on an episode's last step."""

    reward: Float[Array, " env"]
    terminated: Bool[Array, " env"]
    truncated: Bool[Array, " env"]
    won: Bool[Array, " env"]


class ShapesReward(ABC):
    """A compiled environment with a reward that training learns from, and that no score counts."""

    @abstractmethod
    def shaping(self, state: Any) -> Float[Array, " env"] | None:
        """What to add to the reward of the step that led to `state`."""


class Cue(NamedTuple):
    """A derived feature that bears on one action. Cues with the same role share their weights."""

    action: int
    feature: int
    role: int


@stored_as(
    obs="obs",
    derived="derived",
    legal="legal",
    agent="agent",
    state="state",
    hidden="hidden",
    first="first",
    latent="latent",
)
class View(NamedTuple):
    """An observation as a method gets it, with one row a seat.

    Seats are the agents, except that a feed-forward method in a turn-based game has one seat,
    taken by whoever moves.
    """

    obs: Shaped[Array, "*batch seat feature"]
    # Derived features in steps of 1/255, so that they are computed once and stored small.
    derived: UInt8[Array, "*batch seat derived"]
    legal: Bool[Array, "*batch seat action"]
    agent: Int[Array, "*batch seat"]
    state: Shaped[Array, "*batch state"]
    hidden: Bool[Array, "*batch seat hidden"] | None
    # An episode's first observation: memory starts blank here.
    first: Bool[Array, "*batch"]
    # One-hot, and drawn once an episode for the whole team. None unless the method asks for one.
    latent: Float[Array, "*batch latent"] | None = None

    @property
    def acting(self) -> Bool[Array, "*batch seat"]:
        return self.legal.any(-1)


@stored_as(
    views="views",
    actions="actions",
    rewards="rewards",
    terminated="terminated",
    truncated="truncated",
    played="played",
    extras="extras",
    memory="memory",
)
class Trajectory(NamedTuple):
    """A rollout of T steps. `views` has T + 1 rows, the last one to bootstrap from.

    A truncated episode keeps its final observation for one more row, so the row after a step
    always shows where that step led, unless it terminated. Nothing is played on such a row, and
    `played` is false there.
    """

    views: View
    actions: Shaped[Array, "time env seat *part"]
    rewards: Float[Array, "time env"]
    terminated: Bool[Array, "time env"]
    truncated: Bool[Array, "time env"]
    played: Bool[Array, "time env"]
    # Whatever the method's `act` returned beside its actions.
    extras: Any
    # The actors' memory before the first row.
    memory: Any

    @property
    def acted(self) -> Bool[Array, "time env seat"]:
        return self.views.acting[:-1] & self.played[..., None]


@dataclass(frozen=True)
class Task:
    """A `Spec` together with the layout of the views that a method gets."""

    spec: Spec
    seats: int
    derived_size: int = 0
    obs_scale: float = 1.0
    cues: tuple[Cue, ...] = ()
    central_derived: bool = False
    standalone: bool = False
    points: bool = False
    # How many values the episode's latent can take; 0 for none.
    latents: int = 0

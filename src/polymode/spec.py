"""The sizes of an environment. Worker processes use this too, so it must not import JAX."""

from dataclasses import dataclass, field
from math import prod
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

ActionKind = Literal["discrete", "multi-discrete", "continuous"]


@dataclass(frozen=True)
class Entities:
    """An observation read as `[allies..., enemies..., self]`, with equal-sized rows for the others.

    Ally slot k of agent i holds agent `k + (k >= i)`. A row of zeros is an entity out of sight.
    """

    enemies: int
    other_size: int
    own_size: int
    #: Action `first_target_action + k` is aimed at enemy k.
    first_target_action: int | None = None
    #: The layout describes the derived features, not the standard observation.
    derived: bool = False


@dataclass(frozen=True)
class EntitySet:
    """`count` rows of `size` entries, from entry `start` of the flat observation on.

    Their order means nothing, and a row of zeros is an entity that is absent or out of sight.
    """

    name: str
    start: int
    count: int
    size: int
    #: Action `first_action + k` is aimed at row k.
    first_action: int | None = None
    #: Row k of agent i is agent `k + (k >= i)`.
    allies: bool = False

    @property
    def end(self) -> int:
        return self.start + self.count * self.size


@dataclass(frozen=True)
class ObsPart:
    """A stretch of the flat observation, with the shape that it had before it was flattened."""

    name: str
    shape: tuple[int, ...]


@dataclass(frozen=True)
class Spec:
    """The sizes and properties of an environment: all that a method may know about it."""

    #: For each agent: its number of actions, or of the parts of one if that is a vector.
    action_counts: tuple[int, ...]
    obs_size: int
    state_size: int
    #: An episode that has not ended after this many steps is truncated.
    max_steps: int
    #: Exactly one agent has legal actions at each step.
    turn_based: bool = False
    has_wins: bool = False
    hidden_size: int = 0
    entities: Entities | None = None
    #: Multi-discrete actions: for each agent, the number of choices in each part.
    action_choices: tuple[tuple[int, ...], ...] | None = None
    #: Continuous actions: for each agent, each part's low and high, or None where it has no limit.
    action_bounds: tuple[tuple[tuple[float | None, float | None], ...], ...] | None = None
    #: The observation's parts in order, where all agents have the same. They only describe it.
    obs_parts: tuple[ObsPart, ...] | None = field(default=None, compare=False)
    entity_sets: tuple[EntitySet, ...] = ()
    #: The global state is nothing but the agents' observations, one after another.
    joined_state: bool = field(default=False, compare=False)

    def split_obs(self, obs: Any) -> dict[str, Any]:
        """Each part of `obs [..., feature]` by name, in its own shape."""
        found, start = {}, 0
        for part in self.obs_parts or (ObsPart("obs", (self.obs_size,)),):
            end = start + prod(part.shape)
            found[part.name], start = obs[..., start:end].reshape(*obs.shape[:-1], *part.shape), end
        return found

    @property
    def agents(self) -> int:
        return len(self.action_counts)

    @property
    def action_kind(self) -> ActionKind:
        if self.action_bounds is not None:
            return "continuous"
        return "discrete" if self.action_choices is None else "multi-discrete"

    @property
    def action_shape(self) -> tuple[int, ...]:
        """The shape of one agent's action, padded to the longest."""
        return () if self.action_kind == "discrete" else (max(self.action_counts),)

    @property
    def action_dtype(self) -> type[np.float32 | np.int32]:
        return np.float32 if self.action_kind == "continuous" else np.int32

    @property
    def actions(self) -> int:
        """The width of `legal`."""
        return self.all_legal().shape[1]

    def all_legal(self) -> NDArray[np.bool_]:
        """`[agent, action]`: what exists for each agent, as opposed to padding.

        A continuous action has an entry a part. A multi-discrete one has an equal block a part.
        """
        parts = max(self.action_counts)
        if self.action_choices is None:
            return np.arange(parts) < np.array(self.action_counts)[:, None]
        sizes = np.array([own + (0,) * (parts - len(own)) for own in self.action_choices])
        return (np.arange(sizes.max()) < sizes[..., None]).reshape(self.agents, -1)

    def action_limits(self) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """The lowest and highest continuous action, `[agent, part]`. Padding is held at 0."""
        limits = np.zeros((self.agents, self.actions, 2), np.float32)
        for agent, bounds in enumerate(self.action_bounds or ()):
            limits[agent, : len(bounds)] = np.array(bounds, float)
        limits = np.where(np.isnan(limits), np.array([-np.inf, np.inf], np.float32), limits)
        return limits[..., 0], limits[..., 1]


@dataclass(frozen=True)
class Running:
    """For scales that follow training: the least size of each entry, and the rows seen so far."""

    obs_floor: tuple[float, ...]
    obs_rows: float
    state_floor: tuple[float, ...]
    state_rows: float
    # A grid's channels and an entity's features have one size each, and are not shifted.
    by_channel: bool = False


@dataclass(frozen=True)
class Scales:
    """The centre and the typical size of each entry of an observation, and of the state."""

    obs_centre: tuple[float, ...]
    obs_size: tuple[float, ...]
    state_centre: tuple[float, ...]
    state_size: tuple[float, ...]
    # With this they are only where running statistics start. Without it they are frozen.
    running: Running | None = None
    # For a grid of bytes, in place of all the rest: what the first layer multiplies them by.
    # They are stored as they are, which takes a quarter of the memory and far less time.
    byte_scale: float | None = None

"""The part of an agent's network that reads its observations and keeps its memory."""

from dataclasses import dataclass
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float
from numpy.random import Generator

from polymode.nets.attention import EntityEncoder, Scene
from polymode.nets.inputs import derived_inputs, identities, seat_inputs, seat_size
from polymode.nets.layers import GRU, Stack
from polymode.types import Sharing, Task, View


@dataclass(frozen=True)
class Design:
    """The shape of the agents' networks."""

    width: int
    depth: int
    sharing: Sharing
    recurrent: bool
    attention: bool = False

    def copies(self, task: Task) -> int:
        return task.spec.agents if self.sharing == "separate" else 1


class Encoding(NamedTuple):
    hidden: Float[Array, "*batch seat width"]
    scene: Scene | None
    derived: Float[Array, "*batch seat derived"]


class Torso(eqx.Module):
    entities: EntityEncoder | None
    encoder: Stack
    gru: GRU | None
    task: Task = eqx.field(static=True)
    design: Design = eqx.field(static=True)

    def __init__(self, task: Task, design: Design, rng: Generator, extra_size: int = 0) -> None:
        self.task, self.design = task, design
        copies = design.copies(task)
        self.entities = EntityEncoder(task.spec, rng, copies) if design.attention else None
        size = seat_size(task)
        if self.entities is not None:
            size += self.entities.size - self.entities.input_size
        size += extra_size + (task.spec.agents if design.sharing == "id" else 0)
        self.encoder = Stack(size, design.width, design.depth, rng, copies)
        self.gru = GRU(design.width, rng, copies) if design.recurrent else None

    @property
    def memory_size(self) -> int:
        return self.design.width if self.design.recurrent else 0

    def unroll(
        self, views: View, memory: Float[Array, "env seat memory"], extra: Array | None = None
    ) -> tuple[Encoding, Float[Array, "env seat memory"]]:
        """Encode views of shape `[time, env, ...]`, and return the memory after the last."""
        named = self.design.sharing == "id"
        parts, scene, derived = [seat_inputs(self.task, views, named)], None, derived_inputs(views)
        if self.entities is not None:
            obs = parts[0][..., : self.task.spec.obs_size]
            rows, rest = (derived, obs) if self.entities.layout.derived else (obs, derived)
            summary, scene = self.entities(rows, views.agent)
            parts = [summary, rest, *[identities(self.task, views)] * named]
        if extra is not None:
            parts.append(extra)
        hidden = self.encoder(jnp.concatenate(parts, -1), views.agent)
        if self.gru is None:
            return Encoding(hidden, scene, derived), memory
        remembered = self.gru(hidden, memory, views.first)
        # The skip connection lets a recurrent network start learning as fast as a plain one.
        return Encoding(hidden + remembered, scene, derived), remembered[-1]

    def step(
        self, view: View, memory: Float[Array, "env seat memory"], extra: Array | None = None
    ) -> tuple[Encoding, Float[Array, "env seat memory"]]:
        views, extra = jax.tree.map(lambda x: x[None], (view, extra))
        encoding, memory = self.unroll(views, memory, extra)
        return jax.tree.map(lambda x: x[0], encoding), memory

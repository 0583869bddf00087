"""A team of Q networks with its mixer."""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int
from numpy.random import Generator

from polymode.nets.actions import encode_actions
from polymode.nets.actor import Actor, Noise
from polymode.nets.decoders import Head
from polymode.nets.distributions import best_legal
from polymode.nets.layers import Dense
from polymode.nets.mixers import Mixer
from polymode.nets.torso import Design, Encoding, Torso
from polymode.types import Task, View

OUTPUT_GAIN = 0.1


class Units(NamedTuple):
    """Networks give `(value - shift) / scale`, so that one default suits any payoff scale."""

    shift: Float[Array, ""]
    # 0 until it is known.
    scale: Float[Array, ""]

    @classmethod
    def fixed(cls, scale: float = 0.0) -> "Units":
        return cls(jnp.zeros(()), jnp.float32(scale))

    @property
    def size(self) -> Float[Array, ""]:
        return jnp.where(self.scale > 0, self.scale, 1)

    def to_units(self, values: Array) -> Array:
        return (values - self.shift) / self.size

    def from_units(self, outputs: Array) -> Array:
        return self.shift + self.size * outputs


class Values(NamedTuple):
    q: Float[Array, "*batch seat action"]
    hidden: Float[Array, "*batch seat width"]


class QTeam(eqx.Module):
    torso: Torso
    head: Head
    value_head: Dense | None
    # One more head an agent, added to the shared one.
    own_heads: Dense | None
    mixer: Mixer
    # Teammates hear which action an agent would have taken without exploring.
    announces: bool = eqx.field(static=True)

    def __init__(
        self,
        task: Task,
        design: Design,
        mixer: Mixer,
        rng: Generator,
        *,
        dueling: bool = False,
        own_heads: bool = False,
        announces: bool = False,
    ) -> None:
        width, copies, spec = design.width, design.copies(task), task.spec
        self.mixer, self.announces = mixer, announces
        self.torso = Torso(task, design, rng, announces * (spec.agents - 1) * spec.actions)
        self.head = Head(task, design, rng, OUTPUT_GAIN)
        self.value_head = Dense(width, 1, rng, copies, OUTPUT_GAIN) if dueling else None
        self.own_heads = (
            Dense(width, spec.actions, rng, spec.agents, OUTPUT_GAIN) if own_heads else None
        )

    @property
    def memory_size(self) -> int:
        """The recurrent state, then the announcements heard on the last step."""
        spec = self.torso.task.spec
        return self.torso.memory_size + self.announces * (spec.agents - 1) * spec.actions

    @property
    def own_networks(self) -> tuple:
        """Everything but the mixer."""
        return self.torso, self.head, self.value_head, self.own_heads

    def step(self, view: View, memory: Array) -> tuple[Values, Array]:
        """One step's values, and the recurrent part of the next memory."""
        recurrent, said = jnp.split(memory, [self.torso.memory_size], -1)
        heard = jnp.where(view.first[:, None, None], 0, said) if self.announces else None
        encoding, recurrent = self.torso.step(view, recurrent, heard)
        return Values(self._q(encoding, view), encoding.hidden), recurrent

    def choose(self, view: View, memory: Array) -> tuple[Int[Array, "env seat"], Array]:
        """The greedy actions and the next memory."""
        values, memory = self.step(view, memory)
        greedy = best_legal(values.q, view.legal)
        return greedy, self.remember(view, memory, greedy)

    def remember(self, view: View, memory: Array, announced: Int[Array, "env seat"]) -> Array:
        """The recurrent part of `memory`, then whatever each seat hears of the announcements."""
        if not self.announces:
            return memory
        recurrent = memory[..., : self.torso.memory_size]
        return jnp.concatenate([recurrent, self._heard(view, announced)], -1)

    def unroll(self, views: View, memory: Array, greedy: Array | None = None) -> Values:
        """Values over `[time, env]`. `greedy` is what was announced on every row but the last."""
        heard = None
        if self.announces:
            assert greedy is not None
            memory, at_start = jnp.split(memory, [self.torso.memory_size], -1)
            later = self._heard(jax.tree.map(lambda x: x[:-1], views), greedy)
            heard = jnp.concatenate([at_start[None], later])
            heard = jnp.where(views.first[..., None, None], 0, heard)
        encoding, _ = self.torso.unroll(views, memory, heard)
        return Values(self._q(encoding, views), encoding.hidden)

    def _q(self, encoding: Encoding, view: View) -> Array:
        q, hidden = self.head(encoding, view.agent), encoding.hidden
        if self.value_head is not None:
            # The mean is over all actions, since the legal ones may be none.
            q += self.value_head(hidden, view.agent) - q.mean(-1, keepdims=True)
        return q if self.own_heads is None else q + self.own_heads(hidden, view.agent)

    def _heard(self, view: View, greedy: Array) -> Float[Array, "*batch seat heard"]:
        """Each teammate's announcement, counting on from the listener."""
        said = encode_actions(self.torso.task.spec, view, greedy)
        others = [jnp.roll(said, -offset, -2) for offset in range(1, said.shape[-2])]
        return jnp.concatenate([said[..., :0], *others], -1)


class QActor(Actor):
    """Plays greedily. It keeps the mixer, so that the learned joint values can be read."""

    team: QTeam
    units: Units

    @property
    def memory_size(self) -> int:
        return self.team.memory_size

    def play_given(self, view: View, memory: Array, noise: Noise) -> tuple[Array, Array]:
        return self.team.choose(view, memory)

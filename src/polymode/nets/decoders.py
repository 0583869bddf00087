"""From an agent's encoding to its logits, alone or knowing the actions chosen before its own."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from polymode.nets.attention import ENTITY_WIDTH, Aim, Briefing
from polymode.nets.inputs import flatten_seats
from polymode.nets.layers import Agents, Dense, Stack, activate
from polymode.nets.torso import Design, Encoding
from polymode.types import Task

# Small first logits, so that a new policy is close to uniform.
OUTPUT_GAIN = 0.01


class Head(eqx.Module):
    output: Dense
    aim: Aim | None

    def __init__(self, task: Task, design: Design, key: PRNGKeyArray) -> None:
        spec, copies, keys = task.spec, design.copies(task), jax.random.split(key)
        self.output = Dense(design.width, spec.actions, keys[0], copies, OUTPUT_GAIN)
        aims = design.attention and spec.entities and spec.entities.first_target_action is not None
        self.aim = Aim(spec, design.width, keys[1], copies) if aims else None

    def __call__(self, encoding: Encoding, agent: Agents) -> Float[Array, "*batch seat action"]:
        logits = self.output(encoding.hidden, agent)
        if self.aim is None or encoding.scene is None:
            return logits
        return logits + self.aim(encoding.hidden, encoding.scene)


class Decoder(eqx.Module):
    own: Dense
    briefing: Briefing | None
    told: Dense
    hidden: Stack
    head: Head

    def __init__(self, task: Task, design: Design, key: PRNGKeyArray) -> None:
        keys, width = jax.random.split(key, 5), design.width
        self.own = Dense(width, width, keys[0])
        if design.attention:
            self.briefing = Briefing(task.spec, width, keys[1])
            self.told = Dense(ENTITY_WIDTH, width, keys[2])
        else:
            self.briefing = None
            # Scaled for one-hot rows, so that one teammate's action is a clear signal.
            size = (task.seats + 1) * task.spec.actions
            self.told = Dense(size, width, keys[2], gain=(size / task.seats) ** 0.5 / 2)
        self.hidden = Stack(width, width, 1, keys[3])
        self.head = Head(task, design, keys[4])

    def __call__(
        self, encoding: Encoding, told: Float[Array, "*batch seat other action"]
    ) -> Float[Array, "*batch seat action"]:
        """`told` is one-hot for each agent that has chosen, and zeros for the rest."""
        hidden, scene = encoding
        if self.briefing is None or scene is None:
            # The counts say what was chosen whoever chose it, which carries over between agents.
            heard = jnp.concatenate([flatten_seats(told), told.sum(-2)], -1)
        else:
            heard, scene = self.briefing(hidden, scene, told)
        hidden = self.hidden(activate(self.own(hidden) + self.told(heard)))
        return self.head(Encoding(hidden, scene), None)

"""From an agent's encoding to its logits, alone or knowing the actions chosen before its own."""

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from numpy.random import Generator

from polymode.nets.actions import output_size
from polymode.nets.attention import ENTITY_WIDTH, Aim, Briefing
from polymode.nets.inputs import flatten_seats
from polymode.nets.layers import Agents, Dense, Stack, activate, matmul
from polymode.nets.torso import Design, Encoding
from polymode.types import Task

# Small first logits, so that a new policy is close to uniform.
OUTPUT_GAIN = 0.01


class CueWeights(eqx.Module):
    """Scores each action by its own cues, so that a lesson about one carries over to its like."""

    by_role: Dense
    task: Task = eqx.field(static=True)

    def __init__(self, task: Task, design: Design, rng: Generator) -> None:
        self.task = task
        roles = 1 + max(cue.role for cue in task.cues)
        self.by_role = Dense(design.width, roles, rng, design.copies(task), OUTPUT_GAIN)

    def __call__(self, encoding: Encoding, agent: Agents) -> Float[Array, "*batch seat action"]:
        actions, features, roles = np.array(self.task.cues).T
        weights, derived = self.by_role(encoding.hidden, agent), encoding.derived
        cues = jnp.concatenate([derived[..., run[0] : run[-1] + 1] for run in _runs(features)], -1)

        # Products with constant one-hot matrices are faster than gathers and scatters.
        def one_hot(indices: np.ndarray, size: int) -> np.ndarray:
            return np.eye(size, dtype=np.float32)[indices]

        weights = matmul(weights, one_hot(roles, weights.shape[-1]).T)
        return matmul(weights * cues, one_hot(actions, self.task.spec.actions))


def _runs(numbers: np.ndarray) -> list[np.ndarray]:
    return np.split(numbers, np.flatnonzero(np.diff(numbers) != 1) + 1)


class Head(eqx.Module):
    """Each action's logit or value, or the means and spreads of a continuous action."""

    output: Dense
    aim: Aim | None
    cues: CueWeights | None
    points: bool = eqx.field(static=True)

    def __init__(
        self, task: Task, design: Design, rng: Generator, gain: float = OUTPUT_GAIN
    ) -> None:
        spec, copies = task.spec, design.copies(task)
        self.output = Dense(design.width, output_size(spec), rng, copies, gain)
        aims = design.attention and spec.entities and spec.entities.first_target_action is not None
        self.aim = Aim(spec, design.width, rng, copies) if aims else None
        self.cues = CueWeights(task, design, rng) if task.cues else None
        self.points = task.points

    def __call__(self, encoding: Encoding, agent: Agents) -> Float[Array, "*batch seat action"]:
        scores = self.output(encoding.hidden, agent)
        if self.aim is not None and encoding.scene is not None:
            scores += self.aim(encoding.hidden, encoding.scene)
        if self.cues is not None:
            scores += self.cues(encoding, agent)
        if not self.points:
            return scores
        outputs = jnp.round(encoding.derived[..., -scores.shape[-1] :] * 255).astype(jnp.int32)
        return jnp.take_along_axis(scores, outputs, -1, mode="promise_in_bounds")


class Decoder(eqx.Module):
    own: Dense
    briefing: Briefing | None
    told: Dense
    hidden: Stack
    head: Head

    def __init__(self, task: Task, design: Design, rng: Generator) -> None:
        width = design.width
        self.own = Dense(width, width, rng)
        if design.attention:
            self.briefing = Briefing(task.spec, width, rng)
            self.told = Dense(ENTITY_WIDTH, width, rng)
        else:
            self.briefing = None
            # Scaled for one-hot rows, so that one teammate's action is a clear signal.
            size = (task.seats + 1) * task.spec.actions
            self.told = Dense(size, width, rng, gain=(size / task.seats) ** 0.5 / 2)
        self.hidden = Stack(width, width, 1, rng)
        self.head = Head(task, design, rng)

    def __call__(
        self, encoding: Encoding, told: Float[Array, "*batch seat other action"]
    ) -> Float[Array, "*batch seat action"]:
        """`told` is the encoded action of each agent that has chosen, and zeros for the rest."""
        hidden, scene, derived = encoding
        if self.briefing is None or scene is None:
            # The counts say what was chosen whoever chose it, which carries over between agents.
            heard = jnp.concatenate([flatten_seats(told), told.sum(-2)], -1)
        else:
            heard, scene = self.briefing(hidden, scene, told)
        hidden = self.hidden(activate(self.own(hidden) + self.told(heard)))
        return self.head(Encoding(hidden, scene, derived), None)

"""Attention over the entities in an observation: allies, enemies and the agent itself.

Only the agent asks; entities do not attend to one another. An agent's cost therefore grows with
the number of entities, like its observation, and not with their square.
"""

from typing import ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float
from numpy.random import Generator

from polymode.errors import UsageError
from polymode.nets.config import NetworkConfig
from polymode.nets.distributions import Categorical
from polymode.nets.encoders.base import Encoder, EntityEmbeddings
from polymode.nets.inputs import derived_inputs, seat_inputs
from polymode.nets.layers import Dense, uniform_weights
from polymode.stored import stored_as
from polymode.types import Entities, Spec, Task, View

HEADS = 2
ENTITY_WIDTH = 32


def _layout(spec: Spec) -> Entities:
    assert spec.entities is not None
    return spec.entities


def attend(
    query: Float[Array, "*batch size"], entities: EntityEmbeddings
) -> Float[Array, "*batch size"]:
    """Each head's weighted mean of the visible entities; zeros when none is visible."""
    pooled = []
    heads = jnp.split(query, HEADS, -1), jnp.split(entities.embeddings, HEADS, -1)
    for asked, offered in zip(*heads, strict=True):
        scores = (offered * asked[..., None, :]).sum(-1) / asked.shape[-1] ** 0.5
        weights = Categorical.from_logits(scores, entities.visible).probs
        pooled.append((weights[..., None] * offered).sum(-2))
    return jnp.concatenate(pooled, -1)


@stored_as(other="other", own="own", slots="slots")
class EntityEncoder(Encoder):
    embeds_entities: ClassVar[bool] = True
    other: Dense
    # From the agent's own features: a context for every entity, and a query.
    own: Dense
    slots: Float[Array, "copy entity size"]
    task: Task = eqx.field(static=True)

    def __init__(self, task: Task, config: NetworkConfig, rng: Generator) -> None:
        self.task, spec, layout, copies = task, task.spec, _layout(task.spec), config.copies
        self.other = Dense(layout.other_size, ENTITY_WIDTH, rng, copies, gain=2.0)
        self.own = Dense(layout.own_size, 2 * ENTITY_WIDTH, rng, copies)
        shape = copies, spec.agents - 1 + layout.enemies, ENTITY_WIDTH
        self.slots = uniform_weights(rng, shape, 0.3)

    @classmethod
    def check_suits(cls, task: Task) -> None:
        entities = task.spec.entities
        if entities and entities.derived and not task.derived_size:
            raise UsageError("encoder=attention reads derived features here: set features=true.")
        if entities is None or task.spec.turn_based:
            raise UsageError(
                "encoder=attention needs a simultaneous-move environment that describes its "
                "observation as entities, as smax:MAP does."
            )

    def __call__(self, views: View) -> Array:
        return self.encode(views)[0]

    def encode(self, views: View) -> tuple[Array, EntityEmbeddings]:
        obs = seat_inputs(self.task, views)[..., : self.task.spec.obs_size]
        derived = derived_inputs(views)
        rows, rest = (derived, obs) if _layout(self.task.spec).derived else (obs, derived)
        summary, entities = self._summary(rows, views.agent)
        return jnp.concatenate([summary, rest], -1), entities

    def _summary(
        self, obs: Float[Array, "*batch seat feature"], observer: Array
    ) -> tuple[Float[Array, "*batch seat size"], EntityEmbeddings]:
        """The agent's own features beside a summary of its allies and one of the enemies."""
        layout, allies = _layout(self.task.spec), self.task.spec.agents - 1
        others, own = jnp.split(obs, [obs.shape[-1] - layout.own_size], -1)
        others = others.reshape(*obs.shape[:-1], -1, layout.other_size)
        context, query = jnp.split(self.own(own), 2, -1)
        # Dense wants the seat axis last but one.
        embedded = self.other(others.swapaxes(-2, -3)).swapaxes(-2, -3)
        embedded = jax.nn.relu(embedded + self.slots + context[..., None, :])
        entities = EntityEmbeddings(embedded, (others != 0).any(-1), observer)
        sides = [
            attend(
                query,
                EntityEmbeddings(embedded[..., side, :], entities.visible[..., side], observer),
            )
            for side in (slice(allies), slice(allies, None))
        ]
        return jnp.concatenate([own, *sides], -1), entities


@stored_as(query="query")
class PointerHead(eqx.Module):
    """Logits for the actions that target an enemy, read from that enemy's embedding."""

    query: Dense
    spec: Spec = eqx.field(static=True)

    def __init__(self, spec: Spec, width: int, rng: Generator, copies: int) -> None:
        self.spec = spec
        self.query = Dense(width, ENTITY_WIDTH, rng, copies, gain=0.01)

    def __call__(
        self, hidden: Array, entities: EntityEmbeddings
    ) -> Float[Array, "*batch seat action"]:
        layout = _layout(self.spec)
        assert layout.first_target_action is not None
        enemies = entities.embeddings[..., self.spec.agents - 1 :, :]
        scores = (enemies * self.query(hidden)[..., None, :]).sum(-1)
        after = self.spec.actions - layout.first_target_action - layout.enemies
        return jnp.pad(scores, [(0, 0)] * (scores.ndim - 1) + [(layout.first_target_action, after)])


@stored_as(action="action", targeted="targeted", query="query")
class ActionAttention(eqx.Module):
    """Adds the actions already chosen to the entities: to who chose them, and to their targets."""

    action: Dense
    targeted: Dense | None
    query: Dense
    spec: Spec = eqx.field(static=True)

    def __init__(self, spec: Spec, width: int, rng: Generator) -> None:
        self.spec = spec
        self.action = Dense(spec.actions, ENTITY_WIDTH, rng, gain=spec.actions**0.5 / 2)
        has_targets = _layout(spec).first_target_action is not None
        self.targeted = Dense(1, ENTITY_WIDTH, rng, gain=0.3) if has_targets else None
        self.query = Dense(width, ENTITY_WIDTH, rng)

    def __call__(
        self,
        hidden: Array,
        entities: EntityEmbeddings,
        told: Float[Array, "*batch seat agent action"],
    ) -> tuple[Float[Array, "*batch seat size"], EntityEmbeddings]:
        layout, count = _layout(self.spec), self.spec.agents - 1
        past_self = jnp.arange(count) >= entities.observer[..., None]
        by_slot = jnp.where(past_self[..., None], told[..., 1:, :], told[..., :-1, :])
        allies, enemies = jnp.split(entities.embeddings, [count], -2)
        if self.targeted is not None:
            shots = told.sum(-2)[..., layout.first_target_action :][..., : layout.enemies]
            enemies += self.targeted(shots[..., None])
        # An ally out of sight still passes its action along.
        spoke = jnp.pad(by_slot.any(-1), [(0, 0)] * (told.ndim - 2) + [(0, layout.enemies)])
        embeddings = jax.nn.relu(jnp.concatenate([allies + self.action(by_slot), enemies], -2))
        entities = EntityEmbeddings(embeddings, entities.visible | spoke, entities.observer)
        return attend(self.query(hidden), entities), entities

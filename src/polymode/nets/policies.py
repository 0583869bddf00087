"""Team policies: independent across agents, or auto-regressive."""

from abc import abstractmethod
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray
from numpy.random import Generator

from polymode.nets.actions import (
    action_noise,
    bounded,
    distribution,
    encode_actions,
    no_actions,
    per_action,
)
from polymode.nets.actor import Actor, Noise
from polymode.nets.decoders import Decoder, Head
from polymode.nets.distributions import Distribution
from polymode.nets.torso import Design, Encoding, Torso
from polymode.types import Spec, Task, View


class Choice(NamedTuple):
    """How actions were chosen, stored with the step so that training sees the same policy."""

    log_probs: Float[Array, "*batch seat"]
    # Each seat's place in the order of choosing.
    places: Int[Array, "*batch seat"]


def comes_before(places: Int[Array, "*batch seat"]) -> Bool[Array, "*batch seat other"]:
    return places[..., None, :] < places[..., :, None]


def _fixed_places(view: View) -> Array:
    return jnp.broadcast_to(jnp.arange(view.agent.shape[-1]), view.agent.shape)


class StochasticActor(Actor):
    torso: eqx.AbstractVar[Torso]

    @property
    def memory_size(self) -> int:
        return self.torso.memory_size

    @property
    def spec(self) -> Spec:
        return self.torso.task.spec

    @abstractmethod
    def decide(self, view: View, memory: Array, noise: Noise) -> tuple[Array, Array, Choice]: ...

    @abstractmethod
    def distributions(
        self, views: View, memory: Array, actions: Array, places: Array
    ) -> Distribution:
        """What each seat chose from at each step of `[time, env]`, in one parallel pass."""

    def sample(
        self, view: View, memory: Array, key: PRNGKeyArray, greedy: bool = False
    ) -> tuple[Array, Array, Choice]:
        return self.decide(view, memory, Noise() if greedy else self.draw(view, key))

    def play_given(self, view: View, memory: Array, noise: Noise) -> tuple[Array, Array]:
        return self.decide(view, memory, noise)[:2]


class IndependentActor(StochasticActor):
    """Every agent draws its action on its own."""

    torso: Torso
    head: Head

    def __init__(self, task: Task, design: Design, rng: Generator) -> None:
        self.torso = Torso(task, design, rng)
        self.head = Head(task, design, rng)

    def logits(self, views: View, memory: Array) -> Float[Array, "time env seat action"]:
        return self.head(self.torso.unroll(views, memory)[0], views.agent)

    def draw(self, view: View, key: PRNGKeyArray) -> Noise:
        return Noise(action_noise(self.spec, key, *view.agent.shape))

    def decide(self, view: View, memory: Array, noise: Noise) -> tuple[Array, Array, Choice]:
        encoding, memory = self.torso.step(view, memory)
        policy = distribution(self.spec, self.head(encoding, view.agent), view.legal)
        actions = policy.choose(noise.actions)
        return actions, memory, Choice(policy.log_prob(actions), _fixed_places(view))

    def distributions(
        self, views: View, memory: Array, actions: Array, places: Array
    ) -> Distribution:
        return distribution(self.spec, self.logits(views, memory), views.legal)


class DeterministicActor(Actor):
    """Always plays its highest logit, or its mean squashed into the bounds."""

    network: IndependentActor

    @property
    def memory_size(self) -> int:
        return self.network.memory_size

    def play_given(self, view: View, memory: Array, noise: Noise) -> tuple[Array, Array]:
        actions, memory = self.network.play_given(view, memory, Noise())
        continuous = self.network.spec.action_kind == "continuous"
        return self.squashed(actions, view) if continuous else actions, memory

    def squashed(self, means: Array, view: View) -> Float[Array, "*batch seat part"]:
        actions = jnp.where(bounded(self.network.spec, view), jnp.tanh(means), means)
        return jnp.where(view.legal, actions, 0)


class AutoRegressiveActor(StochasticActor):
    """Agents choose one after another, each knowing the choices before its own."""

    torso: Torso
    decoder: Decoder
    random_order: bool = eqx.field(static=True)

    def __init__(self, task: Task, design: Design, random_order: bool, rng: Generator) -> None:
        self.torso = Torso(task, design, rng)
        self.decoder = Decoder(task, design, rng)
        self.random_order = random_order

    def draw(self, view: View, key: PRNGKeyArray) -> Noise:
        """Row k of the actions' noise serves whoever chooses k-th."""
        games, seats = view.agent.shape
        keys = jax.random.split(key, seats + 1)
        return Noise(
            jax.vmap(lambda key: action_noise(self.spec, key, games), out_axes=1)(keys[:-1]),
            jax.random.uniform(keys[-1], (games, seats)) if self.random_order else None,
        )

    def decide(self, view: View, memory: Array, noise: Noise) -> tuple[Array, Array, Choice]:
        encoding, memory = self.torso.step(view, memory)
        spec, seats = self.spec, view.agent.shape[-1]
        places = _fixed_places(view) if noise.order is None else noise.order.argsort(-1)

        def choose_next(
            chosen: tuple[Array, Array], turn: tuple[Array, Array | None]
        ) -> tuple[tuple[Array, Array], None]:
            (actions, log_probs), (place, chance) = chosen, turn
            is_next = places == place
            policy = self.hearing(view, encoding, is_next.argmax(-1), actions)
            action = policy.choose(chance)
            log_probs = jnp.where(is_next, policy.log_prob(action), log_probs)
            return (jnp.where(per_action(spec, is_next), action, actions), log_probs), None

        undecided = no_actions(spec, view), jnp.zeros(places.shape)
        by_turn = None if noise.actions is None else noise.actions.swapaxes(0, 1)[:, :, None]
        turns = jnp.arange(seats), by_turn
        (actions, log_probs), _ = jax.lax.scan(choose_next, undecided, turns)
        return actions, memory, Choice(log_probs, places)

    def hearing(
        self, view: View, encoding: Encoding, seat: Int[Array, " env"], actions: Array
    ) -> Distribution:
        """What one seat of each game chooses from, `[env, 1]`, after the actions chosen so far."""
        games = jnp.arange(len(seat))
        own, legal = jax.tree.map(lambda x: x[games, seat][:, None], (encoding, view.legal))
        told = encode_actions(self.spec, view, actions)[:, None]
        return distribution(self.spec, self.decoder(own, told), legal)

    def distributions(
        self, views: View, memory: Array, actions: Array, places: Array
    ) -> Distribution:
        encoding, _ = self.torso.unroll(views, memory)
        chosen = encode_actions(self.spec, views, actions)
        told = comes_before(places)[..., None] * chosen[..., None, :, :]
        return distribution(self.spec, self.decoder(encoding, told), views.legal)

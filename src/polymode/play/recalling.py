"""Playing an actor that reads a record of earlier steps, which in training the rollout keeps."""

from typing import Any

import equinox as eqx
import jax
from jaxtyping import Array, Int, PRNGKeyArray

from polymode.nets.actors.base import Actor, Noise
from polymode.nets.distributions import Distribution
from polymode.play.preprocessing import Preprocessor
from polymode.types import View


class RecallingActor(Actor):
    """Its memory is the actor's own, and the record."""

    actor: Actor
    preprocessor: Preprocessor = eqx.field(static=True)
    alone: bool = eqx.field(static=True, default=False)

    def blank_memory(self, games: int) -> tuple[Any, Array | None]:
        return self.actor.blank_memory(games), self.preprocessor.blank_record(games)

    def draw(self, view: View, key: PRNGKeyArray) -> Noise:
        return self.actor.draw(view, key)

    def play_given(self, view: View, memory: Any, noise: Noise) -> tuple[Array, Any]:
        view, record = self.preprocessor.recalled(view, memory[1], self.alone)
        actions, own = self.actor.play_given(view, memory[0], noise)
        return actions, (own, record)

    @property
    def autoregressive(self) -> bool:
        return self.actor.autoregressive

    @property
    def random_order(self) -> bool:
        return self.actor.random_order

    def encode(self, view: View, memory: Any) -> tuple[Any, Any]:
        view, record = self.preprocessor.recalled(view, memory[1], self.alone)
        encoding, own = self.actor.encode(view, memory[0])
        return (encoding, view.derived), (own, record)

    def conditional(
        self, view: View, encoding: Any, seat: Int[Array, " env"], actions: Array
    ) -> Distribution:
        return self.actor.conditional(
            view._replace(derived=encoding[1]), encoding[0], seat, actions
        )

    def remember(self, view: View, memory: Any, actions: Array) -> Any:
        own, record = memory
        return self.actor.remember(self.preprocessor.showing(view, record), own, actions), record

    def conclude(self, view: View, encoding: Any, memory: Any, actions: Array) -> Any:
        view = view._replace(derived=encoding[1])
        return self.actor.conclude(view, encoding[0], memory[0], actions), memory[1]


def playing_alone(actor: Actor) -> Actor:
    """For one agent, which is shown its own observation at every step."""

    def recalls(part: Any) -> bool:
        return isinstance(part, RecallingActor)

    def alone(part: Any) -> Any:
        return RecallingActor(part.actor, part.preprocessor, True) if recalls(part) else part

    return jax.tree.map(alone, actor, is_leaf=recalls)

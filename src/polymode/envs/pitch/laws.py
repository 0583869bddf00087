"""The model's fitted numbers. `python -m benchmarks.pitch fit` finds them again."""

from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float
from safetensors.numpy import load_file

FITTED = Path(__file__).with_name("fitted")


class Physics(NamedTuple):
    """In metres and seconds. A fit starts from these values, and players foresee by them."""

    # The ball slows by `drag * speed**2` in the air, and by more within `grass` of the ground.
    drag: Any = 0.016
    rolling_drag: Any = 0.032
    rolling_friction: Any = 1.55
    grass: Any = 0.024
    bounce: Any = 0.62
    grip: Any = 0.037
    # How fast the ball loses its spin in a step, and how much faster in the grass and in a bounce.
    spin_fade: Any = 0.05
    spin_grass: Any = 2.4
    spin_grip: Any = 0.08
    # A kick starts aside of its aim, by as much as it will curl in these seconds.
    allowance: Any = 0.16
    running: Any = 5.0
    sprinting: Any = 7.5
    dribbling: Any = 3.5
    # A player's acceleration from a standstill, and the speed at which none is left.
    acceleration: Any = 9.0
    top_speed: Any = 9.0
    # An agent goes to a loose ball unasked, if he can be there in about this time.
    attraction: Any = 1.0
    # The share of his way to the ball by which the nearest defender stays on the side of his goal.
    cover: Any = 0.3
    # The others keep a formation, which shrinks around a point between the ball and their goal.
    formation: Any = 0.5
    ball_pull: Any = 0.5
    goal_pull: Any = 0.15
    urgency: Any = 1.5
    # The share of a wanted change of course that is made in one step, by all
    # but the agents who are away from the ball.
    reaction: Any = 0.05
    defending: Any = 6.0
    keeper_out: Any = 1.0
    keeper_follows: Any = 0.03


class Regression(NamedTuple):
    """A small network, for what the engine's animations decide and no rule describes."""

    weights: tuple[Float[Array, "output input"], ...]
    biases: tuple[Float[Array, " output"], ...]

    def __call__(self, inputs: Float[Array, "input ..."]) -> Float[Array, "output ..."]:
        x = inputs.reshape(len(inputs), -1)
        for layer, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            x = weight @ (jnp.maximum(x, 0) if layer else x) + bias[:, None]
        return x.reshape(-1, *inputs.shape[1:])


class Laws(NamedTuple):
    physics: Physics
    # For each role: a correction of his scripted run, and his chances of playing the ball.
    agent: Regression
    defender: Regression
    keeper: Regression
    # Where the ball goes from a pass or a shot, and from any other touch.
    kick: Regression
    touch: Regression
    # The log odds that their keeper stops a shot.
    save: Regression

    def tensors(self) -> dict[str, Any]:
        found = self.physics._asdict()
        for name, net in zip(self._fields[1:], self[1:], strict=True):
            for layer, (weight, bias) in enumerate(zip(*net, strict=True)):
                found |= {f"{name}.weight{layer}": weight, f"{name}.bias{layer}": bias}
        return found


def read_laws(path: Path) -> Laws:
    tensors = load_file(path)

    def layers(start: str) -> Any:
        return tuple(tensors[name] for name in sorted(tensors) if name.startswith(start))

    nets = (Regression(layers(f"{x}.weight"), layers(f"{x}.bias")) for x in Laws._fields[1:])
    return Laws(Physics(*(tensors[name] for name in Physics._fields)), *nets)


def file_of(kind: str) -> Path:
    return FITTED / f"{kind}.safetensors"


@cache
def fitted(kind: str) -> Laws:
    """Those for a `Scenario.kind`."""
    return read_laws(file_of(kind))

"""How a worker builds its simulators."""

from collections.abc import Callable
from dataclasses import dataclass

from polymode.envs.options import EnvOptions
from polymode.envs.simulator import Simulator

# Given the options, and whether pictures will be asked for. It is sent to workers by pickling.
Build = Callable[[EnvOptions, bool], Simulator]


@dataclass(frozen=True)
class SimulatorFactory:
    build: Build
    options: EnvOptions
    drawing: bool = False

    def __call__(self) -> Simulator:
        return self.build(self.options, self.drawing)

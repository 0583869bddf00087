"""A hosted simulator that has passed the quick check."""

from copy import copy
from dataclasses import replace
from typing import Self

from polymode.envs.pool.factory import SimulatorFactory
from polymode.envs.pool.pool import Pool, survey_in_a_worker
from polymode.spec import Scales


class Hosted:
    version = 1

    def __init__(self, factory: SimulatorFactory, frozen_scales: bool = False) -> None:
        self.factory = factory
        self.spec, frozen, running = survey_in_a_worker(factory)
        scales = frozen if frozen_scales else running
        entities = self.spec.entities
        # Shifting an observation would turn an entity out of sight into one in sight.
        keep = factory.options.scale_inputs and (entities is None or entities.derived)
        self.scales: Scales | None = scales if keep else None

    def with_state_size(self, size: int) -> Self:
        """For a run that recorded it. Earlier releases took a task's own state, however large."""
        rules = copy(self)
        rules.spec = replace(self.spec, state_size=size)
        return rules

    def pool(self, games: int, drawing: bool = False) -> Pool:
        return Pool(replace(self.factory, drawing=drawing), self.spec, games)

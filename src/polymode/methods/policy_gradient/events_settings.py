"""The settings that `pg-ar` and `discover` share, for paying a team to vary its events."""

from typing import Annotated

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from polymode.methods.ops.events import Events
from polymode.methods.policy_gradient.ppo import PPOSettings
from polymode.methods.settings import WEIGHT, is_off, tunable
from polymode.types import Task

# A new count takes a skill that is dear until it is learned. So the cost starts high, and falls
# between these points of the run.
COOLING = np.array([0.25, 0.65], np.float32)
# At a fixed cost a team tips over, to one count or to them all. Feedback holds it in between.
STIFFNESS = 2


class EventsSettings(PPOSettings, frozen=True, kw_only=True):
    events: Annotated[
        float, tunable("cost of having as many events as other episodes have; 0 is off", **WEIGHT)
    ] = 0.0
    events_final_share: Annotated[
        float, tunable("share of that cost left at the end", gt=0, le=1)
    ] = 0.12
    events_variety: Annotated[
        float, tunable("counts that episodes should end up spread over; 0 is off", **WEIGHT)
    ] = 0.0

    def new_events(self, task: Task) -> Events | None:
        return None if is_off(self.events) else Events.empty(task, self.num_envs)

    def events_weight(self, events: Events, progress: Array) -> Array:
        share: Array | float = self.events_final_share
        if not is_off(self.events_variety):
            share *= jnp.minimum((self.events_variety / events.variety) ** STIFFNESS, 1 / share)
        return self.events * share ** jnp.interp(progress, COOLING, jnp.arange(2.0))

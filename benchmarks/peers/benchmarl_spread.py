"""BenchMARL's MAPPO with its defaults on `simple_spread`. Prints its return after some seconds."""

import json
import os
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

from benchmarl.algorithms import MappoConfig
from benchmarl.environments import PettingZooTask
from benchmarl.environments.pettingzoo.common import PettingZooClass
from benchmarl.experiment import Callback, Experiment, ExperimentConfig
from benchmarl.models import MlpConfig
from mpe2 import simple_spread_v4
from torchrl.envs import PettingZooWrapper

# One batch is 60 episodes, too few to judge by.
LAST_BATCHES = 3


class Spread(PettingZooClass):
    """Its own task, from `mpe2`, where PettingZoo's particle tasks now live."""

    def get_env_fun(
        self, num_envs: int, continuous_actions: bool, seed: int, device: Any
    ) -> Callable:
        options = {key: value for key, value in self.config.items() if key != "task"}
        return lambda: PettingZooWrapper(
            simple_spread_v4.parallel_env(continuous_actions=continuous_actions, **options),
            categorical_actions=True,
            return_state=True,
            seed=seed,
            device=device,
        )


class Clock(Callback):
    def __init__(self, seconds: float) -> None:
        super().__init__()
        self.deadline, self.returns = time.monotonic() + seconds, []

    def on_batch_collected(self, batch: Any) -> None:
        self.returns.append(self.experiment.mean_return)
        if time.monotonic() >= self.deadline:
            recent = self.returns[-LAST_BATCHES:]
            found = {"return": sum(recent) / len(recent), "steps": self.experiment.total_frames}
            print(json.dumps(found | {"first": self.returns[0]}), flush=True)
            os._exit(0)


config = ExperimentConfig.get_from_yaml()
# Only what costs time and teaches nothing is turned off.
config.loggers, config.evaluation, config.render, config.create_json = [], False, False, False
config.save_folder = tempfile.mkdtemp()
Experiment(
    task=Spread("SIMPLE_SPREAD", PettingZooTask.SIMPLE_SPREAD.get_from_yaml().config),
    algorithm_config=MappoConfig.get_from_yaml(),
    model_config=MlpConfig.get_from_yaml(),
    seed=0,
    config=config,
    callbacks=[Clock(float(sys.argv[1]))],
).run()

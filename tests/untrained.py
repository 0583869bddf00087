"""Run folders with random weights, for tests that need a policy but no training."""

from dataclasses import replace

import jax
import numpy as np

from polymode.envs.registry import open_environment
from polymode.nets.actors.scaled import with_statistics
from polymode.nets.scaling import InputStatistics
from polymode.play.preprocessing import Preprocessor
from polymode.runs import tensors
from polymode.runs.config import RunConfig
from polymode.runs.folder import POLICY, RunFolder


def untrained_run(path, env, method, seed=0, options=None, scales=None, **settings):
    """The weights are far larger than a new network's, so that its choices follow its inputs."""
    values = {"width": 8, "seed": seed} | settings
    config = RunConfig.resolve(*open_environment(env, options), method, values)
    config = replace(config, scales=scales or config.scales)
    learner = config.new_method(Preprocessor.of(config).task)
    rng = np.random.default_rng(seed)
    shapes = learner.actor_shapes()
    actor = jax.tree.map(lambda x: rng.normal(0, 0.6, x.shape).astype(x.dtype), shapes)
    actor = with_statistics(actor, InputStatistics.starting_at(config.scales))
    folder = RunFolder(path)
    with folder.locked():
        folder.create(config, overwrite=False)
        folder.write(POLICY, tensors.encode(actor, {"steps": 0}))
    return folder.path

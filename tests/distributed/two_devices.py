"""Prints what one update does on one CPU device and on two. JAX must be fresh, hence a script."""

import json
import re
import sys

import jax
import numpy as np
from jax.flatten_util import ravel_pytree

from polymode.envs.registry import open_environment
from polymode.runs.config import RunConfig
from polymode.training.distributed.devices import checked_devices
from polymode.training.preparing import new_program

env, method, options = json.loads(sys.argv[1])
devices = checked_devices(2)
definition, rules = open_environment(env)
config = RunConfig.resolve(definition, rules, method, options)
single, sharded = new_program(rules, config), new_program(rules, config, devices)


def weights(state):
    return np.asarray(ravel_pytree(single.actor(state))[0])


start, limits = weights(single.init(0)), (np.int32(1), np.float32(1e6))
ends = [program.run(program.init(0), *limits) for program in (single, sharded)]
moves = [weights(state) - start for state in ends]
arguments = single.init(0)._replace(metrics=ends[0].metrics), *limits, single.numbers
with jax.set_mesh(sharded.mesh):
    lowered = sharded._loop.lower(*sharded.spread(arguments))
    compiled = lowered.compile()
whole = single._loop.lower(*arguments).compile()
found = {
    "moved": float(np.linalg.norm(moves[0])),
    "apart": float(np.linalg.norm(moves[0] - moves[1])),
    "metrics": [{name: float(value) for name, value in end.metrics.items()} for end in ends],
    "work": compiled.cost_analysis()["flops"] / whole.cost_analysis()["flops"],
    "calls_host": bool(re.search("callback|infeed|outfeed", lowered.as_text())),
}
print(json.dumps(found))

"""One run on several devices, of one host or of many.

Between chunks every device holds the whole state, so checkpoints and evaluations are those of a
run on one device. Within a chunk each plays its share of the games and learns from its share of
each minibatch. The first host leads, and tells the others what to run.
"""

import atexit
import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from typing import Any

import jax
import numpy as np
from jax.experimental.multihost_utils import broadcast_one_to_all
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from polymode.envs.base import Environment
from polymode.envs.registry import Env
from polymode.errors import RunError, UsageError
from polymode.randomness import make_generator_shardable
from polymode.runs import tensors
from polymode.runs.config import RunConfig
from polymode.runs.consent import TRUSTING
from polymode.sharding import AXIS
from polymode.training.compiled_program import CompiledProgram
from polymode.training.program import TrainState

# Bytes sent at once, so that a large replay buffer is not copied whole several times over.
PIECE = 2**26


class Order(IntEnum):
    BUILD, LOAD, RUN, STOP = range(4)


def connect() -> None:
    """Call on all hosts as they join: Gloo allows its first exchange 30 seconds, however set."""
    with _naming_lost_hosts():
        broadcast_one_to_all(np.zeros(3, np.int32))


def tell(order: Order, content: bytes = b"") -> None:
    """From the first host to the others, which must be in `_hear`."""
    if jax.process_count() > 1:
        with _naming_lost_hosts():
            broadcast_one_to_all(np.array([order, *divmod(len(content), PIECE)], np.int32))
            for start in range(0, len(content), PIECE):
                broadcast_one_to_all(np.frombuffer(content[start : start + PIECE], np.uint8))


def _hear() -> tuple[Order, bytes]:
    order, pieces, rest = broadcast_one_to_all(np.zeros(3, np.int32)).tolist()
    sizes = [PIECE] * pieces + [rest] * bool(rest)
    parts = [broadcast_one_to_all(np.zeros(size, np.uint8)) for size in sizes]
    return Order(order), b"".join(part.astype(np.uint8).tobytes() for part in parts)


@contextmanager
def _naming_lost_hosts() -> Iterator[None]:
    try:
        yield
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        if jax.process_count() == 1 or not any(w in str(error) for w in ("Gloo", "NCCL")):
            raise
        cause = str(error).splitlines()[0]
        # On the way out JAX would wait for the lost host, and then abort.
        atexit.register(_leave_at_once)
        raise RunError(
            f"Lost another host of the run. Its last checkpoint stands. {cause}"
        ) from None


def _leave_at_once() -> None:
    sys.stdout.flush()
    os._exit(1)


class ShardedProgram(CompiledProgram):
    def __init__(self, rules: Environment, config: RunConfig, devices: list[jax.Device]) -> None:
        super().__init__(rules, config)
        for name, size in self.settings.shared_sizes.items():
            if size % len(devices):
                raise UsageError(f"The {len(devices)} devices must divide {name} ({size}).")
        make_generator_shardable()
        self.devices = devices
        self.mesh = Mesh(np.array(devices), (AXIS,))
        self._everywhere = NamedSharding(self.mesh, PartitionSpec())
        self._loop = jax.jit(self._run, donate_argnums=0, out_shardings=self._everywhere)
        # The settings that the other hosts were last told.
        self._announced: Any = None
        # The last chunk's result on all devices, and this host's view of it.
        self._latest: tuple[TrainState, TrainState] | None = None

    def _run_chunk(self, state: TrainState, updates: Any, total_steps: Any) -> TrainState:
        if self._announced != self.settings:
            tell(Order.BUILD, json.dumps(self.config.as_dict()).encode())
            self._announced = self.settings
        if not self._continues(state) and jax.process_count() > 1:
            tell(Order.LOAD, tensors.encode(state._replace(metrics={}), {}))
            self.compile(state)
        tell(Order.RUN, np.array([updates, total_steps], np.float64).tobytes())
        return self.run_own_part(state, updates, total_steps)

    def compile(self, state: TrainState) -> None:
        """Before the order to run, where hosts can wait for each other without limit.

        Their times differ widely, since JAX fills only the first host's compile cache.
        """
        arguments = self.spread(state), *self._limits(0, 0)
        with jax.set_mesh(self.mesh):
            self._loop.lower(*arguments).compile()

    def _limits(self, updates: Any, total_steps: Any) -> Any:
        return self.spread((np.int32(updates), np.float32(total_steps), self.numbers))

    def run_own_part(self, state: TrainState, updates: Any, total_steps: Any) -> TrainState:
        if self._latest is not None and self._continues(state):
            # The leader clears its sums at each log. They bear on nothing else.
            tally, metrics = self.spread((state.tally, state.metrics))
            start = self._latest[0]._replace(tally=tally, metrics=metrics)
        else:
            start = self.spread(state)
        limits = self._limits(updates, total_steps)
        with _naming_lost_hosts():
            with jax.set_mesh(self.mesh):
                result = jax.block_until_ready(self._loop(start, *limits))
            self._latest = result, jax.tree.map(lambda x: x.addressable_data(0), result)
        return self._latest[1]

    def spread(self, tree: Any) -> Any:
        """A copy on every device. Each host gives its own devices theirs."""

        def copies(leaf: Any) -> jax.Array:
            own = [jax.device_put(leaf, d, may_alias=False) for d in self.mesh.local_devices]
            return jax.make_array_from_single_device_arrays(leaf.shape, self._everywhere, own)

        return jax.tree.map(copies, tree)

    def _continues(self, state: TrainState) -> bool:
        return self._latest is not None and state.learner is self._latest[1].learner


def follow(env: Env | None = None) -> None:
    """Do this host's part of every run that the first host starts, until it says to stop."""
    # After a failure here, JAX would wait on the way out for a leader that waits for this host.
    atexit.register(_leave_at_once)
    with _naming_lost_hosts():
        while (message := _hear())[0] != Order.STOP:
            order, content = message
            if order == Order.BUILD:
                config = RunConfig.from_dict(json.loads(content)).with_code(TRUSTING)
                rules = config.rules(env)
                assert isinstance(rules, Environment)
                program = ShardedProgram(rules, config, jax.devices())
            elif order == Order.LOAD:
                sums = dict.fromkeys(program.trace(), np.float32(0))
                state = tensors.decode(content, program.shapes)._replace(metrics=sums)
                program.compile(state)
            else:
                state = program.run_own_part(state, *np.frombuffer(content, np.float64))
    atexit.unregister(_leave_at_once)

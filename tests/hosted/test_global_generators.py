"""A worker seeds the generators that a simulator may draw from. Here it runs in this process."""

import os
import random
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from polymode import Result, Sight, Simulator, Spec, UsageError
from polymode.envs.options import EnvOptions
from polymode.envs.pool.board import Order
from polymode.envs.pool.factory import SimulatorFactory
from polymode.envs.pool.worker import SimulatorServer
from polymode.processes import shared_file


class Dice(Simulator):
    """Shows what it drew from each generator when built, when reset and just now."""

    spec = Spec((2,), 9, 1, max_steps=5)

    def __init__(self):
        self.built = self.roll()

    def roll(self):
        return [random.random(), np.random.rand(), sys.modules["torch"].rand()]

    def reset(self, seed):
        self.began = self.roll()

    def step(self, actions):
        return Result(0.0)

    def observe(self):
        return Sight([self.built + self.began + self.roll()], [[1, 1]], [0])


@pytest.fixture
def serve(monkeypatch):
    stream, file = random.Random(), shared_file()
    torch = SimpleNamespace(
        manual_seed=stream.seed, rand=stream.random, get_rng_state=lambda: stream.getstate()[1]
    )
    monkeypatch.setitem(sys.modules, "torch", torch)
    yield lambda make: SimulatorServer(
        SimulatorFactory(lambda *_: make(), EnvOptions()), file, lambda: None
    )
    os.close(file)


def first_sights(server, seeds):
    server.attach(Dice.spec, len(seeds))
    server.board["order"][:], server.board["seed"][:] = Order.RESET, seeds
    server.play()
    return server.board["obs"].copy()


def test_the_seeds_decide_every_draw_and_no_two_draws_agree(serve):
    first, other, again = (first_sights(serve(Dice), s) for s in ([10, 20], [30, 40], [10, 20]))
    assert np.array_equal(first, again)
    assert len(np.unique([first, other])) == 2 * first.size


def test_the_check_measures_the_same_scales_each_time(serve):
    assert serve(Dice).survey() == serve(Dice).survey()


def test_a_factory_that_returns_one_environment_twice_is_refused(serve):
    only = Dice()
    with pytest.raises(UsageError, match="one environment twice"):
        first_sights(serve(lambda: only), [1, 2])


def test_an_error_in_random_play_is_one_message_with_its_place(serve):
    class Faulty(Dice):
        def step(self, actions):
            return {}["goal"]

    with pytest.raises(UsageError, match=r"KeyError: 'goal' \(.*test_global_generators.py, line"):
        serve(Faulty).survey()

"""Worker processes that each play several games, and do not wait for one another."""

import os
import sys
from collections.abc import Generator, Sequence
from contextlib import closing
from functools import partial
from typing import Any, Self, TypeVar

import numpy as np

from polymode.envs.pool.board import Order, map_board
from polymode.envs.pool.factory import SimulatorFactory
from polymode.envs.pool.survey import Survey
from polymode.envs.pool.worker import SimulatorServer
from polymode.errors import UsageError
from polymode.processes import Worker, WorkerError, ready, shared_file
from polymode.spec import Spec

Value = TypeVar("Value")
# Writes orders on one worker's board, yields, and is sent the behaviour of episodes that ended.
Script = Generator[None, Any, Value]
SEEDS = 2**31
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
# A task that loops over a set of names would otherwise differ from process to process.
_REPEATABLE = {"PYTHONHASHSEED": "0"}
_NO_SCREEN = {"SDL_VIDEODRIVER": "dummy", "PYGAME_HIDE_SUPPORT_PROMPT": "1"}


def _start_worker(factory: SimulatorFactory, board_file: int) -> Worker:
    start, timeout = partial(SimulatorServer, factory, board_file), factory.options.worker_timeout
    return Worker(
        "A simulator", start, timeout, [board_file], _ONE_THREAD | _REPEATABLE | _NO_SCREEN
    )


def survey_in_a_worker(factory: SimulatorFactory) -> Survey:
    board_file = shared_file()
    try:
        with closing(_start_worker(factory, board_file)) as worker:
            worker.receive()
            return worker.ask("survey")
    except WorkerError as error:
        if error.mistake is None:
            raise
        raise UsageError(error.mistake) from None
    finally:
        os.close(board_file)


class Pool:
    """`boards[w]` has a record for each game of worker w."""

    def __init__(self, factory: SimulatorFactory, spec: Spec, games: int) -> None:
        self.factory, self.spec = factory, spec
        self.restarts_left = factory.options.worker_restarts
        # Each worker's games, by their numbers in the whole batch.
        self.games = np.array_split(np.arange(games), min(factory.options.workers, games))
        self._files = [shared_file() for _ in self.games]
        self.boards = [
            map_board(file, spec, len(own))
            for file, own in zip(self._files, self.games, strict=True)
        ]
        self._retired_seconds = 0.0
        self.workers: list[Worker] = []
        try:
            self.workers.extend(_start_worker(factory, file) for file in self._files)
            for index in range(len(self.workers)):
                self._attach(index)
        except BaseException:
            self.close()
            raise

    def drive(self, scripts: Sequence[Script[Value]]) -> list[Value]:
        """Run a script for each worker, always going on with whichever worker is ready."""
        results: dict[int, Value] = {}

        def go_on(index: int, endings: Any) -> None:
            try:
                scripts[index].send(endings)
                self.workers[index].send("play")
            except StopIteration as stop:
                results[index] = stop.value

        for index in range(len(scripts)):
            go_on(index, None)
        while busy := [index for index in range(len(scripts)) if index not in results]:
            answered = ready([self.workers[index] for index in busy])
            for index in busy:
                if self.workers[index] in answered:
                    go_on(index, self._answer(index))
        return [results[index] for index in range(len(scripts))]

    def seed_streams(self, entropy: Sequence[int]) -> list["SeedStreams"]:
        pairs = zip(self.boards, self.games, strict=True)
        return [SeedStreams(board, games, entropy) for board, games in pairs]

    def cpu_seconds(self) -> float:
        return self._retired_seconds + sum(worker.cpu_seconds() for worker in self.workers)

    def _retire(self, worker: Worker) -> None:
        self._retired_seconds += worker.cpu_seconds()
        worker.close()

    def close(self) -> None:
        while self.workers:
            self._retire(self.workers.pop())
        while self._files:
            os.close(self._files.pop())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _attach(self, index: int) -> None:
        self.workers[index].receive()
        self.workers[index].ask("attach", self.spec, len(self.games[index]))

    def _answer(self, index: int) -> Any:
        try:
            return self.workers[index].receive()
        except WorkerError as error:
            failure = error
        while self.restarts_left:
            self.restarts_left -= 1
            print(f"{failure}\nRestarting it; {self.restarts_left} restarts left.", file=sys.stderr)
            try:
                return self._restart(index)
            except WorkerError as error:
                failure = error
        raise failure

    def _restart(self, index: int) -> Any:
        """Every game of the worker loses its episode and shows a new one."""
        self._retire(self.workers[index])
        self.workers[index] = _start_worker(self.factory, self._files[index])
        self._attach(index)
        board = self.boards[index]
        board["order"] = Order.RESET
        # The same seed might fail in the same way.
        board["seed"] = (board["seed"].astype(np.int64) + 1) % SEEDS
        endings = self.workers[index].ask("play")
        board["broken"] = True
        return endings


class SeedStreams:
    """A separate stream of episode seeds for each game on a board."""

    def __init__(self, board: np.ndarray, games: np.ndarray, entropy: Sequence[int]) -> None:
        self.board = board
        self.streams = [
            np.random.default_rng(np.random.SeedSequence(entropy, spawn_key=[game]))
            for game in games.tolist()
        ]
        board["seed"] = [stream.integers(SEEDS) for stream in self.streams]

    def begin(self, which: np.ndarray | bool = True) -> Script[None]:
        """Start a new episode in the chosen games."""
        self.board["order"] = np.where(which, Order.RESET, Order.WAIT)
        yield
        self.replace_used()

    def replace_used(self) -> None:
        for game in np.flatnonzero(self.board["began"]):
            self.board["seed"][game] = self.streams[game].integers(SEEDS)

"""A worker process: plays its games on the main process's orders."""

import faulthandler
import os
import pickle
import signal
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from polymode.envs.hosted.board import Order, map_array, map_board
from polymode.envs.hosted.recipe import Recipe
from polymode.envs.hosted.simulator import Result, Simulator
from polymode.envs.hosted.survey import Survey, survey
from polymode.errors import UsageError
from polymode.spec import Spec

MAX_BROKEN_IN_A_ROW = 25


class Host:
    """Each public method answers a request of the same name."""

    def __init__(self, recipe: Recipe, board_file: int, pulse: Callable[[], None]) -> None:
        self.recipe, self.board_file, self.pulse = recipe, board_file, pulse
        # The others are built when they are first needed.
        self.games: dict[int, Simulator] = {0: recipe.build()}

    def survey(self) -> Survey:
        return survey(self.games[0], self.recipe.options.time_limit, self.pulse)

    def attach(self, spec: Spec, games: int) -> None:
        board = map_board(self.board_file, spec, games)
        self.board = {name: board[name] for name in board.dtype.names or ()}
        self.limit, self.clocks, self.breaks = spec.max_steps, [0] * games, [0] * games

    def play(self) -> dict[int, dict[str, tuple[float, float]]]:
        """Carry out the board's orders. Returns the behaviour of episodes that a STEP ended."""
        board, endings = self.board, {}
        actions, orders = board["actions"].copy(), board["order"].tolist()
        results = [Result(0.0)] * len(orders)
        board["began"][:] = False
        for index, order in enumerate(orders):
            if order == Order.WAIT:
                continue
            if order != Order.RESET:
                results[index] = self._step(index, actions[index])
            result = results[index]
            if order == Order.STEP and (result.terminated or result.truncated):
                endings[index] = self.games[index].behaviour()
            replay = order == Order.PLAY_ON and result.terminated
            begins = order == Order.RESET or result.broken or replay
            if begins:
                self._reset(index)
            if begins or not result.terminated:
                sight = self.games[index].observe()
                board["obs"][index], board["legal"][index], board["state"][index] = sight
            self.pulse()
        for name, column in zip(Result._fields, zip(*results, strict=True), strict=True):
            board[name][:] = column
        return endings

    def draw(self, index: int) -> np.ndarray | None:
        return self.games[index].draw()

    def close(self) -> None:
        for game in self.games.values():
            game.close()

    def _step(self, index: int, actions: np.ndarray) -> Result:
        result = self.games[index].step(actions)
        self.clocks[index] += 1
        if result.broken:
            self.breaks[index] += 1
            if self.breaks[index] >= MAX_BROKEN_IN_A_ROW:
                raise RuntimeError(f"The simulator lost {MAX_BROKEN_IN_A_ROW} episodes in a row.")
            return Result(0.0, broken=True)
        cut = not result.terminated and (result.truncated or self.clocks[index] >= self.limit)
        if cut or result.terminated:
            self.breaks[index] = 0
        return Result(result.reward, result.terminated, cut, result.won)

    def _reset(self, index: int) -> None:
        if index not in self.games:
            self.games[index] = self.recipe.build()
        self.pulse()
        self.games[index].reset(int(self.board["seed"][index]))
        self.clocks[index], self.board["began"][index] = 0, True


def _die_with_parent(lifeline: int, channel: int) -> None:
    """Leave a guard that kills this process group when the main process is gone.

    It is a process, because a simulator that hangs in C code would stall a thread.
    """
    if os.fork() == 0:
        os.close(channel)
        os.read(lifeline, 1)
        os.killpg(0, signal.SIGKILL)


def serve(channel: int, lifeline: int, pulse_file: int, board_file: int, crash_file: int) -> None:
    _die_with_parent(lifeline, channel)
    # A simulator's own children must not keep the channel open after this process dies.
    os.set_inheritable(channel, False)
    faulthandler.enable(crash_file)
    faulthandler.register(signal.SIGUSR1, crash_file)
    connection, beats = Connection(channel), map_array(pulse_file, np.dtype(np.int64), 1)

    def pulse() -> None:
        beats[0] += 1

    def answer(work: Callable[..., Any], *arguments: Any) -> None:
        try:
            reply: tuple[str | None, Any] = "done", work(*arguments)
        except BaseException as error:
            reply = (str(error) if isinstance(error, UsageError) else None), traceback.format_exc()
        sys.stdout.flush()
        connection.send(reply)

    def start(recipe: bytes) -> None:
        hosts.append(Host(pickle.loads(recipe), board_file, pulse))

    hosts: list[Host] = []
    with suppress(EOFError, ConnectionError):
        answer(start, connection.recv())
        while hosts:
            request, arguments = connection.recv()
            answer(getattr(hosts[0], request), *arguments)

"""One worker process, as the main process sees it."""

import os
import signal
import subprocess
import sys
import time
import weakref
from contextlib import suppress
from multiprocessing import Pipe
from typing import Any

import cloudpickle
import numpy as np
import psutil

from polymode.envs.hosted.board import map_array, shared_file
from polymode.envs.hosted.recipe import Recipe
from polymode.errors import RunError, UsageError

# Starting Python and importing a simulator may take this long, whatever the timeout of a step.
START_SECONDS = 60.0
CLOSE_SECONDS = 2.0
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_NO_SCREEN = {"SDL_VIDEODRIVER": "dummy", "PYGAME_HIDE_SUPPORT_PROMPT": "1"}
# A new interpreter inherits no threads, and does not run the user's script again.
_MAIN = (
    "import sys; sys.path[:] = sys.argv[6:]; from polymode.envs.hosted.worker import serve; "
    "serve(*map(int, sys.argv[1:6]))"
)


class WorkerError(RunError):
    """A worker raised, died or hung. `mistake` is set where that was a `UsageError`."""

    def __init__(self, message: str, mistake: str | None = None) -> None:
        super().__init__(message)
        self.mistake = mistake


class WorkerProcess:
    """Starts building its first simulator at once; `receive` waits for that."""

    def __init__(self, recipe: Recipe, board_file: int) -> None:
        if os.name != "posix":
            raise UsageError("Hosted simulators need Linux or macOS. On Windows, use WSL.")
        try:
            packed = cloudpickle.dumps(recipe)
        except Exception as error:
            raise UsageError(f"The factory cannot be sent to worker processes: {error}") from None
        self.timeout = recipe.options.worker_timeout
        self.busy, self._waited, self._last_beat, self._deadline = False, 0.0, 0, 0.0
        self._cpu_seconds = 0.0
        self.connection, far_end = Pipe()
        lifeline, held = os.pipe()
        pulse_file, self._crash_file = shared_file(), shared_file()
        self._beats = map_array(pulse_file, np.dtype(np.int64), 1)
        files = far_end.fileno(), lifeline, pulse_file, board_file, self._crash_file
        self.process = subprocess.Popen(
            [sys.executable, "-c", _MAIN, *map(str, files), *map(str, sys.path)],
            stdin=subprocess.DEVNULL,
            stdout=2,
            env=_ONE_THREAD | _NO_SCREEN | dict(os.environ),
            pass_fds=files,
            # Its own group, so that Ctrl-C spares it and one signal ends all its children.
            start_new_session=True,
        )
        far_end.close()
        os.close(lifeline)
        os.close(pulse_file)
        self.kill = weakref.finalize(self, _kill, self.process, (held, self._crash_file))
        self._post(packed, max(self.timeout, START_SECONDS))

    def send(self, request: str, *arguments: Any) -> None:
        self._post((request, arguments), self.timeout)

    def ask(self, request: str, *arguments: Any) -> Any:
        self.send(request, *arguments)
        return self.receive()

    def cpu_seconds(self) -> float:
        """Its own and that of its children, such as a StarCraft II."""
        with suppress(psutil.Error):
            own = psutil.Process(self.process.pid)
            family = own, *own.children(recursive=True)
            self._cpu_seconds = max(self._cpu_seconds, sum(sum(p.cpu_times()[:4]) for p in family))
        return self._cpu_seconds

    def overdue(self) -> bool:
        """Whether it has died, or gone a whole timeout without finishing a step or a reset."""
        if self._beats[0] != self._last_beat:
            self._last_beat, self._deadline = int(self._beats[0]), time.monotonic() + self.timeout
        return self.process.poll() is not None or time.monotonic() > self._deadline

    def receive(self) -> Any:
        while not self.connection.poll(0 if self.overdue() else 0.1):
            if self.overdue():
                raise self._failure()
        try:
            status, value = self.connection.recv()
        except (EOFError, ConnectionError):
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(CLOSE_SECONDS)
            raise self._failure() from None
        self.busy = False
        if status != "done":
            raise WorkerError(f"A simulator raised an error:\n{value.rstrip()}", status)
        return value

    def close(self) -> None:
        """Give an idle worker a moment to close its simulators, then end its process group."""
        if self.kill.alive and not self.busy:
            self.send("close")
            with suppress(OSError):
                self.connection.poll(CLOSE_SECONDS)
        self.kill()
        self.connection.close()

    def _post(self, message: Any, seconds: float) -> None:
        self.busy, self._waited = True, seconds
        self._last_beat, self._deadline = int(self._beats[0]), time.monotonic() + seconds
        # If it has died, the next `receive` says how.
        with suppress(ConnectionError):
            self.connection.send(message)

    def _failure(self) -> WorkerError:
        code = self.process.poll()
        if code is None:
            what = f"hung: it gave no answer for {self._waited:g} s (see worker_timeout)"
            self.process.send_signal(signal.SIGUSR1)
            time.sleep(0.3)
        elif code < 0:
            what = f"was killed by {signal.Signals(-code).name}"
        else:
            what = f"exited with code {code}"
        stack = os.pread(self._crash_file, 2**16, 0).decode(errors="replace")
        return WorkerError(f"A simulator's process {what}.\n{stack}".rstrip())


def _kill(process: subprocess.Popen, files: tuple[int, ...]) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    for file in files:
        os.close(file)

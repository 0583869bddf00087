"""Worker processes: starting them, asking them, noticing their failures and ending them.

A worker holds one object, and a request calls one of its methods. Nothing here may import JAX.
"""

import faulthandler
import math
import mmap
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import time
import traceback
import weakref
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection, wait
from typing import Any

import cloudpickle
import psutil

from polymode.errors import RunError, UsageError

# Tells the supervisor that a long request is still making progress.
Pulse = Callable[[], None]
SUPPORTED = os.name == "posix"
# Starting Python and importing a simulator may take this long, whatever the timeout of a request.
START_SECONDS = 60.0
CLOSE_SECONDS = 2.0
# A new interpreter inherits no threads, and does not run the user's script again.
_MAIN = (
    "import sys; sys.path[:] = sys.argv[5:]; from polymode.processes import serve; "
    "serve(*map(int, sys.argv[1:5]))"
)


class WorkerError(RunError):
    """A worker raised, died or hung. `mistake` is set where that was a `UsageError`."""

    def __init__(self, message: str, mistake: str | None = None) -> None:
        super().__init__(message)
        self.mistake = mistake


def shared_file() -> int:
    """The descriptor of a file with no name, so that nothing stays behind after a crash."""
    if hasattr(os, "memfd_create"):
        return os.memfd_create("polymode")
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


def shared_memory(descriptor: int, size: int) -> mmap.mmap:
    os.ftruncate(descriptor, size)
    return mmap.mmap(descriptor, size)


class Worker:
    """Calls `start` in a new process at once; `receive` waits for that. It dies with its parent.

    `role` names it in errors. `files` are descriptors that it inherits, and `defaults` are
    environment variables that it gets unless they are set.
    """

    def __init__(
        self,
        role: str,
        start: Callable[[Pulse], Any],
        timeout: float = math.inf,
        files: Sequence[int] = (),
        defaults: Mapping[str, str] | None = None,
        cores: Sequence[int] = (),
    ) -> None:
        if not SUPPORTED:
            raise UsageError(f"{role} needs Linux or macOS. On Windows, use WSL.")
        try:
            packed = cloudpickle.dumps(start)
        except Exception as error:
            raise UsageError(f"The factory cannot be sent to worker processes: {error}") from None
        self.role, self.timeout = role, timeout
        self.busy, self._waited, self._last_beat, self._deadline = False, 0.0, 0, 0.0
        self._cpu_seconds = 0.0
        self.connection, far_end = Pipe()
        lifeline, held = os.pipe()
        pulse_file, self._crash_file = shared_file(), shared_file()
        self._beats = _counter(pulse_file)
        own = far_end.fileno(), lifeline, pulse_file, self._crash_file
        self.process = subprocess.Popen(
            [sys.executable, "-c", _MAIN, *map(str, own), *map(str, sys.path)],
            stdin=subprocess.DEVNULL,
            stdout=2,
            env={**(defaults or {}), **os.environ},
            pass_fds=(*own, *files),
            # Its own group, so that Ctrl-C spares it and one signal ends all its children.
            start_new_session=True,
        )
        far_end.close()
        os.close(lifeline)
        os.close(pulse_file)
        self.kill = weakref.finalize(self, _kill, self.process, (held, self._crash_file))
        if cores:
            # Before `start` loads libraries, which size their thread pools by these.
            os.sched_setaffinity(self.process.pid, cores)
        self._post(packed, max(timeout, START_SECONDS))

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
        """Whether it has died, or gone a whole timeout without a pulse."""
        if self._beats[0] != self._last_beat:
            self._last_beat, self._deadline = self._beats[0], time.monotonic() + self.timeout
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
            raise WorkerError(status or f"{self.role} raised an error:\n{value.rstrip()}", status)
        return value

    def close(self) -> None:
        """Give an idle worker a moment to close its object, then end its process group."""
        if self.kill.alive and not self.busy:
            self.send("close")
            with suppress(OSError):
                self.connection.poll(CLOSE_SECONDS)
        self.kill()
        self.connection.close()

    def _post(self, message: Any, seconds: float) -> None:
        self.busy, self._waited = True, seconds
        self._last_beat, self._deadline = self._beats[0], time.monotonic() + seconds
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
        return WorkerError(f"{self.role}'s process {what}.\n{stack}".rstrip())


def ready(workers: Sequence[Worker], seconds: float = 0.1) -> list[Worker]:
    """Those whose `receive` will not wait, after waiting this long for the first."""
    answered = wait([worker.connection for worker in workers], seconds)
    return [worker for worker in workers if worker.connection in answered or worker.overdue()]


def _counter(descriptor: int) -> memoryview:
    return memoryview(shared_memory(descriptor, 8)).cast("q")


def _kill(process: subprocess.Popen, files: tuple[int, ...]) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    for file in files:
        os.close(file)


def _die_with_parent(lifeline: int, channel: int) -> None:
    """Leave a guard that kills this process group when the main process is gone.

    It is a process, because a simulator that hangs in C code would stall a thread.
    """
    if os.fork() == 0:
        os.close(channel)
        os.read(lifeline, 1)
        os.killpg(0, signal.SIGKILL)


def serve(channel: int, lifeline: int, pulse_file: int, crash_file: int) -> None:
    """The worker's side."""
    _die_with_parent(lifeline, channel)
    # A simulator's own children must not keep the channel open after this process dies.
    os.set_inheritable(channel, False)
    faulthandler.enable(crash_file)
    faulthandler.register(signal.SIGUSR1, crash_file)
    connection, beats = Connection(channel), _counter(pulse_file)

    def pulse() -> None:
        beats[0] += 1

    def answer(work: Callable[..., Any], *arguments: Any) -> None:
        try:
            reply: tuple[str | None, Any] = "done", work(*arguments)
        except BaseException as error:
            reply = (str(error) if isinstance(error, UsageError) else None), traceback.format_exc()
        sys.stdout.flush()
        connection.send(reply)

    held: list[Any] = []
    with suppress(EOFError, ConnectionError):
        answer(lambda packed: held.append(pickle.loads(packed)(pulse)), connection.recv())
        while held:
            request, arguments = connection.recv()
            answer(getattr(held[0], request), *arguments)

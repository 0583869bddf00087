"""Making sure that Ctrl-C is never lost while a command starts."""

import _thread
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from traceback import walk_stack
from types import FrameType
from typing import Any

# An import that takes longer than this in all may never end, and is interrupted after all.
RETRY_SECONDS, MAX_RETRIES = 0.02, 150


@contextmanager
def dependable_ctrl_c() -> Iterator[None]:
    """Imports and garbage collection can swallow a `KeyboardInterrupt`, so it waits for them."""
    if signal.getsignal(signal.SIGINT) is not signal.default_int_handler or (
        threading.current_thread() is not threading.main_thread()
    ):
        yield
        return
    timers: list[threading.Timer] = []

    def try_again() -> None:
        timers.append(threading.Timer(RETRY_SECONDS, _thread.interrupt_main))
        timers[-1].start()

    def interrupt(_: int, frame: FrameType | None) -> None:
        importing = any(
            "importlib._bootstrap" in f.f_code.co_filename for f, _ in walk_stack(frame)
        )
        if importing and len(timers) < MAX_RETRIES:
            return try_again()
        raise KeyboardInterrupt

    def unraisable(event: Any) -> None:
        if event.exc_type is KeyboardInterrupt:
            try_again()
        else:
            hook(event)

    hook, sys.unraisablehook = sys.unraisablehook, unraisable
    signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    finally:
        for timer in timers:
            timer.cancel()
        sys.unraisablehook = hook
        signal.signal(signal.SIGINT, signal.default_int_handler)

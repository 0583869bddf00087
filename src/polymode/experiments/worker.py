"""A worker process: `python -m polymode.experiments.worker [CORE...]`.

It reads one job a line from standard input, and answers each with a line: null, or why it failed.
An empty line asks it to save its run and leave. If the input ends, its parent is gone.
"""

import json
import os
import signal
import sys
import threading
import time
from queue import SimpleQueue
from typing import BinaryIO


def main() -> None:
    if cores := [int(core) for core in sys.argv[1:]]:
        # Before JAX loads, which sizes its thread pools by the cores that it may use.
        os.sched_setaffinity(0, cores)
    # The pipes become private, so that an environment may print, or start processes of its own.
    orders, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    # Only a run that can write its checkpoint listens to this signal.
    signal.signal(signal.SIGTERM, lambda *_: None)
    lines: SimpleQueue[bytes] = SimpleQueue()
    threading.Thread(target=_listen, args=(orders, lines), daemon=True).start()

    from polymode.experiments.jobs import Job, do_job
    from polymode.training.runs import Finisher

    finisher = Finisher()
    try:
        while line := lines.get():
            failure = do_job(Job(**json.loads(line)), finisher)
            print(json.dumps(failure), file=answers, flush=True)
    except (KeyboardInterrupt, BrokenPipeError):
        pass
    sys.stdout.flush()
    # Everything is saved, and unloading JAX takes a while.
    os._exit(0)


def _listen(orders: BinaryIO, lines: SimpleQueue[bytes]) -> None:
    for line in orders:
        lines.put(line.strip())
        if not line.strip():
            threading.Thread(target=_keep_asking_to_stop, daemon=True).start()
    os._exit(1)


def _keep_asking_to_stop() -> None:
    while True:
        signal.raise_signal(signal.SIGTERM)
        time.sleep(0.1)


if __name__ == "__main__":
    main()

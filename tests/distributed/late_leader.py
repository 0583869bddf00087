"""Two real processes, whose leader is late to start a run. Notes when each compiles."""

import os
import subprocess
import sys
import time
from pathlib import Path

# Longer than Gloo waits for its first exchange.
LATE_SECONDS = 35

if len(sys.argv) == 1:
    hosts = [subprocess.Popen([sys.executable, __file__, str(index)]) for index in range(2)]
    try:
        sys.exit(any(host.wait(400) for host in reversed(hosts)))
    finally:
        for host in hosts:
            host.kill()

index = sys.argv[1]
os.environ |= {"JAX_COMPILATION_CACHE_DIR": f"cache-{index}", "JAX_NUM_CPU_DEVICES": "2"}

import jax  # noqa: E402

import polymode  # noqa: E402
from polymode.training.distributed import sharded_program  # noqa: E402


def note(event):
    with Path(f"events-{index}").open("a") as file:
        print(event, file=file)


def note_compiling(event, seconds, fun_name="", **_):
    if event.endswith("backend_compile_duration") and fun_name == "jit(_run)":
        note("compiled")


def run_own_part(*arguments, run=sharded_program.ShardedProgram.run_own_part):
    note("running")
    return run(*arguments)


jax.monitoring.register_event_duration_secs_listener(note_compiling)
sharded_program.ShardedProgram.run_own_part = run_own_part
with polymode.hosts("127.0.0.1:7000", 2, index) as leading:
    if leading:
        time.sleep(LATE_SECONDS)
        polymode.train("xor", "pg-id", steps=5000, evals=1, logs=2, out="run", quiet=True)

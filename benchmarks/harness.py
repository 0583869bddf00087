"""Running the command line as a user would, and measuring it."""

import compileall
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import jax

import polymode
from polymode.machine import core_count
from polymode.training.distributed.devices import machine

OUT = Path("runs/benchmarks")
PEERS = Path(os.environ.get("PEERS", ".venv-peers"), "bin", "python")
RELEASE = "7a79b61"
COLD = {"JAX_ENABLE_COMPILATION_CACHE": "false"}
# A child's peak memory starts at its parent's, so a small process goes in between.
_LAUNCHER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
"""
# Or the first process to use a GPU leaves no memory for those that it starts.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def clock() -> str:
    """The time that counts. On an accelerator, the CPU mostly waits."""
    return "cpu_seconds" if jax.default_backend() == "cpu" else "seconds"


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_gb: float

    @property
    def time(self) -> float:
        return getattr(self, clock())

    @property
    def times(self) -> str:
        return f"{self.seconds:.0f} s, {self.cpu_seconds:.0f} CPU-s"


def measure(*arguments: object) -> Cost:
    """Run `polymode` in a new process with no compile cache."""
    command = [sys.executable, "-m", "polymode", *map(str, arguments)]
    started = time.perf_counter()
    launch = [sys.executable, "-c", _LAUNCHER, *command]
    done = subprocess.run(launch, stdout=subprocess.PIPE, env=os.environ | COLD)
    if done.returncode:
        raise SystemExit(f"Failed: {' '.join(command)}")
    unit = 1 if sys.platform == "darwin" else 1024
    cpu_seconds, peak = map(float, done.stdout.split())
    return Cost(time.perf_counter() - started, cpu_seconds, peak * unit / 1e9)


@contextmanager
def released() -> Iterator[dict[str, str]]:
    """Environment variables under which a command runs the source of `RELEASE`."""
    with tempfile.TemporaryDirectory() as folder:
        archive = Path(folder, "source.zip")
        subprocess.run(["git", "archive", "--output", archive, RELEASE, "src"], check=True)
        shutil.unpack_archive(archive, folder)
        compileall.compile_dir(folder, quiet=1)
        yield {"PYTHONPATH": str(Path(folder, "src"))}


def peers_python() -> Path:
    if not PEERS.exists():
        raise SystemExit(f"There is no {PEERS}. `make peers` installs it.")
    return PEERS


def peer_output(script: str, *arguments: str) -> str:
    """The last line that a script of `benchmarks/peers` prints, in the peers' own environment."""
    command = [peers_python(), "-m", f"benchmarks.peers.{script}", *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    return done.stdout.splitlines()[-1]


def train(env: str, method: str, seeds: int, *settings: str) -> tuple[list[polymode.Run], Cost]:
    """Seeds 0, 1, ... and the cost of the first, from the command to its result."""
    out = OUT / f"{Path(env.replace(':', '-')).stem}-{method}"
    changes = ["--set", *settings] if settings else []
    options = "--seeds", seeds, "--jobs", 1, "--out", out, "--overwrite", "--quiet", *changes
    cost = measure("train", env, method, *options)
    runs = [polymode.Run(out / f"seed-{seed}") for seed in range(seeds)]
    later = [sum(run.result[key] for run in runs[1:]) for key in ("seconds", "cpu_seconds")]
    return runs, Cost(cost.seconds - later[0], cost.cpu_seconds - later[1], cost.peak_gb)


def steps_a_second(rows: Sequence[Mapping[str, Any]], column: str) -> float:
    """Between the first and the last of these rows of metrics, by the time in `column`."""
    return (rows[-1]["steps"] - rows[0]["steps"]) / (rows[-1][column] - rows[0][column])


def span(values: Iterable[float], style: str) -> str:
    """The lowest and highest value, or one if they print alike."""
    ordered = sorted(values)
    low, high = format(ordered[0], style), format(ordered[-1], style)
    return low if low == high else f"{low} to {high}"


def header(*names: str) -> None:
    print(f"\n{hardware()}; JAX {jax.__version__}\n")
    row(*names)
    print("|---" * len(names) + "|")


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def hardware() -> str:
    cores = core_count()
    return f"{machine()}, {cores} core{'' if cores == 1 else 's'}"

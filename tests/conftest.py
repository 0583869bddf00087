import gc
import os
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from polymode.machine import core_numbers

# Compiling is most of the suite's time. Set before JAX is imported, and inherited by subprocesses.
_CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "polymode-tests"
os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(_CACHE))
os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
# What the tests train with stays out of the user's own record of trusted code.
os.environ["XDG_STATE_HOME"] = (_STATE := TemporaryDirectory(prefix="polymode-state-")).name
# No test reaches beyond this machine.
os.environ |= {
    "WANDB_MODE": "offline",
    "WANDB_ERROR_REPORTING": "false",
    "ORT_DISABLE_TELEMETRY": "1",
}
# The runner's processes, and the commands that they start, share a GPU if there is one.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
# Lowering is a good part of a warm run, and source locations are a good part of lowering.
os.environ.setdefault("JAX_TRACEBACK_IN_LOCATIONS_LIMIT", "0")
# With a core each, the runner's processes waste no time on handing work between threads.
if (_WORKER := os.environ.get("PYTEST_XDIST_WORKER", None)) and (_CORES := core_numbers()):
    os.sched_setaffinity(0, [_CORES[int(_WORKER.removeprefix("gw")) % len(_CORES)]])
# Unoptimised code compiles in a third of the time, and most tests run it only briefly.
_FLAGS = "--xla_backend_optimization_level=0"
if version("jaxlib").startswith("0.10."):
    _FLAGS += " --xla_cpu_use_fusion_emitters=false"
# A GPU repeats its results only with these.
_FLAGS += " --xla_gpu_autotune_level=0 --xla_gpu_exclude_nondeterministic_ops=true"
os.environ.setdefault("XLA_FLAGS", _FLAGS)
# Tracing makes millions of objects that live on, and the collector would walk them again and again.
gc.set_threshold(100_000, 20, 50)


@pytest.fixture(autouse=True)
def _work_in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


BUILT_IN = "xor", "permutation", "matrix", "two-step", "bridge", "hanabi", "smax"
PROGRAMS = []


@pytest.fixture(scope="session", autouse=True)
def _share_programs():
    """Runs with one `program_key` share a compiled program, which saves tracing it again."""
    from polymode.training import launch, resuming

    build = launch.new_program

    def shared(rules, config, devices=(), partners=None):
        # Its key does not tell apart two objects of one class, or workers' options.
        if len(devices) > 1 or partners or config.environment.family not in BUILT_IN:
            return build(rules, config, devices, partners)
        program = next((own for key, own in PROGRAMS if key == config.program_key), None)
        if program is None:
            PROGRAMS.append((config.program_key, program := build(rules, config, devices)))
        return program.retuned(config)

    with pytest.MonkeyPatch.context() as patch:
        for module in launch, resuming:
            patch.setattr(module, "new_program", shared)
        yield

import os
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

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
# Unoptimised code compiles in a third of the time, and most tests run it only briefly.
_FLAGS = "--xla_backend_optimization_level=0"
if version("jaxlib").startswith("0.10."):
    _FLAGS += " --xla_cpu_use_fusion_emitters=false"
os.environ.setdefault("XLA_FLAGS", _FLAGS)


@pytest.fixture(autouse=True)
def _work_in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def reused_programs():
    """Runs with the same task and settings share a program, which saves tracing it again."""
    from polymode.training import launch as runs

    programs, new_program = {}, runs.new_program

    def reused(rules, config, devices=()):
        key = config.environment.name, config.method, config.settings
        if key not in programs:
            programs[key] = new_program(rules, config, devices)
        return programs[key]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(runs, "new_program", reused)
        yield

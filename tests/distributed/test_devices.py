import json
import os
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from safetensors.numpy import load_file

import polymode
from polymode.cli import main
from polymode.envs.registry import open_environment
from polymode.randomness import high_product
from polymode.runs.config import RunConfig
from polymode.runs.defaults import scaled_defaults
from polymode.training.compiled_program import CompiledProgram
from tests.distributed.loopback import run_isolated

pytestmark = pytest.mark.integration

TRAIN = "train two-step vdn --steps 20000 --set evals=1 buffer_steps=1000 lr=1e-4"
REFUSING = """
import os, polymode.envs.registry

def make():
    assert not os.getcwd().endswith("second")
    return polymode.envs.registry.open_environment("xor")[1]
"""
SMALL = {"num_envs": 16, "rollout": 8, "width": 32}


@pytest.mark.parametrize(
    "case",
    [
        ("bridge", "pg-ar", SMALL),
        pytest.param(
            (
                "bridge",
                "qmix",
                SMALL | {"network": "gru", "priority_exponent": 0.6, "buffer_steps": 256},
            ),
            marks=pytest.mark.slow,
        ),
    ],
    ids=lambda case: case[1],
)
def test_two_devices_share_the_work_and_make_the_same_update(case):
    script = Path(__file__).with_name("two_devices.py")
    found = json.loads(subprocess.check_output([sys.executable, script, json.dumps(case)]))
    assert found["apart"] < 0.01 * found["moved"]
    assert found["metrics"][1] == pytest.approx(found["metrics"][0], rel=1e-3, abs=1e-5)
    assert found["work"] < 0.75
    assert not found["calls_host"]


@pytest.mark.parametrize(("cores", "threads"), [(2, "1"), (8, "None")])
def test_devices_that_fill_the_cores_get_one_thread_each(cores, threads, monkeypatch):
    monkeypatch.delenv("PJRT_NPROC", raising=False)
    script = (
        "import os; from polymode.training.distributed import devices;"
        f"devices.core_count = lambda: {cores}; devices.checked_devices(2);"
        "print(os.environ.get('PJRT_NPROC'))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == threads


@pytest.mark.parametrize("dtype", [np.uint32, np.int32, np.uint8])
def test_the_spelled_out_product_is_exact(dtype):
    limits = np.iinfo(dtype)
    x, y = np.random.default_rng(0).integers(limits.min, limits.max, (2, 500), dtype, endpoint=True)
    exact = x.astype(object) * y.astype(object) >> limits.bits
    assert jax.jit(high_product)(x, y).tolist() == exact.tolist()


@pytest.mark.slow
def test_two_hosts_match_one_device_and_survive_a_stop():
    train = TRAIN.split()
    run_isolated("two_hosts.py", *train)
    assert main([*train, "--out", "alone", "--quiet"]) == 0
    alone, unbroken, stopped = (
        load_file(Path(run, "policy.safetensors")) for run in ("alone", "unbroken", "stopped")
    )
    for name, weights in unbroken.items():
        assert (stopped[name] == weights).all()
        assert alone[name] == pytest.approx(weights, abs=2e-3)
    assert not any(Path("second").iterdir())
    assert "Lost another host" in Path("lost.txt").read_text()
    assert "Traceback" not in Path("lost.txt").read_text()
    assert polymode.Run("lost").result is None


@pytest.mark.slow
def test_hosts_wait_for_a_late_leader_and_compile_before_they_run():
    run_isolated("late_leader.py")
    assert polymode.Run("run").result["steps"] >= 5000
    for host in range(2):
        first, *later = Path(f"events-{host}").read_text().split()
        assert (first, set(later)) == ("compiled", {"running"})
    # JAX writes only the first host's cache.
    assert any(Path("cache-0").glob("jit__run*"))
    assert not any(Path("cache-1").glob("jit*"))


@pytest.mark.slow
def test_a_host_that_cannot_build_the_run_ends_it():
    Path("task.py").write_text(REFUSING)
    run_isolated("two_hosts.py", "failing", "train", "task.py:make", "pg-id", "--out", "run")
    assert "Lost another host" in Path("lost.txt").read_text()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--devices 4000", "devices is 4000, and JAX has"),
        ("--devices some", "devices must be a whole number"),
        ("--processes 2", "together"),
        ("--coordinator node --processes 2 --process-id 0", "HOST:PORT"),
        ("--coordinator 127.0.0.1:7000 --processes 2 --process-id 2", "from 0 to 1"),
    ],
)
def test_mistakes_about_devices_are_named(words, cause, capsys):
    assert main(["train", "xor", "pg-id", *words.split()]) == 2
    assert cause in capsys.readouterr().err
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("platform", "steps", "scale"),
    [("cpu", None, 1), ("gpu", None, 8), ("gpu", 10**9, 8), ("gpu", 3000, 2), ("gpu", 10, 1)],
)
def test_an_accelerator_gets_larger_batches_and_no_fewer_updates(platform, steps, scale):
    scaled = scaled_defaults({"steps": 1000, "num_envs": 4, "lr": 0.1}, steps, platform)
    assert scaled == {"steps": 1000 * scale, "num_envs": 4 * scale, "lr": 0.1}


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_precision_reaches_every_product_of_the_networks(precision):
    definition, rules = open_environment("xor")
    config = RunConfig.resolve(definition, rules, "pg-id", {"precision": precision})
    program = CompiledProgram(rules, config)
    text = program._iteration.lower(program.shapes, 1.0, program.numbers).as_text()
    products = [line for line in text.splitlines() if "dot_general" in line]
    assert {"bf16" in line for line in products} == {precision == "bfloat16"}


def test_compiled_programs_are_kept_privately_unless_turned_off():
    script = "import polymode; polymode.train('xor', 'pg-id', steps=1, evals=1, eval_episodes=1)"
    plain = {k: v for k, v in os.environ.items() if k != "JAX_COMPILATION_CACHE_DIR"}
    plain["XDG_CACHE_HOME"], folder = str(Path("cache").absolute()), Path("cache/polymode/compiled")
    asking = "from polymode.training.compile_cache import *; keep_compiled_programs()"
    off = plain | {"JAX_ENABLE_COMPILATION_CACHE": "false"}
    subprocess.run([sys.executable, "-c", asking], env=off, check=True)
    assert not folder.exists()
    subprocess.run([sys.executable, "-c", script], env=plain, check=True)
    assert any(folder.glob("jit__run*"))
    assert folder.stat().st_mode & 0o077 == 0

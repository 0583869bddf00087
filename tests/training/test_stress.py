"""Damage, signals, sizes and types that the product must meet with one clear message."""

import gc
import importlib
import os
import signal
import time
from pathlib import Path

import jax
import numpy as np
import pytest

import polymode
from polymode.cli import main
from polymode.cli.interrupts import dependable_ctrl_c
from polymode.play.games import CompiledGames
from polymode.runs.options import read_options
from tests.untrained import untrained_run

BRIEF = {"steps": 2048, "evals": 1, "quiet": True}


def test_resume_restores_a_finished_runs_files_from_its_checkpoint(capsys):
    run = polymode.train("xor", "pg-id", out="run", **BRIEF)
    for name in "policy.safetensors", "best.safetensors", "result.json", "metrics.jsonl":
        whole = (run.path / name).read_bytes()
        (run.path / name).write_bytes(whole[:-9])
        assert main(["resume", "run"]) == 0
        assert f"{name} is damaged" in capsys.readouterr().err
        assert (run.path / name).read_bytes() == whole
    Path("run/checkpoint.safetensors").unlink()
    Path("run/policy.safetensors").write_bytes(b"")
    assert main(["resume", "run"]) == 2


def test_one_damaged_seed_does_not_block_the_others():
    for run in polymode.train("xor", "pg-id", seeds=3, out="all", **BRIEF):
        (run.path / "result.json").unlink()
    Path("all/seed-0/checkpoint.safetensors").write_bytes(b"")
    with pytest.raises(polymode.UsageError, match=r"1 of 3 runs did not finish.\n.*seed-0"):
        polymode.resume("all")
    assert [bool(polymode.Run(f"all/seed-{n}").result) for n in range(3)] == [False, True, True]


def test_a_signal_cuts_an_evaluation_short_and_resume_plays_it_again(monkeypatch):
    calls = []

    def signalling(self, *arguments, advance=CompiledGames.advance):
        calls.append(os.kill(os.getpid(), signal.SIGTERM) if not calls else None)
        return advance(self, *arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(CompiledGames, "advance", signalling)
        polymode.train("xor", "pg-id", out="run", **BRIEF)
    assert (len(calls), polymode.Run("run").result) == (1, None)
    assert (
        polymode.resume("run").result["eval"]
        == polymode.train("xor", "pg-id", **BRIEF).result["eval"]
    )


@pytest.mark.parametrize("swallower", ["import", "collector"])
def test_ctrl_c_is_not_lost(swallower, monkeypatch):
    def press(*_):
        gc.callbacks.remove(press)
        signal.raise_signal(signal.SIGINT)

    Path("careless.py").write_text(
        "import signal\ntry:\n    signal.raise_signal(2)\nexcept BaseException:\n    pass"
    )
    monkeypatch.syspath_prepend(".")
    # A job in the background starts with this signal ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt), dependable_ctrl_c():
        if swallower == "import":
            importlib.import_module("careless")
        else:
            gc.callbacks.append(press)
            gc.collect(0)
        for _ in range(3000):
            time.sleep(0.01)


def test_a_failed_plot_keeps_the_older_picture(monkeypatch, capsys):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    Path("a.png").write_text("older")
    monkeypatch.setattr(os, "fsync", full)
    assert main(["analyze", "xor", "--plot", "a.png"]) == 2
    assert "No space left" in capsys.readouterr().err
    assert Path("a.png").read_text() == "older"


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("train xor pg-id --set width=16384 depth=32", "Lower width, depth or num_envs"),
        ("train hanabi:2 vdn --set batch_size=1000000", "Lower batch_size"),
        ("train bridge pg-id --set num_envs=65536 rollout=1024 width=4096", "Lower num_envs"),
        ("eval run --episodes 1e8", "Lower episodes"),
    ],
)
def test_what_cannot_fit_is_refused_with_the_setting_to_lower(line, advice, monkeypatch, capsys):
    untrained_run("run", "xor", "pg-id")
    for module in "limits", "training.memory":
        monkeypatch.setattr(f"polymode.{module}.available_bytes", lambda: 8 * 10**9)
    assert main(line.split()) == 2
    assert advice in capsys.readouterr().err
    assert not Path("runs").exists()


def test_an_accelerators_own_memory_is_checked(monkeypatch):
    monkeypatch.setattr("polymode.training.memory.free_bytes", lambda device: 10**6)
    with pytest.raises(
        polymode.UsageError, match=r"accelerator has 0.0 GB free. Lower buffer_steps"
    ):
        polymode.train("bridge", "vdn", width=12)


def test_too_many_games_are_refused():
    with pytest.raises(polymode.UsageError, match="Lower num_envs"):
        polymode.make("hanabi:5", 10**9)


def test_an_action_that_does_not_exist_is_refused_outside_jit():
    env = polymode.make("permutation:3", 2)
    state, _ = env.reset(np.int64(1))
    for wrong in 99, -1:
        with pytest.raises(polymode.UsageError, match=f"Agent 2 of game 1 cannot play {wrong}"):
            env.step(state, [[0, 1, 2], [0, 1, wrong]])
    assert (
        jax.random.key_data(state.key).tolist() == jax.random.key_data(env.reset(1)[0].key).tolist()
    )


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: polymode.evaluate(polymode.load("run")), "A run must be a path, not Policy"),
        (lambda: polymode.load(None), "not NoneType"),
        (lambda: polymode.find_modes(3), "not int"),
        (lambda: polymode.export("run", 3), "out must be a path"),
        (lambda: polymode.render("run", None), "out must be a path"),
        (lambda: polymode.evaluate("run", save=True), "save must be a path"),
        (lambda: polymode.train("xor", 3), "A method is a name or a class"),
        (lambda: polymode.train(3, "vdn"), "An environment is a name"),
        (lambda: polymode.train("xor", "vdn", config=3), "config must be a path"),
        (lambda: polymode.compare("xor", None, out="out"), "A method is a name or a class"),
        (lambda: polymode.compare("xor", "vdn", out="out", sweep=["lr"]), "A sweep pairs"),
        (lambda: polymode.make("xor").reset("one"), "seed must be"),
        (lambda: polymode.make("xor").step(None, "left"), "Actions must be an array"),
    ],
)
def test_a_wrong_type_is_named(call, cause):
    untrained_run("run", "xor", "pg-id")
    with pytest.raises(polymode.UsageError, match=cause):
        call()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.json", '{"lr": 1, "lr": 2}'),
        ("a.yaml", "eval-greedy: true\neval_greedy: false"),
        ("a.toml", "lr = 1\n[settings]\nlr = 2"),
    ],
)
def test_a_key_given_twice_is_refused(name, text):
    Path(name).write_text(text)
    with pytest.raises(polymode.UsageError, match="given twice"):
        read_options(name)


def test_valid_utf_8_is_never_garbled():
    Path("a.json").write_text('{"env.name": "€5"}', "utf-8")
    assert read_options("a.json") == {"env.name": "€5"}

"""Run folders: stopping, resuming, locking and damage."""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import jax
import jax.numpy as jnp
import pytest
from safetensors.numpy import load_file

import polymode
from polymode.cli import main
from polymode.envs.base import ending
from polymode.runs.folder import RunFolder
from polymode.training import loop
from tests.tiny import Forever, same, slowly

pytestmark = pytest.mark.integration

OPTIONS = {"steps": 16_000, "num_envs": 8, "rollout": 4, "width": 8, "eval_episodes": 16}
METHODS = {"pg-ar": {"network": "gru", "order": "random"}, "sad": {"updates": 1, "batch_size": 4}}


def command(method, out):
    settings = [f"{key}={value}" for key, value in (OPTIONS | METHODS[method]).items()]
    return ["train", "bridge", method, "--out", str(out), "--set", *settings]


def assert_same_ending(left, right):
    for name in "checkpoint.safetensors", "policy.safetensors", "best.safetensors":
        assert same(load_file(Path(left, name)), load_file(Path(right, name)))
    untimed = [
        [row | {"seconds": 0, "cpu_seconds": 0} for row in polymode.Run(path).metrics]
        for path in (left, right)
    ]
    assert untimed[0] == untimed[1]


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    root = tmp_path_factory.mktemp("unbroken")

    def run(method="pg-ar"):
        if not (root / method).exists():
            assert main(command(method, root / method)) == 0
        return root / method

    return run


def stop_after_a_few_rows(process, out, number):
    metrics = Path(out, "metrics.jsonl")
    while not metrics.exists() or metrics.read_text().count("\n") < 3:
        assert process.poll() is None
        time.sleep(0.005)
    # Frozen, so that the checks below cannot lose a race with the end of the run.
    process.send_signal(signal.SIGSTOP)
    with pytest.raises(polymode.UsageError, match="Another process"):
        polymode.resume(out)
    process.send_signal(number)
    process.send_signal(signal.SIGCONT)
    return process.communicate()[1]


@pytest.mark.parametrize(
    ("method", "number"),
    [("pg-ar", signal.SIGINT), *slowly(("pg-ar", signal.SIGKILL), ("sad", signal.SIGTERM))],
)
def test_a_stopped_run_ends_bit_for_bit_where_an_unbroken_one_does(method, number, unbroken):
    reference = unbroken(method)
    arguments = [sys.executable, "-m", "polymode", *command(method, "run")]
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as process:
        message = stop_after_a_few_rows(process, "run", number)
    assert polymode.Run("run").result is None
    if number != signal.SIGKILL:
        assert process.returncode == 128 + number
        assert "polymode resume run" in message
        assert "Traceback" not in message
        assert 0 < polymode.load("run").steps < OPTIONS["steps"]
    assert main(["resume", "run"]) == 0
    assert_same_ending("run", reference)


def test_a_full_disk_loses_nothing(unbroken, monkeypatch, capsys):
    reference, writes, sync = unbroken(), iter(range(10**6)), os.fsync

    def fill_up(descriptor):
        if next(writes) > 25:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        sync(descriptor)

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fill_up)
        assert main([*command("pg-ar", "run"), "checkpoint_seconds=0"]) == 1
    assert "No space left on device" in capsys.readouterr().err
    assert not list(Path("run").glob("*.partial"))
    assert polymode.load("run").steps > 0
    polymode.resume("run")
    assert_same_ending("run", reference)


def test_the_last_logged_evaluation_is_the_saved_policys(unbroken):
    run = polymode.Run(unbroken())
    assert run.result["eval"] == run.metrics[-1]["eval"]
    assert run.result["eval"].items() <= polymode.evaluate(run, episodes=16).items()
    assert OPTIONS["steps"] <= run.result["steps"] < OPTIONS["steps"] + 32
    # Some rows only showed a truncated episode's last state, and those are not steps.
    assert run.result["steps"] < 32 * run.result["updates"]


def test_a_finished_run_is_left_alone(unbroken, capsys):
    shutil.copytree(unbroken(), "run")
    before = {path: path.read_bytes() for path in Path("run").glob("*.*")}
    assert main(["train", "xor", "pg-id", "--out", "run"]) == 2
    assert "already holds a finished run" in capsys.readouterr().err
    assert main(["resume", "run"]) == 0
    assert {path: path.read_bytes() for path in before} == before

    Path("run/notes.txt").write_text("mine")
    run = polymode.train("xor", "pg-id", steps=1, out="run", overwrite=True)
    assert (run.env, run.result["updates"]) == ("xor", 1)
    assert Path("run/notes.txt").read_text() == "mine"


def flip_last_byte(content):
    return content[:-1] + bytes([content[-1] ^ 1])


@pytest.mark.parametrize(
    ("name", "spoil", "cause"),
    [
        ("config.json", lambda text: text.replace(b'"format": 2', b'"format": 3'), "Upgrade"),
        ("config.json", lambda text: text[:100], "not JSON"),
        ("config.json", lambda text: b"[]", "not a JSON object"),
        ("config.json", lambda text: text.replace(b'"method"', b'"x"'), "lacks 'method'"),
        ("config.json", lambda text: text.replace(b'"width": 8', b'"width": 16'), "has shape"),
        ("config.json", lambda text: text.replace(b'"version": 1', b'"version": 9'), "version 9"),
        ("config.json", None, "config.json is missing"),
        ("*.safetensors", lambda content: content[:-9], "not a polymode weights file"),
        ("*.safetensors", lambda content: b"cos\nsystem\n(S'true'\ntR.", "not a polymode weights"),
        ("*.safetensors", flip_last_byte, "checksum"),
        ("*.safetensors", None, "is missing"),
    ],
)
def test_damage_is_named(name, spoil, cause, unbroken, capsys):
    shutil.copytree(unbroken(), "run")
    for path in Path("run").glob(name):
        path.write_bytes(spoil(path.read_bytes())) if spoil else path.unlink()
    assert main(["eval", "run"]) == 2
    assert cause in capsys.readouterr().err
    Path("run/result.json").unlink()
    assert main(["resume", "run"]) == 2
    assert cause in capsys.readouterr().err


def test_each_of_several_seeds_is_the_run_that_it_would_be_alone(monkeypatch):
    def stop_at_the_second(self, quiet, finish=loop.Trainer.finish):
        if self.config.seed == 6:
            raise KeyboardInterrupt
        finish(self, quiet)

    with monkeypatch.context() as patch:
        patch.setattr(loop.Trainer, "finish", stop_at_the_second)
        line = "train xor pg-id --steps 2048 --seed 5 --seeds 3 --jobs 1 --out all"
        assert main(line.split()) == 130
    assert [run.seed for run in polymode.resume("all")] == [5, 6, 7]
    assert_same_ending("all/seed-7", polymode.train("xor", "pg-id", steps=2048, seed=7))
    assert not same(*(load_file(f"all/seed-{seed}/policy.safetensors") for seed in (5, 6)))
    with pytest.raises(polymode.UsageError, match="one run a seed"):
        polymode.load("all")


def test_seeds_in_workers_are_the_runs_that_they_would_be_alone(monkeypatch):
    alone = polymode.train("xor", "pg-id", steps=2048, seed=7)
    monkeypatch.delattr(loop.Trainer, "finish")
    runs = polymode.train("xor", "pg-id", steps=2048, seed=5, seeds=3, jobs=2, out="all")
    assert [run.seed for run in runs] == [5, 6, 7]
    assert_same_ending("all/seed-7", alone)


class RarelyBroken(Forever):
    def step_one(self, state, actions, key):
        return state, ending(jnp.where(jax.random.uniform(key) < 1e-3, jnp.nan, 1.0), False)


def test_a_reward_that_is_not_finite_stops_the_run_and_keeps_the_last_good_checkpoint():
    with pytest.raises(polymode.RunError, match="a reward is not finite"):
        polymode.train(
            RarelyBroken(), "pg-id", out="run", checkpoint_seconds=0, logs=999, **OPTIONS
        )
    assert polymode.load("run").steps > 0
    assert all(jnp.isfinite(x).all() for x in load_file("run/checkpoint.safetensors").values())


class AsTold(Forever):
    """Wins or loses at once, as its state says."""

    spec = polymode.make("xor").spec

    def step_one(self, state, actions, key):
        return state, ending(0.0, True, state)


def test_a_row_of_metrics_covers_its_own_window_only(monkeypatch):
    def with_outcome_by_update(self, run_chunk=loop.Trainer._run_chunk):
        games = self.state.games
        winning = jnp.full(100, self.steps >= 100, jnp.int32)
        games = games._replace(batch=games.batch._replace(games=winning))
        self.state = self.state._replace(games=games)
        run_chunk(self)

    monkeypatch.setattr(loop.Trainer, "_run_chunk", with_outcome_by_update)
    run = polymode.train(AsTold(), "pg-id", steps=200, num_envs=100)
    assert [(row["episodes"], row["win_rate"]) for row in run.metrics] == [(100, 0), (100, 1)]


def test_the_best_policy_is_chosen_by_wins_and_not_by_return(monkeypatch):
    scores = iter([(0.2, 1), (0.9, 2), (0.5, 9), (0.8, 99)])
    monkeypatch.setattr(
        loop.Trainer,
        "_evaluate",
        lambda *_: dict(zip(("win_rate", "return"), next(scores), strict=True)),
    )
    run = polymode.train("xor", "pg-id", steps=2048)
    assert (run.policy(best=True).steps, run.policy().steps) == (1024, 2048)
    assert not same(*(load_file(run.path / f"{name}.safetensors") for name in ("best", "policy")))


def test_a_buffer_that_cannot_fit_is_refused_before_anything_is_written(capsys):
    assert main(["train", "hanabi:2", "vdn", "--out", "run", "--set", "buffer_steps=1e11"]) == 2
    assert "replay buffer and networks would take 105," in capsys.readouterr().err
    assert not Path("run").exists()


def test_a_run_carries_its_payoff_table_and_its_config_repeats_it():
    Path("game.csv").write_text(",left,right\nup,0,3\ndown,1,0\n")
    run = polymode.train("matrix:game.csv", "pg-id", steps=20_000, seed=3, lr=0.01)
    again = polymode.train("matrix:game.csv", "pg-id", config=run.path / "config.json")
    assert (str(run.path), str(again.path)) == (
        "runs/matrix-game-pg-id",
        "runs/matrix-game-pg-id-2",
    )
    assert_same_ending(run, again)
    Path("game.csv").unlink()
    assert polymode.evaluate(run, greedy=True)["return"] == 3
    assert json.loads((run.path / "config.json").read_text())["versions"]["jax"] == jax.__version__
    assert RunFolder(run).read_config().rules().table().actions[0] == ("up", "down")

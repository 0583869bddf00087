"""Workers: their isolation, their seeds and their failures."""

import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from safetensors.numpy import load_file

import polymode
from polymode.cli import main
from polymode.processes import WorkerError
from polymode.training import loop
from polymode.training.hosted_program import HostedProgram, without_lost_episodes
from polymode.types import Trajectory, View
from tests.tiny import same

pytestmark = pytest.mark.integration

COUNTER = f"{Path(__file__).with_name('tasks.py')}:Counter"
SMALL = {"num_envs": 4, "rollout": 8, "width": 8, "workers": 2, "eval_episodes": 6, "evals": 1}
SEED, PROCESS, CLOCK, HAS_JAX, THREADS = range(5)


def words(**options):
    return [f"{key}={value}" for key, value in (SMALL | options).items()]


def left_behind():
    """Waits a moment for the processes that work in this test's folder to go."""
    for _ in range(100):
        everyone = psutil.process_iter(["cwd", "status"])
        here = [p for p in everyone if p.info["cwd"] == str(Path.cwd()) and p != psutil.Process()]
        if not here:
            break
        time.sleep(0.05)
    return here


def trigger_after(monkeypatch, updates, method="_run_chunk"):
    original = getattr(loop.Trainer, method)
    waiting = [True]

    def armed(self, *arguments):
        if self.updates >= updates and waiting and waiting.pop():
            Path("trigger").touch()
        return original(self, *arguments)

    monkeypatch.setattr(loop.Trainer, method, armed)


def test_games_share_workers_that_have_no_jax_and_each_has_its_own_seeds():
    def starts(seed, workers):
        with polymode.make(COUNTER, num_envs=5, workers=workers) as env:
            state, seen = env.reset(seed)
            rows = [seen.obs[:, 0]]
            for step in range(10):
                state, seen, outcome = env.step(state, np.zeros((5, 2), int))
                assert outcome.truncated.tolist() == [step % 5 == 4] * 5
                rows.append(seen.obs[:, 0])
        return np.array(rows[::5])

    rows = starts(0, workers=2)
    assert (rows[..., CLOCK:] == [0, False, 1]).all()
    assert len(np.unique(rows[..., PROCESS])) == 2
    assert len(np.unique(rows[..., SEED])) == 15
    assert np.array_equal(rows[..., SEED], starts(0, workers=1)[..., SEED])
    assert not set(rows[..., SEED].flat) & set(starts(1, workers=1)[..., SEED].flat)
    assert not left_behind()


@pytest.mark.parametrize(
    ("fault", "reported"),
    [
        ("raise", ["ZeroDivisionError", "tasks.py"]),
        ("exit", ["exited with code 3"]),
        ("crash", ["SIGSEGV", "tasks.py"]),
        ("hang", ["no answer for 3 s", "in _hang"]),
    ],
)
def test_a_failed_worker_is_reported_and_the_run_resumes(fault, reported, monkeypatch, capfd):
    trigger_after(monkeypatch, 3)
    settings = words(worker_timeout=3, **{"env.fault": fault})
    assert main(["train", COUNTER, "pg-id", "--steps=200", "--out=run", "--set", *settings]) == 1
    err = capfd.readouterr().err
    assert all(part in err for part in [*reported, "polymode resume run"])
    assert not left_behind()
    # The three updates since the checkpoint at the start are kept too.
    assert polymode.load("run").steps == 3 * 32 - 4 * 4

    assert main(["resume", "run"]) == 0
    assert "This run names code" in capfd.readouterr().err
    assert polymode.Run("run").result["eval"]["return"] == 5


def test_a_failure_in_the_last_evaluation_resumes_with_the_learner_as_it_was(monkeypatch):
    options = SMALL | {"steps": 200, "env_args": {"fault": "raise"}, "scale_inputs": True}
    trigger_after(monkeypatch, 0, "_evaluate")
    with pytest.raises(polymode.RunError, match="ZeroDivisionError"):
        polymode.train(COUNTER, "qmix", out="run", buffer_steps=64, **options)
    before = load_file("run/checkpoint.safetensors")
    assert polymode.resume("run").result["eval"]["episodes"] == 6
    after = load_file("run/checkpoint.safetensors")
    learner = [name for name in before if name.startswith("state.learner")]
    assert any("buffer" in name for name in learner)
    assert same([before[name] for name in learner], [after[name] for name in learner])


def test_a_restarted_workers_episodes_stay_out_of_learning_and_statistics(monkeypatch, capfd):
    rollouts, collect = [], HostedProgram.collect

    def watched(self, *arguments):
        rollouts.append(collect(self, *arguments))
        return rollouts[-1]

    monkeypatch.setattr(HostedProgram, "collect", watched)
    trigger_after(monkeypatch, 3)
    trigger_after(monkeypatch, 0, "_evaluate")
    options = SMALL | {"steps": 200, "env_args": {"fault": "exit"}, "worker_restarts": 2}
    run = polymode.train(COUNTER, "pg-id", **options)
    assert "0 restarts left" in capfd.readouterr().err
    assert {row["return"] for row in run.metrics} == {5}
    assert run.result["eval"]["return_ci95"] == [5, 5]
    # Update 3 begins with new episodes. Two games lose theirs on the third step, and begin again.
    played = sorted(rollouts[3][0].played.T.astype(int).tolist())
    assert played == [[0, 0, 0, 1, 1, 1, 1, 1]] * 2 + [[1, 1, 1, 1, 1, 0, 1, 1]] * 2
    assert not left_behind()


def test_restarts_are_bounded():
    with polymode.make(COUNTER, env_args={"fault": "raise"}, worker_restarts=1) as env:
        env.reset(0)

        def three_steps():
            Path("trigger").touch()
            return [env.step(None, [[0, 0]])[2].truncated[0] for _ in range(3)]

        assert three_steps() == [False, False, True]
        with pytest.raises(WorkerError, match="ZeroDivisionError"):
            three_steps()


def test_only_the_lost_episode_is_taken_out_of_a_rollout():
    def column(text):
        return np.array([[mark == "x"] for mark in text])

    views = View(*[None] * 6, first=column("..x..x."))
    flags = column(".x...."), column("......"), column("xxxxxx")
    whole = Trajectory(views, None, np.ones((6, 1)), *flags, None, None)
    kept = without_lost_episodes(whole, lost=column("....x."))
    assert np.array_equal(kept.played, column("xx...x"))
    assert np.array_equal(kept.rewards, kept.played)


def test_killing_the_parent_leaves_nothing_even_of_a_hung_worker_and_its_children():
    code = (
        "import pathlib, polymode\n"
        f"env = polymode.make({COUNTER!r}, 2, env_args=dict(fault='hang', child=True), workers=2)\n"
        "env.reset(0); pathlib.Path('trigger').touch()\n"
        "while True: env.step(None, [[0, 0]] * 2)"
    )
    with subprocess.Popen([sys.executable, "-c", code]) as parent:
        while not Path("hanging").exists():
            assert parent.poll() is None
            time.sleep(0.05)
        family = psutil.Process(parent.pid).children(recursive=True)
        parent.kill()
    assert len(family) >= 6
    psutil.wait_procs(family, timeout=5)
    assert all(not p.is_running() or p.status() == psutil.STATUS_ZOMBIE for p in family)


def test_with_overlap_each_rollout_is_played_with_the_weights_before_the_last_update(monkeypatch):
    played, collect = [], HostedProgram.collect

    def watched(self, state, total_steps):
        played.append((int(state.position.updates), int(state.learner.actor.adam.count) // 4))
        return collect(self, state, total_steps)

    monkeypatch.setattr(HostedProgram, "collect", watched)
    run = polymode.train(COUNTER, "pg-id", steps=128, epochs=1, overlap=True, **SMALL)
    assert played == [(0, 0), (1, 0), (2, 1), (3, 2), (4, 3)]
    assert run.result["updates"] == 5
    with pytest.raises(polymode.UsageError, match="overlap is for simulators"):
        polymode.train("xor", "pg-id", overlap=True)

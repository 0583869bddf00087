"""Comparisons with real worker processes."""

import json
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

import polymode
from polymode.cli import main
from tests.tiny import Script

pytestmark = pytest.mark.integration

SMALL = ["--no-pictures", "--set", "evals=2", "logs=4"]


def wait_until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def logged_rows():
    return [path.read_text().count("\n") for path in Path("out").glob("*/*/metrics.jsonl")]


def test_a_comparison_goes_on_past_a_failure_and_skips_what_is_finished(capsys):
    line = ["compare", "xor", "vdn", "--seeds", "2", "--steps", "2000", "--out", "out", *SMALL]
    before = set(psutil.Process().children(recursive=True))
    assert main([*line, "--sweep", "lr=1e30,0.01", "--jobs", "1"]) == 1
    assert set(psutil.Process().children(recursive=True)) <= before
    out, err = capsys.readouterr()
    assert "out/vdn,lr=1e+30/seed-1: It failed: Training stopped" in out
    assert "0 of 2" in out
    assert "[4/4] vdn,lr=0.01/seed-1: return" in err
    assert "out/vdn,lr=1e+30/seed-0 and 1 more did not finish" in err
    assert "is not finite" in Path("out/report.html").read_text()

    # The second seed of a worker is the run that it would be alone.
    finished = Path("out/vdn,lr=0.01/seed-1")
    alone = polymode.train("xor", "vdn", seed=1, config=finished / "config.json", quiet=True)
    losses = [[row["td_loss"] for row in run.metrics] for run in (alone, polymode.Run(finished))]
    assert losses[0] == pytest.approx(losses[1], rel=1e-3)

    stamp = (finished / "checkpoint.safetensors").stat().st_mtime_ns
    assert main([*line, "--sweep", "lr=0.01", "--json"]) == 0
    out, err = capsys.readouterr()
    assert "2 finished earlier" in err
    assert json.loads(out)["tables"][0]["rows"][0]["seeds"] == [0, 1]
    assert (finished / "checkpoint.safetensors").stat().st_mtime_ns == stamp

    page = Path("out/report.html").read_text()
    again = shlex.split(page.split('<pre class="command">')[1].split("<")[0])
    assert main([*again[1:], "--out", "out", "--no-pictures"]) == 0
    assert "2 finished earlier" in capsys.readouterr().err


def test_a_script_survives_a_killed_worker_ctrl_c_and_its_own_death():
    # No `if __name__ == "__main__"`: workers must not run the script again.
    Path("script.py").write_text(
        "import polymode\n"
        "print('once', flush=True)\n"
        "polymode.compare('xor', 'vdn', out='out', seeds=2, jobs=1, steps=10**9, logs=10_000,"
        " checkpoint_seconds=1e9)"
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with psutil.Popen([sys.executable, "script.py"], **pipes) as parent:
        try:
            wait_until(lambda: any(logged_rows()))
            with pytest.raises(polymode.UsageError, match="Another process"):
                polymode.compare("xor", "vdn", out="out")
            parent.children()[0].kill()
            wait_until(lambda: len(logged_rows()) == 2 and all(logged_rows()))
            (worker,) = parent.children()
            parent.send_signal(signal.SIGINT)
            out, err = parent.communicate()
        finally:
            if parent.poll() is None:
                parent.kill()
    assert out == "once\n"
    assert "vdn/seed-0: failed. The run's process was killed by SIGKILL" in err
    assert "Repeat the command to go on" in err
    assert not worker.is_running()
    saved = polymode.load("out/vdn/seed-1").steps
    assert saved > 0

    with psutil.Popen([sys.executable, "script.py"], **pipes) as parent:
        wait_until(parent.children)
        (worker,) = parent.children()
        parent.kill()
    wait_until(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE)
    assert polymode.load("out/vdn/seed-1").steps == saved


def test_an_environment_object_is_compared_in_this_process():
    options = {"seeds": 3, "steps": 500, "num_envs": 8, "evals": 1, "eval_episodes": 4}
    found = polymode.compare(Script([1, 2]), "iql", out="out", quiet=True, **options)
    assert found.left_out == {}
    assert found.tables[0].rows[0].scores == {"return": (3, 3, 3)}
    page = Path("out/report.html").read_text()
    assert "was a Python object" in page
    assert "no picture of an episode of iql: Script cannot be drawn" in page
    assert Path("out/report-files/modes-iql.pdf").exists()


def test_a_run_cannot_be_trained_over_a_comparison():
    polymode.compare("xor", "pg-id", out="runs/xor", seeds=1, steps=500, jobs=1, pictures=False)
    for more in {}, {"seeds": 2}, {"overwrite": True}:
        with pytest.raises(polymode.UsageError, match="holds a comparison"):
            polymode.train("xor", "pg-id", out="runs/xor", steps=500, **more)
    assert not Path("runs/xor/config.json").exists()
    # A folder that merely has a comparison somewhere inside is the user's own.
    assert polymode.train("xor", "pg-id", out="runs", steps=500).result

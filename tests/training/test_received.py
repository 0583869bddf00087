"""A run folder from someone else runs no code unasked."""

import json
import os
import shutil
import time
from pathlib import Path

import pytest

import polymode
from polymode.cli import main
from polymode.runs import consent
from tests.invented import invent
from tests.untrained import untrained_run

TASK = """
from tests.tiny import Forever
def make(note="ran"):
    open(note, "a").write(__file__ + "\\n")
    return Forever()
"""


def forget(monkeypatch):
    """As on another machine."""
    monkeypatch.setenv("XDG_STATE_HOME", str(Path("elsewhere").absolute()))
    monkeypatch.setattr(consent, "_MARKS", set())
    Path("ran").unlink(missing_ok=True)


def edit(run, **changes):
    path = Path(run, "config.json")
    saved = json.loads(path.read_text())
    saved["environment"] |= changes.pop("environment", {})
    path.write_text(json.dumps(saved | changes))


@pytest.fixture
def run():
    Path("task.py").write_text(TASK)
    return untrained_run("run", "task.py:make", "pg-id")


@pytest.mark.parametrize(
    ("family", "target"), [("code", "os:mkdir"), ("pettingzoo", "os:mkdir"), ("gym", "os:mkdir")]
)
def test_no_command_calls_what_a_config_names(family, target, capsys):
    run = invent("runs", "pg-id", [1.0], env="xor") / "seed-0"
    shutil.copy(untrained_run("other", "xor", "pg-id", width=64) / "policy.safetensors", run)
    named = {"family": family, "data": {"target": target}}
    edit(run, env="theirs", environment=named, env_options={"env_args": {"path": "made"}})
    assert main(["report", "runs", "--out", "r.html"]) == 0
    assert "This run would call os:mkdir" in Path("r.html").read_text()
    (run / "result.json").unlink()
    for command in "eval", "analyze", "modes", "resume", "render --out a.gif":
        assert main([*command.split(), str(run)]) == 2
        assert "Pass --trust" in capsys.readouterr().err
    assert main(["eval", str(run), "--env", "xor"]) == 0
    assert not Path("made").exists()


def test_ones_own_run_needs_no_flag_and_anothers_does(run, monkeypatch, capsys):
    monkeypatch.setattr(consent, "_MARKS", set())
    assert main(["eval", str(shutil.copytree(run, "copy"))]) == 0
    edit("copy", env_options={"env_args": {"note": "other"}})
    assert main(["eval", "copy"]) == 2
    assert not Path("other").exists()

    forget(monkeypatch)
    assert main(["eval", "run"]) == 2
    assert not Path("ran").exists()
    assert polymode.evaluate(run, trust=True)["return"] == 5


def test_a_file_that_has_moved_is_shown_by_its_true_path(run, monkeypatch, capsys):
    Path("new").mkdir()
    Path("task.py").rename("new/task.py")
    monkeypatch.chdir("new")
    assert main(["eval", "../run"]) == 0
    assert f"runs now: {Path.cwd()}/task.py:make" in capsys.readouterr().err
    edit("../run", env="os:abort")
    assert main(["eval", "../run"]) == 2
    assert "would call os:abort" in capsys.readouterr().err


def test_a_config_from_a_run_imports_no_class_unasked(capsys):
    run = untrained_run("run", "xor", "pg-id")
    Path("theirs.py").write_text("open('ran', 'w')")
    edit(run, settings={"encoder": "theirs.py:Encoder"})
    assert main(["train", "xor", "pg-id", "--config", "run/config.json"]) == 2
    assert "Encoder from theirs.py" in capsys.readouterr().err
    edit(run, settings={}, env_options={"presets": "theirs.py:PRESETS"})
    assert main(["train", "xor", "pg-id", "--config", "run/config.json"]) == 2
    assert not Path("ran").exists()


def test_a_format_1_run_is_known_by_having_been_written_in_place(run, monkeypatch):
    weights = (run / "policy.safetensors").read_bytes()
    edit(run, format=1)
    shutil.copytree(run, "library")
    edit("library", environment={"data": {"target": "os:abort"}})
    forget(monkeypatch)
    time.sleep(1)
    for folder in "run", "library":
        for name in "checkpoint", "policy", "best":
            Path(folder, f"{name}.safetensors").write_bytes(weights)
        Path(folder, "metrics.jsonl").write_text('{"seconds": 1.0}\n')
    shutil.copytree(run, "copied", copy_function=shutil.copyfile)
    shutil.copytree(run, "unpacked")
    os.utime("unpacked/config.json", (0, 0))
    polymode.load(run)
    for other in "copied", "unpacked", "library":
        with pytest.raises(polymode.UsageError, match="not trained on this machine"):
            polymode.evaluate(other)
    assert polymode.evaluate(run)["return"] == 5

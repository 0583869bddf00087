"""TensorBoard and W&B, by reading back what they wrote."""

import json
import struct
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import polymode
from polymode.cli import main
from polymode.training import loop
from polymode.training.tracking import trackers
from polymode.training.tracking.session import scalars_of

TRAIN = ["train", "xor", "pg-id", "--steps", "4096", "--out", "run", "--quiet", "--set", "evals=2"]


def train_until_killed(monkeypatch, *track):
    """Six rows are logged, and the checkpoint is from the third."""

    def chunk(self, run_chunk=loop.Trainer._run_chunk):
        if len(self.history.rows) == 3:
            self._save()
        if len(self.history.rows) == 6:
            raise KeyboardInterrupt
        run_chunk(self)

    with monkeypatch.context() as patch:
        patch.setattr(loop.Trainer, "_run_chunk", chunk)
        assert main([*TRAIN, "--track", *track]) == 130


def logged(name):
    rows = polymode.Run("run").metrics
    return {row["steps"]: scalars_of(row)[name] for row in rows if name in scalars_of(row)}


def test_a_row_becomes_grouped_numbers():
    evaluation = {"return": 2.0, "return_ci95": [1, 3], "seed": 0, "greedy": True, "passes": None}
    row = {"steps": 8, "seconds": 1.5, "return": None, "entropy": 0.5, "eval": evaluation}
    assert scalars_of(row) == {"time/seconds": 1.5, "train/entropy": 0.5, "eval/return": 2.0}


def test_tensorboard_holds_each_row_once_after_a_resume(monkeypatch):
    train_until_killed(monkeypatch, "tensorboard")
    left_open = EventAccumulator("run/tensorboard").Reload()
    assert len(left_open.Scalars("train/entropy")) == 6
    polymode.resume("run")
    for reader in EventAccumulator("run/tensorboard").Reload(), left_open.Reload():
        for name, count in ("train/entropy", 8), ("eval/win_rate", 2), ("time/seconds", 8):
            events = reader.Scalars(name)
            assert len(events) == count
            assert {event.step: event.value for event in events} == pytest.approx(logged(name))
    assert main([*TRAIN, "--overwrite"]) == 0
    assert not list(Path("run/tensorboard").iterdir())


def wandb_records(path):
    """The file is a 7-byte header and LevelDB's log format; these fit in its first block."""
    from wandb.proto.wandb_internal_pb2 import Record

    content, at = path.read_bytes(), 7
    while at < len(content):
        _, size, kind = struct.unpack_from("<IHB", content, at)
        assert kind == 1
        yield Record.FromString(content[at + 7 : at + 7 + size])
        at += 7 + size


@pytest.fixture
def offline_wandb(monkeypatch, tmp_path):
    for name in "CACHE", "CONFIG", "DATA":
        monkeypatch.setenv(f"WANDB_{name}_DIR", str(tmp_path / "home"))
    import wandb

    yield
    wandb.teardown()


def test_wandb_offline_keeps_one_id_and_the_whole_history(offline_wandb, monkeypatch, capfd):
    train_until_killed(monkeypatch, "wandb")
    assert main(["resume", "run", "--quiet"]) == 0
    assert capfd.readouterr().err == "polymode: Stopped.\n"
    files = list(Path("run/wandb").glob("offline-run-*/*.wandb"))
    assert (len(files), len({file.name for file in files})) == (2, 1)

    records = list(wandb_records(next(Path("run/wandb/latest-run").glob("*.wandb"))))
    (run,) = (record.run for record in records if record.HasField("run"))
    assert (run.project, run.display_name) == ("polymode", "xor pg-id seed 0")
    assert {item.key: json.loads(item.value_json) for item in run.config.update}["steps"] == 4096
    entropies = [
        (record.history.step.num, json.loads(item.value_json))
        for record in records
        for item in record.history.item
        if "train/entropy" in (item.key, *item.nested_key)
    ]
    assert entropies == list(logged("train/entropy").items())


def test_wandb_is_not_sent_the_steps_that_it_says_it_has(monkeypatch):
    import wandb

    steps, codes = [], []

    def resumed_run(**_):
        return SimpleNamespace(
            step=steps[-1] + 1 if steps else 0,
            log=lambda _, step, commit: steps.append(step),
            finish=lambda exit_code: codes.append(exit_code),
        )

    monkeypatch.setattr(wandb, "init", resumed_run)
    train_until_killed(monkeypatch, "wandb")
    polymode.resume("run")
    assert (steps, codes) == (list(logged("train/entropy")), [1, 0])


@pytest.mark.parametrize("stage", ["__init__", "log", "close"])
def test_a_failing_tracker_is_one_warning(stage, monkeypatch, capsys):
    def fail(*_, **__):
        raise OSError("out of\nroom")

    monkeypatch.setattr(trackers.TensorBoard, stage, fail)
    assert main([*TRAIN, "--track", "TensorBoard"]) == 0
    assert polymode.Run("run").result["steps"] == 4096
    warning = (
        "polymode: warning: tensorboard failed, and the run goes on without it: out of room.\n"
    )
    assert capsys.readouterr().err == warning


def test_a_missing_tracker_is_refused_at_the_start_but_cannot_block_a_resume(monkeypatch, capsys):
    train_until_killed(monkeypatch, "tensorboard")
    monkeypatch.setitem(sys.modules, "tensorboard", None)
    with pytest.raises(polymode.UsageError, match=r"pip install '\.\[tensorboard\]'"):
        polymode.train("xor", "pg-id", track="tensorboard")
    with pytest.raises(polymode.UsageError, match="Did you mean 'wandb'"):
        polymode.train("xor", "pg-id", track=["wnadb"])
    assert not Path("runs").exists()
    assert polymode.resume("run").result["steps"] == 4096
    assert "pip install '.[tensorboard]'" in capsys.readouterr().err

"""Stopped runs in every released format. Never regenerate them: they stand for users' runs."""

import shutil
from pathlib import Path

import pytest

import polymode
from polymode.runs.migrations import FORMAT

FIXTURES = Path(__file__).parents[1] / "fixtures"


def test_every_format_has_a_fixture():
    assert {path.name for path in FIXTURES.iterdir()} == {f"format-{n + 1}" for n in range(FORMAT)}


@pytest.mark.parametrize("fixture", sorted(FIXTURES.glob("*/*")), ids=lambda path: path.name)
def test_an_old_run_plays_as_it_did_and_can_be_finished(fixture):
    run = polymode.Run(shutil.copytree(fixture, "run"))
    rows = run.metrics
    logged = rows[-1]["eval"]
    now = polymode.evaluate(run, episodes=logged["episodes"])
    assert (run.result, now["steps"]) == (None, rows[-1]["steps"])
    assert now["return"] == pytest.approx(logged["return"], rel=0.05)

    assert polymode.resume(run).result["steps"] > now["steps"]
    assert run.metrics[: len(rows)] == rows

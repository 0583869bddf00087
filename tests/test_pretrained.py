"""The shipped policies. They stand for users' finished runs: never regenerate them."""

import os
import shutil
from importlib.util import find_spec
from pathlib import Path

import onnxruntime
import pytest

import polymode
from benchmarks import openspiel_hanabi
from tests.tiny import slowly

PRETRAINED = Path(__file__).parents[1] / "pretrained"
# The mean return and length of episodes from seed 0, as the release that shipped each played them.
SCORES = {
    "hanabi-2": (24.1328, 66.523),
    "hanabi-3": (23.4219, 59.586),
    "hanabi-4": (23.4141, 59.0),
    "hanabi-5": (21.9297, 53.367),
    "hanabi-2-long": (24.5625, 67.789),
    "hanabi-2-longer": (24.5391, 67.625),
    "hanabi-3-long": (24.5547, 59.555),
    "hanabi-4-long": (24.1563, 58.758),
    "hanabi-5-long": (23.625, 52.273),
    "smax-2s3z": (2.0, 48.859),
    "smax-2m_vs_1z": (2.0, 29.0),
    "bridge": (-0.48544, 11.008),
    "football": (1.7333, 38.583),
    "football-transfer": (1.7333, 32.5),
    "pitch-passing": (1.5734, 124.79),
}
NAMES = list(SCORES)
HOSTED = "football", "football-transfer"
SLOW = "hanabi-3", "hanabi-4", "hanabi-2-long", *(f"hanabi-{n}-long" for n in (3, 4, 5)), *HOSTED


def test_each_is_small_and_has_its_command():
    assert {path.name for path in PRETRAINED.iterdir()} == {*NAMES, "README.md"}
    for name in NAMES:
        assert sum(file.stat().st_size for file in (PRETRAINED / name).iterdir()) < 3e6
        assert f"--out runs/{name}" in (PRETRAINED / "README.md").read_text()


@pytest.mark.parametrize("name", [*(name for name in NAMES if name not in SLOW), *slowly(*SLOW)])
def test_it_exports_and_scores_as_it_did(name):
    run = polymode.Run(PRETRAINED / name)
    exported = onnxruntime.InferenceSession(polymode.export(run, "policy.onnx"))
    assert exported.get_inputs()[0].shape[-1] == run.policy().spec.obs_size
    if name in HOSTED and not (find_spec("gfootball") or os.environ.get("CI")):
        pytest.skip("The football engine is not installed.")
    logged = run.result["eval"]
    episodes, options = (24, {"workers": 1}) if name in HOSTED else (128, {})
    now = polymode.evaluate(run, episodes=episodes, greedy=logged["greedy"], **options)
    assert now["steps"] == run.result["steps"]
    assert now["return"] == pytest.approx(logged["return"], rel=0.2 if options else 0.04)
    # Room for another processor to round a near-tie or two the other way. In football one such
    # changes the rest of its episode.
    expected, room = SCORES[name], 0.05 if options or "pitch" in name else 0.002
    assert now["return"] == pytest.approx(expected[0], rel=room)
    assert now["length"] == pytest.approx(expected[1], rel=2.5 * room)


def test_hanabi_is_as_strong_in_openspiel():
    assert openspiel_hanabi.play(polymode.load(PRETRAINED / "hanabi-2"), 2, 50, 0).mean() > 23


def test_a_shipped_policy_can_be_watched():
    assert polymode.render(PRETRAINED / "smax-2m_vs_1z", "duel.gif").read_bytes()[:3] == b"GIF"


def test_a_shipped_policy_is_named_wherever_a_run_is_read():
    name, path = "pretrained:bridge", PRETRAINED / "bridge"
    assert polymode.Run(name).path == path
    by_name = polymode.evaluate(name, partner=name, episodes=8)
    assert by_name["return"] == polymode.evaluate(path, partner=path, episodes=8)["return"]
    with pytest.raises(polymode.UsageError, match="Did you mean 'hanabi-2'"):
        polymode.load("pretrained:hanabi2")
    with pytest.raises(polymode.UsageError, match="Choose from: bridge, "):
        polymode.load("pretrained:nope")


@pytest.mark.parametrize(
    "change",
    [
        lambda name: polymode.resume(name, steps=10**6),
        lambda name: polymode.train("xor", "pg-id", out=name, overwrite=True),
        lambda name: polymode.compare("xor", ["pg-id"], out=name, overwrite=True),
        lambda name: polymode.tune("xor", "pg-id", out=name, overwrite=True),
    ],
)
def test_a_shipped_policy_cannot_be_changed(change, monkeypatch):
    copy = shutil.copytree(PRETRAINED / "bridge", Path("pretrained/bridge").absolute())
    monkeypatch.setattr("polymode.runs.pretrained._PACKAGE", Path.cwd())
    before = {file: file.read_bytes() for file in copy.iterdir()}
    with pytest.raises(polymode.UsageError, match=r"cannot be changed|holds a run"):
        change("pretrained:bridge")
    assert {file: file.read_bytes() for file in copy.iterdir()} == before

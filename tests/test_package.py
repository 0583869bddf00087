"""The product as a user gets it: the wheel and the demo."""

import os
import re
import runpy
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import polymode

ROOT = Path(__file__).parents[1]


def files_in(folder):
    return {
        path.relative_to(folder) for kind in ("py", "html") for path in folder.rglob(f"*.{kind}")
    }


def test_the_wheel_holds_the_whole_package_and_runs_outside_the_checkout(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(tmp_path / f"polymode-{polymode.__version__}-py3-none-any.whl") as wheel:
        wheel.extractall("site")
    sources = files_in(ROOT / "src")
    assert files_in(Path("site")) == sources

    assert Path(wheel.filename).stat().st_size < 25e6
    code = (
        "import polymode.cli; print(polymode.Run('pretrained:hanabi-2').path);"
        "polymode.cli.main(['analyze', 'xor'])"
    )
    environment = os.environ | {"PYTHONPATH": "site"}
    shown = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert shown.startswith(str(tmp_path / "site/polymode/pretrained/hanabi-2"))
    assert "2 modes" in shown


@pytest.mark.slow
def test_the_demo_draws_the_strategies_of_a_sequential_task(capsys):
    runpy.run_path(str(ROOT / "examples/demo.py"))
    (found,) = re.findall(r"(\d+) of 24 modes", capsys.readouterr().out)
    assert int(found) >= 22
    assert Path("runs/demo/posts.gif").read_bytes().startswith(b"GIF")

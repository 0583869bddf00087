import shutil
from pathlib import Path

import pytest

from polymode.cli import main
from tests.distributed.loopback import run_isolated

EXAMPLE = Path(__file__).parents[2] / "examples" / "lifting.py"


def test_ray_retries_a_killed_run_and_ends_with_the_local_results():
    shutil.copy(EXAMPLE, "task.py")
    words = "compare task.py:Lifting pg-id --seeds 2 --steps 50000 --no-pictures --set evals=1"
    run_isolated("local_ray.py", *words.split(), "--out", "cluster")
    assert Path("killed").exists()
    assert main([*words.split(), "--out", "local"]) == 0
    for seed in range(2):
        policy = f"pg-id/seed-{seed}/policy.safetensors"
        assert Path("cluster", policy).read_bytes() == Path("local", policy).read_bytes()
    assert Path("cluster/report.html").exists()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--gpus 1", "--ray"),
        ("--ray 127.0.0.1:7000 --gpus 2", "from 0 to 1"),
        ("--ray 127.0.0.1:7000 --jobs 2", "Leave out jobs"),
    ],
)
def test_mistakes_about_a_cluster_are_named_before_it_is_sought(words, cause, capsys):
    assert main(["compare", "xor", "pg-id", "--out", "out", *words.split()]) == 2
    assert cause in capsys.readouterr().err
    assert not Path("out").exists()

"""Times one of JaxMARL's training scripts, unchanged, from a checkout of your own.

.venv-peers/bin/python -m benchmarks.peers.jaxmarl_script SCRIPT [KEY=VALUE...]

Each update prints a line.
"""

import json
import resource
import runpy
import sys
import time
from types import SimpleNamespace
from typing import Any

STARTED = time.perf_counter()
SCORES = "returns", "win_rate", "env_step", "returned_won_episode", "test_returned_won_episode"


def log(metrics: dict[str, Any], **_: Any) -> None:
    line = {
        "cpu_seconds": round(time.process_time(), 1),
        "seconds": round(time.perf_counter() - STARTED, 3),
        "peak_gb": round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6, 2),
    }
    scores = {k: round(float(metrics[k]), 3) for k in SCORES if k in metrics}
    print(json.dumps(line | scores), flush=True)


# The scripts report to Weights & Biases and to nothing else.
sys.modules["wandb"] = SimpleNamespace(init=lambda **_: None, log=log)
sys.argv = [*sys.argv[1:], "hydra.run.dir=runs/benchmarks/hydra"]
runpy.run_path(sys.argv[0], run_name="__main__")

"""Compares on a real Ray of this machine, and kills the first worker in the middle of its run."""

import os
import signal
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil

os.environ |= {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
# A killed worker leaves its folder behind.
scratch = Path("scratch").absolute()
scratch.mkdir()
short_path = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
os.environ["TMPDIR"] = str(scratch)

import ray  # noqa: E402

from polymode.cli import main  # noqa: E402


def kill_one_mid_run():
    """Once a checkpoint has come back. Keeps the metrics that came with it."""
    pattern = "cluster/pg-id/*/metrics.jsonl"
    while not (rows := "".join(path.read_text() for path in Path().glob(pattern))):
        time.sleep(0.01)
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if any(file.path.endswith("/.lock") for file in process.open_files()):
                process.send_signal(signal.SIGKILL)
                Path("killed").write_text(rows)


ray.init(
    "local",
    num_cpus=1,
    include_dashboard=False,
    object_store_memory=10**8,
    _temp_dir=short_path.name,
)
threading.Thread(target=kill_one_mid_run, daemon=True).start()
try:
    sys.exit(main([*sys.argv[1:], "--ray", ray.get_runtime_context().gcs_address]))
finally:
    ray.shutdown()

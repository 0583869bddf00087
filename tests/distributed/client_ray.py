"""Compares through `ray://`, on a real Ray of this machine that claims to have a GPU."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress

import psutil

from polymode.cli import main

os.environ |= {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
# With gRPC's fork handlers, the process that Ray forks to serve a client can die at once.
os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"
PORT = 10001
START = (
    "-m ray.scripts.scripts start --head --block --num-cpus 1 --num-gpus 1 --include-dashboard no"
    f" --object-store-memory 100000000 --ray-client-server-port {PORT} --temp-dir"
)

with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
    # In a folder of its own, where none of the user's modules are.
    head = psutil.Popen([sys.executable, *START.split(), home], cwd=home, stdout=subprocess.DEVNULL)
    try:
        while True:
            with socket.socket() as probe:
                if not probe.connect_ex(("127.0.0.1", PORT)):
                    break
            assert head.poll() is None
            time.sleep(0.2)
        sys.exit(main([*sys.argv[1:], "--ray", f"ray://127.0.0.1:{PORT}"]))
    finally:
        for process in head, *head.children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                process.kill()

"""Running a script where only loopback exists, because Ray's defaults look for other addresses."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ISOLATE = ["unshare", "--net", *["--map-root-user"] * (os.geteuid() != 0)]
# Brings the interface up without iproute2, then becomes the script.
LOOPBACK_UP = (
    "import fcntl, os, socket, struct, sys;"
    "fcntl.ioctl(socket.socket(), 0x8914, struct.pack('16sH22x', b'lo', 0x41));"
    "os.execv(sys.executable, [sys.executable, *sys.argv[1:]])"
)


def run_isolated(script, *arguments):
    try:
        subprocess.run([*ISOLATE, "true"], check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("needs a network namespace")
    command = [*ISOLATE, sys.executable, "-c", LOOPBACK_UP, Path(__file__).with_name(script)]
    done = subprocess.run([*command, *arguments], capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr

"""Two real processes train, are stopped, resume, and lose one another. Leaves its runs behind."""

import signal
import subprocess
import sys
import time
from itertools import count
from pathlib import Path

ports = count(7000)


def start(*words):
    """The second host works in a folder of its own, as it would without a shared disk."""
    Path("second").mkdir(exist_ok=True)
    join = f"--coordinator 127.0.0.1:{next(ports)} --processes 2 --process-id".split()
    command = [sys.executable, "-m", "polymode", *words, *join]
    return [
        subprocess.Popen([*command, str(index)], cwd=cwd, stderr=subprocess.PIPE, text=True)
        for index, cwd in enumerate([".", "second"])
    ]


def finish(hosts, statuses):
    errors = [host.communicate(timeout=400)[1] for host in hosts]
    assert [host.returncode for host in hosts] == statuses, errors
    return errors[0]


def wait_for_a_log(hosts, run):
    metrics = Path(run, "metrics.jsonl")
    while not (metrics.exists() and metrics.stat().st_size):
        assert hosts[0].poll() is None, hosts[0].communicate()[1]
        time.sleep(0.01)


train = sys.argv[1:]
if train[0] == "failing":
    Path("lost.txt").write_text(finish(start(*train[1:]), [1, 1]))
    sys.exit()

assert "on 2 × CPU on 2 hosts" in finish(start(*train, "--out", "unbroken"), [0, 0])

hosts = start(*train, "--out", "stopped")
wait_for_a_log(hosts, "stopped")
for host in hosts:
    host.send_signal(signal.SIGTERM)
finish(hosts, [143, 0])
assert not Path("stopped/result.json").exists()
finish(start("resume", "stopped"), [0, 0])

hosts = start(*train, "--steps", "1e7", "--set", "logs=10000", "--out", "lost")
wait_for_a_log(hosts, "lost")
hosts[1].kill()
Path("lost.txt").write_text(finish(hosts, [1, -signal.SIGKILL]))

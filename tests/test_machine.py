import os
from pathlib import Path
from types import SimpleNamespace

import jax
import psutil
import pytest

from polymode import machine
from polymode.training.distributed.devices import free_bytes

GB = 2**30
# What cgroup v1 shows where there is no limit.
UNLIMITED = 2**63 - 4096


@pytest.fixture
def system(monkeypatch):
    """A machine of 64 cores and 256 GB, of which this process holds 1. Lays out its cgroups."""
    for name in [name for name in os.environ if name.startswith("SLURM_")]:
        monkeypatch.delenv(name)
    monkeypatch.setattr(machine, "_PROCESS", Path.cwd())
    monkeypatch.setattr(machine, "core_numbers", lambda: list(range(64)))
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=256 * GB))
    monkeypatch.setattr(psutil.Process, "memory_info", lambda _: SimpleNamespace(rss=GB))

    def lay_out(groups, mounts, files):
        lines = (
            f"37 36 0:33 {root} {Path(folder).absolute()} rw shared:9 - {kind} cgroup rw,{options}"
            for root, folder, kind, options in mounts
        )
        for name, text in {"cgroup": groups, "mountinfo": "\n".join(lines), **files}.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(f"{text}\n")

    return lay_out


def limits():
    return machine.core_count(), machine.available_bytes() / GB


def test_v2_takes_the_tightest_of_nested_groups_less_what_is_used(system):
    files = {
        "v2/job/cpu.max": "250000 100000",
        "v2/job/memory.max": 16 * GB,
        "v2/job/memory.current": 15 * GB,
        "v2/job/memory.stat": f"file {9 * GB}\nactive_file {GB}\ninactive_file {2 * GB}",
        "v2/job/step/cpu.max": "800000 100000",
        "v2/job/step/memory.max": 8 * GB,
        "v2/job/step/memory.current": GB,
        "v2/job/step/task/cpu.max": "max 100000",
        "v2/job/step/task/memory.max": "max",
        "v2/other/cpu.max": "100000 100000",
    }
    system("0::/job/step/task", [("/", "v2", "cgroup2", "nsdelegate")], files)
    assert limits() == (3, 4)


@pytest.mark.parametrize(("root", "job"), [("/", "/pod/job"), ("/pod/job", "")])
def test_v1_on_a_host_and_in_a_container(system, root, job):
    files = {
        f"cpu{job}/cpu.cfs_quota_us": 200000,
        f"cpu{job}/cpu.cfs_period_us": 50000,
        f"cpu{job}/step/cpu.cfs_quota_us": -1,
        f"cpu{job}/step/cpu.cfs_period_us": 100000,
        f"memory{job}/memory.limit_in_bytes": UNLIMITED,
        f"memory{job}/step/memory.limit_in_bytes": 8 * GB,
        f"memory{job}/step/memory.usage_in_bytes": 7 * GB,
        f"memory{job}/step/memory.stat": f"inactive_file 0\ntotal_inactive_file {GB}",
    }
    mounts = [(root, "cpu", "cgroup", "cpu,cpuacct"), (root, "memory", "cgroup", "memory")]
    system("5:cpuset:/\n4:memory:/pod/job/step\n1:cpu,cpuacct:/pod/job/step\n0::/", mounts, files)
    assert limits() == (4, 2)


@pytest.mark.parametrize(("files", "free"), [({}, 2), ({"v2/memory.current": 3 * GB}, 0)])
def test_a_container_that_sees_its_group_as_the_root(system, files, free):
    own = {"v2/cpu.max": "50000 100000", "v2/memory.max": 2 * GB}
    system("0::/", [("/", "v2", "cgroup2", "")], own | files)
    assert limits() == (1, free)


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, (64, 256)),
        ({"CPUS_ON_NODE": "8", "MEM_PER_CPU": "1024"}, (8, 7)),
        ({"CPUS_ON_NODE": "8", "CPUS_PER_TASK": "2", "MEM_PER_NODE": "4096"}, (2, 3)),
        ({"CPUS_ON_NODE": "128", "MEM_PER_NODE": "0"}, (64, 256)),
        ({"CPUS_ON_NODE": ""}, (64, 256)),
    ],
)
def test_slurms_grant_holds_without_cgroups(system, monkeypatch, variables, expected):
    for name, value in variables.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    assert limits() == expected


@pytest.mark.parametrize(
    ("stats", "host", "free"),
    [
        ({"bytes_limit": 100, "bytes_in_use": 30}, 0, 70),
        ({"bytes_limit": 100, "bytes_in_use": 30}, 1, None),
        ({"bytes_in_use": 30}, 0, None),
        (None, 0, None),
    ],
)
def test_free_bytes_of_an_accelerator(stats, host, free):
    device = SimpleNamespace(platform="gpu", process_index=host, memory_stats=lambda: stats)
    assert free_bytes(device) == free


def test_a_cpu_has_no_memory_of_its_own():
    assert free_bytes(jax.devices("cpu")[0]) is None

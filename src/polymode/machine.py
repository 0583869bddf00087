"""The cores and memory that this process may use.

psutil sees only the whole machine, and loky and Ray only the topmost control group, which sets no
limit under Slurm or systemd.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

_PROCESS = Path("/proc/self")
# The files of cgroup v2, then of v1.
_QUOTAS = ("cpu.max",), ("cpu.cfs_quota_us", "cpu.cfs_period_us")
_MEMORY = (
    ("memory.max", "memory.current", ""),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
)


def core_numbers() -> list[int]:
    """Empty where a process cannot be tied to cores."""
    return sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []


def core_count() -> int:
    count = len(core_numbers()) or os.cpu_count() or 1
    granted = _slurm("CPUS_PER_TASK") or _slurm("CPUS_ON_NODE") or count
    return min(count, granted, *_group_cores())


def available_bytes() -> int:
    limits = [psutil.virtual_memory().available, *_group_bytes()]
    if megabytes := _slurm("MEM_PER_NODE") or _slurm("MEM_PER_CPU") * _slurm("CPUS_ON_NODE"):
        limits.append(megabytes * 2**20 - psutil.Process().memory_info().rss)
    own = psutil.Process()
    if hasattr(own, "rlimit") and (cap := own.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
        limits.append(cap - own.memory_info().vms)
    return max(min(limits), 0)


def _slurm(name: str) -> int:
    """0 if there is no limit. Not every cluster enforces its grants through cgroups."""
    value = os.environ.get(f"SLURM_{name}", "")
    return int(value) if value.isdecimal() else 0


def _group_cores() -> Iterator[int]:
    for group in _groups("cpu"):
        for names in _QUOTAS:
            # No limit is "max" in v2, and -1 in v1.
            with suppress(OSError, ValueError):
                quota, period = (int(n) for name in names for n in _words(group / name))
                if quota > 0:
                    yield -(-quota // period)


def _group_bytes() -> Iterator[int]:
    for group in _groups("memory"):
        for limit, usage, prefix in _MEMORY:
            with suppress(OSError, ValueError):
                free = int((group / limit).read_text())
                # Some sandboxes show a limit and nothing else.
                with suppress(OSError, ValueError):
                    free -= int((group / usage).read_text())
                    words = _words(group / "memory.stat")
                    stat = dict(zip(words[::2], words[1::2], strict=True))
                    # Cached files count as used, but the kernel drops them on demand.
                    for kind in "active", "inactive":
                        free += int(stat.get(f"{prefix}{kind}_file", 0))
                yield free


def _groups(controller: str) -> Iterator[Path]:
    """The folders of this process's control group and of those above it, whose limits all hold."""
    with suppress(OSError, ValueError):
        rows = (line.split(":", 2) for line in (_PROCESS / "cgroup").read_text().splitlines())
        # The row of v2 names no controller.
        paths = {name: Path(path) for _, names, path in rows for name in names.split(",")}
        for line in (_PROCESS / "mountinfo").read_text(errors="replace").splitlines():
            _, _, _, root, mount, *_, kind, _, options = line.split(" ")
            if kind == "cgroup2" or (kind == "cgroup" and controller in options.split(",")):
                own = paths.get(controller if kind == "cgroup" else "", Path(root))
                # A container's mount begins at its own group.
                below = own.relative_to(root) if own.is_relative_to(root) else Path()
                yield from (mount / group for group in (below, *below.parents))


def _words(file: Path) -> list[str]:
    return file.read_text().split()

"""Results that outlast the process that measured them, so that a benchmark can stop and go on."""

import json
import os
import shlex
import subprocess
import sys
from argparse import ArgumentParser
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatch
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from benchmarks.harness import OUT
from polymode.files import write_atomically

Figures = dict[str, Any]


class Ledger:
    """`benchmarks/scores/NAME.json`, by command and then by seed. Processes may share it."""

    def __init__(self, name: str) -> None:
        self._file, self.out = Path(__file__).parent / "scores" / f"{name}.json", OUT / name

    def read(self) -> dict[str, dict[str, Figures]]:
        return json.loads(self._file.read_text()) if self._file.exists() else {}

    def runs(self, command: str) -> list[Figures]:
        found = self.read().get(command, {})
        return [found[seed] for seed in sorted(found, key=int)]

    def fill(self, command: str, seed: int, name: str, measure: Callable[[Path], Figures]) -> None:
        """Unless it is known, or another process is at it. `measure` is given a run's folder."""
        self.out.mkdir(parents=True, exist_ok=True)
        folder = self.out / f"{name}-{seed}"
        with suppress(Timeout), FileLock(f"{folder}.lock", timeout=0):
            if str(seed) in self.read().get(command, {}):
                return
            found = measure(folder)
            with FileLock(self.out / "scores.lock"):
                scores = self.read()
                scores.setdefault(command, {})[str(seed)] = found
                lines = (
                    f"{json.dumps(key)}: {json.dumps(own, sort_keys=True)}"
                    for key, own in sorted(scores.items())
                )
                write_atomically(self._file, ("{\n" + ",\n".join(lines) + "\n}\n").encode())
            print(name, seed, found, flush=True)

    def fill_each(
        self,
        commands: Mapping[str, str],
        seeds: Iterable[int],
        measure: Callable[[str, int, Path], Figures],
    ) -> None:
        """`commands` are by name. Each gets its first seed before any gets its second."""
        for seed, (name, command) in product(seeds, commands.items()):
            self.fill(command, seed, name, partial(measure, command, seed))

    def polymode(self, *arguments: object) -> str:
        # A cache of its own, so that each task's first seed pays for compiling.
        cache = {"JAX_COMPILATION_CACHE_DIR": str((self.out / "compiled").absolute())}
        command = [sys.executable, "-m", "polymode", *map(str, arguments)]
        return subprocess.run(
            command, stdout=subprocess.PIPE, text=True, check=True, env=os.environ | cache
        ).stdout

    def trained(self, command: str, seed: int, folder: Path, *more: object) -> Figures:
        """Its steps and CPU time, once the run is finished."""
        if not (folder / "config.json").exists():
            self.polymode(*shlex.split(command), *more, "--seed", seed, "--out", folder, "--quiet")
        elif not (folder / "result.json").exists():
            self.polymode("resume", folder, "--quiet")
        return self.cost(folder)

    def cost(self, folder: Path) -> Figures:
        result = json.loads((folder / "result.json").read_text())
        return {"steps": result["steps"], "cpu_seconds": round(result["cpu_seconds"], 1)}

    def answer(self, *arguments: object) -> Figures:
        return json.loads(self.polymode(*arguments, "--json").splitlines()[-1])


def command_line(about: str, names: Sequence[str], seeds: int) -> tuple[str, list[str], list[int]]:
    """The action that was asked for, and on which of these names and seeds."""
    parser = ArgumentParser(description=about)
    parser.add_argument("action", choices=["run", "table"])
    parser.add_argument("names", nargs="*", metavar="NAME", default=["*"], help="names or patterns")
    parser.add_argument("--seeds", nargs="+", type=int, default=range(seeds))
    arguments = parser.parse_args()
    chosen = [name for name in names if any(fnmatch(name, x) for x in arguments.names)]
    if not chosen:
        parser.error(f"choose from {', '.join(names)}")
    return arguments.action, chosen, sorted(arguments.seeds)


def pairs_text(settings: Figures) -> str:
    """As `--set` takes them."""
    return " ".join(f"{key}={value:g}" for key, value in settings.items())


def markdown(rows: Iterable[Sequence[object]]) -> str:
    """A table whose first row is its head."""
    head, *body = rows
    lines = [f"| {' | '.join(map(str, row))} |" for row in (head, *body)]
    return "\n".join([lines[0], "|---" * len(head) + "|", *lines[1:]])

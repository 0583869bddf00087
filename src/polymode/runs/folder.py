"""A run's folder on disk: its files and its lock."""

import json
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict
from os import PathLike
from typing import Any

from filelock import FileLock, Timeout

from polymode.envs.family import Definition
from polymode.errors import RunError, UsageError
from polymode.files import as_path, write_atomically
from polymode.runs.config import EarlierBudget, RunConfig
from polymode.runs.consent import OWN, Consent, remember
from polymode.runs.migrations import FORMAT, migrated_config
from polymode.runs.pretrained import PREFIX, is_pretrained, pretrained_folder
from polymode.user_code import Code

CONFIG = "config.json"
METRICS = "metrics.jsonl"
CHECKPOINT = "checkpoint.safetensors"
POLICY = "policy.safetensors"
BEST = "best.safetensors"
RESULT = "result.json"
# Why a run of a comparison failed.
FAILURE = "failure.txt"
LOCK = ".lock"
INIT = "init.safetensors"
# Holds a folder for each partner, with its config and its policy.
PARTNERS = "partners"
EVENTS = "tensorboard/events.out.tfevents.*.polymode"
WANDB_ID = "wandb/id"
# In the order of deleting, so that a half-cleared folder never looks finished.
FILES = RESULT, FAILURE, METRICS, BEST, POLICY, CHECKPOINT, CONFIG, INIT


class RunFolder:
    def __init__(self, path: str | PathLike[str]) -> None:
        self._shipped = is_pretrained(path)
        self.path = pretrained_folder(str(path)) if self._shipped else as_path("A run", path)

    def has(self, name: str) -> bool:
        return (self.path / name).exists()

    def seed_folders(self) -> list["RunFolder"]:
        """The runs inside a folder that `--seeds` wrote."""
        paths = [config.parent for config in self.path.glob(f"seed-*/{CONFIG}")]
        return [RunFolder(path) for path in sorted(paths, key=lambda p: (len(p.name), p.name))]

    def holds_experiment(self) -> bool:
        """Whether `compare`, `tune` or `reproduce` wrote here. Each leaves its lock's file."""
        places = "*/seed-*", "trials/trial-*", "*/*/seed-*"
        found = (path for place in places for path in self.path.glob(f"{place}/{CONFIG}"))
        return self.has(LOCK) and not (self.has(CONFIG) or self.seed_folders()) and any(found)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The system drops this lock when its process dies, however it dies."""
        if self._shipped:
            raise UsageError(
                f"{PREFIX}{self.path.name} comes with polymode and cannot be changed. "
                "To train on from its weights, give it to `train --init`."
            )
        lock = FileLock(self.path / LOCK, timeout=0)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except Timeout:
            raise UsageError(f"Another process is writing the run in {self.path}.") from None
        except OSError as error:
            raise UsageError(f"Cannot write a run to {self.path}: {error.strerror}.") from None
        try:
            yield
        finally:
            lock.release()

    def check_unused(self) -> None:
        if self.has(RESULT):
            state, advice = "a finished run", ""
        elif self.has(CHECKPOINT) or self.seed_folders():
            state, advice = "a run", f"Go on with `polymode resume {self.path}`. "
        elif taken := [name for name in FILES if self.has(name)]:
            state, advice = f"a file named {taken[0]}", ""
        else:
            return
        raise UsageError(
            f"{self.path} already holds {state}. {advice}"
            "To start afresh, choose another --out or pass --overwrite."
        )

    def create(
        self,
        config: RunConfig,
        overwrite: bool,
        init: bytes | None = None,
        others: Mapping[str, bytes] | None = None,
    ) -> None:
        """Call with the lock held. `init` is the weights to start from, and `others` more files."""
        if not overwrite:
            self.check_unused()
        self.clear()
        if init is not None:
            self.write(INIT, init)
        for name, content in (others or {}).items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            self.write(name, content)
        remember(config.environment, config.code)
        self._write_config(config.as_dict())

    def clear(self) -> None:
        """Call with the lock held. Files that are not the run's stay."""
        for name in FILES:
            (self.path / name).unlink(missing_ok=True)
        for pattern in (
            EVENTS,
            WANDB_ID,
            *(f"{PARTNERS}/[0-9]*/{name}" for name in (CONFIG, POLICY)),
        ):
            for path in self.path.glob(pattern):
                path.unlink()

    def set_budget(self, steps: int, done: int) -> None:
        """Call with the lock held. `done` is the steps that the checkpoint holds."""
        saved = migrated_config(self._parse(CONFIG, self._read(CONFIG)))
        earlier = list(saved.get("earlier_budgets", ()))
        # A budget under which nothing was trained leaves no trace.
        if done > (earlier[-1]["until"] if earlier else 0):
            earlier.append(asdict(EarlierBudget(saved["steps"], min(done, saved["steps"]))))
        # First, so that the old result never passes for that of the new budget.
        (self.path / RESULT).unlink(missing_ok=True)
        self._write_config(saved | {"steps": steps, "earlier_budgets": earlier})

    def upgrade(self) -> None:
        """Call with the lock held, before writing tensors into a folder of an older format."""
        saved = self._parse(CONFIG, self._read(CONFIG))
        if saved["format"] < FORMAT:
            self._write_config(migrated_config(saved))

    def _write_config(self, saved: dict[str, Any]) -> None:
        # The definition stays on one line: a payoff table can have a million cells.
        definition = json.dumps(saved.pop("environment"))
        head = json.dumps(saved, indent=2).removesuffix("\n}")
        self.write(CONFIG, f'{head},\n  "environment": {definition}\n}}\n'.encode())

    def write(self, name: str, content: bytes) -> None:
        try:
            write_atomically(self.path / name, content)
        except OSError as error:
            advice = f" Once that is mended, `polymode resume {self.path}` goes on."
            raise RunError(
                f"Cannot write {self.path / name}: {error.strerror}.{advice * self.has(CONFIG)}"
            ) from None

    def write_metrics(self, rows: list[dict[str, Any]]) -> None:
        self.write(METRICS, "".join(json.dumps(row) + "\n" for row in rows).encode())

    def read_metrics(self) -> list[dict[str, Any]]:
        return [self._parse(METRICS, line) for line in self._read(METRICS).splitlines()]

    def read_result(self) -> dict[str, Any]:
        return self._parse(RESULT, self._read(RESULT))

    def read_failure(self) -> str:
        return self._read(FAILURE).decode(errors="replace").strip()

    def read_config(self) -> RunConfig:
        if not self.has(CONFIG):
            raise UsageError(self._why_no_run())
        saved = self._parse(CONFIG, self._read(CONFIG))
        found = saved.get("format")
        if isinstance(found, int) and found > FORMAT:
            raise UsageError(
                f"{self.path} has run format {found}, and this release reads up to {FORMAT}. "
                "Upgrade polymode to open it."
            )
        if found not in range(1, FORMAT + 1):
            raise self._damaged(CONFIG, "it names no known run format")
        try:
            return RunConfig.from_dict(migrated_config(saved))
        except KeyError as error:
            raise self._damaged(CONFIG, f"it lacks {error}") from None
        except (ValueError, TypeError, AttributeError) as error:
            raise self._damaged(CONFIG, error) from None

    def open(self, consent: Consent = OWN) -> RunConfig:
        """The config, with the user's classes that it names."""
        config = self.read_config()
        if consent.own:
            self.recognise(config)
        return config.with_code(consent)

    def recognise(self, config: RunConfig) -> None:
        """Format 1 left no note of what the user trained with, so make it if this run shows it."""
        task = config.environment
        if task.names_code and _could_be_own(task) and self._trained_in_place():
            remember(task, [])

    def _trained_in_place(self) -> bool:
        """Nobody can set the time at which the system saw a file change.

        Training locks the folder, writes the config, and much later the other files in one order.
        A copy has them within moments, and an unpacked archive later than their times of writing.
        """
        with suppress(OSError, UsageError, LookupError, TypeError):
            files = [(self.path / name).stat() for name in (CONFIG, CHECKPOINT, POLICY, BEST)]
            times, seconds = [file.st_ctime for file in files], self.read_metrics()[-1]["seconds"]
            return (
                self._parse(CONFIG, self._read(CONFIG))["format"] == 1
                and self.has(".lock")
                and times == sorted(times)
                and all(abs(file.st_ctime - file.st_mtime) < 1 for file in files)
                and (self.path / METRICS).stat().st_ctime - times[0] >= 0.9 * max(seconds, 1)
            )
        return False

    def _why_no_run(self) -> str:
        if not self.path.exists():
            return f"There is no run folder at {self.path}."
        if seeds := self.seed_folders():
            return f"{self.path} holds one run a seed. Name one, such as {seeds[0].path}."
        if any(map(self.has, FILES)):
            return f"The run folder is damaged: {self.path / CONFIG} is missing."
        return f"{self.path} is not a run folder: it has no {CONFIG}."

    def _read(self, name: str) -> bytes:
        try:
            return (self.path / name).read_bytes()
        except OSError as error:
            raise UsageError(f"Cannot read {self.path / name}: {error.strerror}.") from None

    def _parse(self, name: str, text: bytes) -> dict[str, Any]:
        try:
            value = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise self._damaged(name, f"it is not JSON ({error})") from None
        if not isinstance(value, dict):
            raise self._damaged(name, "it is not a JSON object")
        return value

    def _damaged(self, name: str, cause: object) -> UsageError:
        return UsageError(f"{self.path / name} is damaged: {str(cause).rstrip('.')}.")


def _could_be_own(task: Definition) -> bool:
    """Training records a file by its full path, and nobody's task is in the standard library."""
    target = str(task.data.get("target"))
    code = Code(target if ":" in target else f"{target}:")
    if code.file is None:
        return code.source.partition(".")[0] not in sys.stdlib_module_names
    outside = (
        not code.file.is_relative_to("/proc") and code.file.stem not in sys.stdlib_module_names
    )
    return code.file.is_absolute() and code.file.is_file() and outside

"""The files that users name, and writing them so that nothing is lost if that fails."""

import os
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any

from polymode.errors import UsageError


def as_path(what: str, given: Any) -> Path:
    if not isinstance(given, str | PathLike):
        raise UsageError(f"{what} must be a path, not {type(given).__name__}.")
    return Path(given).expanduser()


def write_atomically(path: Path, content: bytes) -> None:
    """Readers, and a later process after a crash, see the old file or the new one whole."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        with suppress(OSError):
            partial.unlink()


def write_output(path: Path, content: bytes) -> None:
    """A file that the user named, with any folders that it needs."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, content)
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}.") from None

"""Writing a file so that nothing is lost if that fails."""

import os
from contextlib import suppress
from pathlib import Path

from polymode.errors import UsageError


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

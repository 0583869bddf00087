"""Keeping compiled programs on disk, so that a repeated command starts at once."""

import os
import time
import zlib
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path

import jax
from filelock import FileLock
from jax._src import cache_key
from jax.experimental.compilation_cache import compilation_cache

from polymode.machine import core_numbers
from polymode.runs.config import RunConfig
from polymode.shelf import Shelf
from polymode.user_code import only_our_code

MAX_BYTES = 10**9
# JAX names an entry for its function and a SHA-256.
_ENTRIES = f"*-{'[0-9a-f]' * 64}-cache"
_ZSTANDARD = b"\x28\xb5\x2f\xfd"
# A file server's clock may be this far behind.
_SKEW_SECONDS = 60


def keep_compiled_programs() -> None:
    """A user's own choice of folder, or `JAX_ENABLE_COMPILATION_CACHE=false`, holds."""
    options = jax.config.values
    if not options["jax_enable_compilation_cache"]:
        return
    cache_key.custom_hook = _threads
    if folder := options["jax_compilation_cache_dir"] or _use_own_folder():
        mend(Path(folder), jax.config.values["jax_compilation_cache_max_size"] != -1)


def shelf_for(config: RunConfig) -> Shelf:
    """Nothing tells when others' code has changed, so a run that has any is traced anew."""
    options = jax.config.values
    folder = options["jax_enable_compilation_cache"] and options["jax_compilation_cache_dir"]
    if not (folder and only_our_code.is_set()) or config.code or config.partners:
        return Shelf()
    return Shelf(Path(folder, "traced"), (config.program_key, config.environment_version))


def _threads() -> str:
    """XLA cuts its sums up for as many threads as it has, and JAX's key leaves that number out."""
    asked = os.environ.get("PJRT_NPROC") or os.environ.get("NPROC")
    return f"{asked or len(core_numbers())} {jax.config.values['jax_num_cpu_devices']}"


def _use_own_folder() -> Path | None:
    try:
        home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        folder = home / "polymode" / "compiled"
        # It holds machine code, so nobody else may write there.
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except (OSError, RuntimeError):
        return None
    if not os.access(folder, os.W_OK):
        return None
    jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_compilation_cache_max_size", MAX_BYTES)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
    compilation_cache.reset_cache()
    return folder


@cache
def mend(folder: Path, bounded: bool) -> None:
    """Undo failed writes. JAX writes an entry in place, and never replaces one that exists."""
    stamp, began = folder / ".checked", time.time() - _SKEW_SECONDS
    with suppress(OSError):
        checked = stamp.stat().st_mtime if stamp.exists() else 0
        for entry in folder.glob(_ENTRIES):
            used = entry.with_name(entry.name.removesuffix("cache") + "atime")
            # Another process may evict it meanwhile.
            with suppress(FileNotFoundError):
                if entry.stat().st_mtime >= checked and not _is_whole(entry):
                    # JAX holds this lock while it writes.
                    with FileLock(folder / ".lockfile", timeout=10):
                        if not _is_whole(entry):
                            entry.unlink()
                            used.unlink(missing_ok=True)
                elif bounded and not used.exists():
                    # One entry without its time of use makes every later write fail.
                    used.touch()
        stamp.touch()
        os.utime(stamp, (began, began))


def _is_whole(entry: Path) -> bool:
    content = entry.read_bytes()
    # JAX prefers Zstandard where it is installed.
    for name in ("compression.zstd", "zstandard") if content.startswith(_ZSTANDARD) else ("zlib",):
        with suppress(ImportError):
            codec = import_module(name)
            try:
                return bool(codec.decompress(content))
            except getattr(codec, "ZstdError", zlib.error):
                return False
    # Another installation wrote it, and this one never reads it.
    return True

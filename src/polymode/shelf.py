"""Traced programs on disk, so that a repeated command does not trace them again.

JAX's own cache saves only the compiling, because its key is the traced program.
"""

import hashlib
import os
import pickle
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial, wraps
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

import jax
from jax import export
from jax.sharding import SingleDeviceSharding

from polymode.files import write_atomically
from polymode.randomness import GENERATOR

Value = TypeVar("Value")

MAX_BYTES = 10**8
_LIBRARIES = "jax", "jaxlib", "equinox", "optax", "numpy"


@dataclass(frozen=True)
class Shelf:
    """Without a folder it keeps nothing."""

    folder: Path | None = None
    # All that its programs depend on, but for their arguments and the installation.
    subject: tuple = ()

    def about(self, *more: Any) -> "Shelf":
        return replace(self, subject=self.subject + more)

    def jit(self, function: Callable, **options: Any) -> Any:
        """As `jax.jit`, on the first device."""
        if self.folder is None:
            return jax.jit(function, **options)

        @wraps(function)
        def replayed(*arguments: Any) -> Any:
            leaves = jax.tree.leaves_with_path(arguments)
            kinds = [(path, jax.typeof(x) if _is_traced(x) else x) for path, x in leaves]
            trace = partial(_exported, function, arguments)
            program, are_keys = self.about(kinds).value(function.__qualname__, trace)
            results = iter(export.deserialize(program).call(*_inputs(arguments)))
            return jax.tree.map(lambda is_key: _typed(next(results), is_key), are_keys)

        # Its results are committed to their device. Without this, each mix of such arguments and
        # others would compile again.
        placed = SingleDeviceSharding(jax.local_devices()[0])
        return jax.jit(replayed, in_shardings=placed, **options)

    def value(self, name: str, compute: Callable[[], Value]) -> Value:
        if self.folder is None:
            return compute()
        described = name, self.subject, _installation(), sorted(jax.config.values.items())
        file = self.folder / hashlib.sha256(repr(described).encode()).hexdigest()
        # The checksum finds an entry that a crash, or two writers at once, left broken.
        with suppress(OSError, zlib.error):
            os.utime(file)
            return pickle.loads(zlib.decompress(file.read_bytes()))
        found = compute()
        with suppress(OSError):
            self.folder.mkdir(mode=0o700, exist_ok=True)
            write_atomically(file, zlib.compress(pickle.dumps(found), 1))
            _prune(self.folder)
        return found


NO_SHELF = Shelf()


def _exported(function: Callable, arguments: tuple) -> tuple[bytearray, Any]:
    """A program from flat arrays to flat arrays, and which leaves of its result are keys."""
    are_keys = []

    def flat(*inputs: Any) -> list:
        given = iter(inputs)
        result = function(
            *jax.tree.map(
                lambda x: _typed(next(given), _is_key(x)) if _is_traced(x) else x, arguments
            )
        )
        are_keys.append(jax.tree.map(_is_key, result))
        return list(map(_plain, jax.tree.leaves(result)))

    shapes = jax.eval_shape(lambda *inputs: inputs, *_inputs(arguments))
    return export.export(jax.jit(flat))(*shapes).serialize(), are_keys[0]


def _inputs(arguments: tuple) -> list:
    return [_plain(x) for x in jax.tree.leaves(arguments) if _is_traced(x)]


def _is_traced(leaf: Any) -> bool:
    return isinstance(leaf, jax.core.Tracer)


def _is_key(leaf: Any) -> bool:
    return jax.dtypes.issubdtype(jax.typeof(leaf).dtype, jax.dtypes.prng_key)


def _plain(leaf: Any) -> Any:
    """JAX cannot write down the type of our keys."""
    return jax.random.key_data(leaf) if _is_key(leaf) else leaf


def _typed(leaf: Any, is_key: bool) -> Any:
    return jax.random.wrap_key_data(leaf, impl=GENERATOR) if is_key else leaf


@cache
def _installation() -> tuple:
    files = sorted(x for x in Path(__file__).parent.rglob("*.*") if "__pycache__" not in x.parts)
    ours = [(file, (stat := file.stat()).st_size, stat.st_mtime_ns) for file in files]
    return ours, [version(name) for name in _LIBRARIES], jax.default_backend()


def _prune(folder: Path) -> None:
    """Delete those that were used longest ago."""
    entries = [(file.stat(), file) for file in folder.iterdir()]
    room = MAX_BYTES
    for stat, file in sorted(entries, key=lambda entry: -entry[0].st_mtime_ns):
        if (room := room - stat.st_size) < 0:
            file.unlink(missing_ok=True)

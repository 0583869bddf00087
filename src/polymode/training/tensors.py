"""Pytrees in safetensors files, by path and with a checksum. Reading one never runs code."""

import json
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load, save

from polymode.errors import UsageError
from polymode.randomness import GENERATOR


def _is_key(leaf: Any) -> bool:
    return jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def by_path(tree: Any) -> dict[str, Any]:
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator="."): leaf for path, leaf in leaves}


def _checksum(arrays: dict[str, np.ndarray], notes: Any) -> int:
    checksum = zlib.crc32(json.dumps(notes).encode())
    for name in sorted(arrays):
        checksum = zlib.crc32(arrays[name].reshape(-1).view(np.uint8).data, checksum)
    return checksum


def encode(tree: Any, notes: dict[str, Any]) -> bytes:
    arrays = {
        name: np.asarray(jax.random.key_data(leaf) if _is_key(leaf) else leaf, order="C")
        for name, leaf in by_path(tree).items()
    }
    # One entry, because the library writes several in no fixed order.
    header = json.dumps({"notes": notes, "crc32": _checksum(arrays, notes)})
    return save(arrays, {"polymode": header})


def _damaged(path: Path, cause: object) -> UsageError:
    return UsageError(f"{path} is damaged: {cause}.")


def read_arrays(path: Path) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """Every tensor in `path` by its name, and the notes."""
    try:
        with safe_open(path, "np") as file:
            header = json.loads((file.metadata() or {})["polymode"])
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        notes, checksum = header["notes"], header["crc32"]
    except FileNotFoundError:
        raise UsageError(f"The run folder is damaged: {path} is missing.") from None
    except (SafetensorError, OSError, ValueError, KeyError, TypeError) as error:
        raise _damaged(path, f"it is not a polymode weights file ({error})") from None
    if _checksum(arrays, notes) != checksum:
        raise _damaged(path, "its contents do not match their checksum")
    return arrays, notes


def read(path: Path, like: Any) -> tuple[Any, dict[str, Any]]:
    """The tree in `path`, which must have the shapes and types of `like`, and its notes."""
    arrays, notes = read_arrays(path)
    return _rebuild(arrays, like, partial(_damaged, path)), notes


def decode(content: bytes, like: Any) -> Any:
    """The tree that `encode` made on another host."""
    return _rebuild(load(content), like, lambda cause: UsageError(f"The hosts differ: {cause}."))


def _rebuild(arrays: dict[str, np.ndarray], like: Any, damaged: Callable[[str], Exception]) -> Any:
    leaves = []
    for name, wanted in by_path(like).items():
        if name not in arrays:
            raise damaged(f"it lacks {name}, which the run's config calls for")
        leaf = jnp.array(arrays.pop(name))
        leaf = jax.random.wrap_key_data(leaf, impl=GENERATOR) if _is_key(wanted) else leaf
        if (leaf.shape, leaf.dtype) != (wanted.shape, wanted.dtype):
            raise damaged(f"{name} has shape {leaf.shape}; the run's config needs {wanted.shape}")
        leaves.append(leaf)
    if arrays:
        raise damaged(f"it holds {next(iter(arrays))}, which the run's config does not call for")
    return jax.tree.unflatten(jax.tree.structure(like), leaves)

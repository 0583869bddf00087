"""Pytrees in safetensors files, by name and with a checksum. Reading one never runs code."""

import json
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import msgspec
import numpy as np
import optax
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load, save

from polymode.errors import UsageError
from polymode.methods.ops.optimising import Trained
from polymode.randomness import GENERATOR
from polymode.runs.config import RunConfig
from polymode.runs.migrations import FORMAT, Arrays, migrated_tensors
from polymode.stored import by_name


def encode(tree: Any, notes: dict[str, Any]) -> bytes:
    on_host = jax.tree.map(lambda x: np.asarray(jax.random.key_data(x) if _is_key(x) else x), tree)
    named = by_name(_each_optimiser(_by_weight, on_host))
    arrays = {name: np.asarray(leaf, order="C") for name, leaf in named.items()}
    # One entry, because the library writes several in no fixed order.
    header = json.dumps({"format": FORMAT, "notes": notes, "crc32": _checksum(arrays, notes)})
    return save(arrays, {"polymode": header})


def read_arrays(path: Path, config: RunConfig) -> tuple[Arrays, dict[str, Any]]:
    """Every tensor in a file of that run, by its name in today's format; and the notes."""
    try:
        with safe_open(path, "np") as file:
            header = json.loads((file.metadata() or {})["polymode"])
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        notes, checksum, found = header["notes"], header["crc32"], header.get("format", 1)
    except FileNotFoundError:
        raise UsageError(f"The run folder is damaged: {path} is missing.") from None
    except (SafetensorError, OSError, ValueError, KeyError, TypeError) as error:
        raise damaged(path, f"it is not a polymode weights file ({error})") from None
    if _checksum(arrays, notes) != checksum:
        raise damaged(path, "its contents do not match their checksum")
    if found not in range(1, FORMAT + 1):
        raise UsageError(f"{path} has run format {found}. Upgrade polymode to open it.")
    try:
        settings = msgspec.structs.asdict(config.settings)
        return migrated_tensors(arrays, found, config.method, settings), notes
    except (ValueError, IndexError):
        raise damaged(path, f"its tensors are not those of run format {found}") from None


def read(path: Path, config: RunConfig, like: Any) -> tuple[Any, dict[str, Any]]:
    """The tree in `path`, which must have the shapes and types of `like`, and its notes."""
    arrays, notes = read_arrays(path, config)
    return rebuild(arrays, like, lambda cause: damaged(path, cause)), notes


def decode(content: bytes, like: Any) -> Any:
    """The tree that `encode` made on another host."""
    return rebuild(load(content), like, lambda cause: UsageError(f"The hosts differ: {cause}."))


def rebuild(arrays: Arrays, like: Any, error: Callable[[str], Exception]) -> Any:
    like = _each_optimiser(lambda own: _with_moments(own, own.model, own.model), like)
    leaves, unused = [], dict(arrays)
    for name, wanted in by_name(like).items():
        if name not in unused:
            raise error(f"it lacks {name}, which the run's config calls for")
        leaf: Any = unused.pop(name)
        leaf = jax.random.wrap_key_data(leaf, impl=GENERATOR) if _is_key(wanted) else leaf
        if (leaf.shape, leaf.dtype) != (wanted.shape, wanted.dtype):
            raise error(f"{name} has shape {leaf.shape}; the run's config needs {wanted.shape}")
        leaves.append(leaf)
    if unused:
        raise error(f"it holds {next(iter(unused))}, which the run's config does not call for")
    tree = jax.tree.unflatten(jax.tree.structure(like), leaves)
    return jax.device_put(_each_optimiser(_as_vectors, tree), may_alias=False)


def damaged(path: Path, cause: object) -> UsageError:
    return UsageError(f"{path} is damaged: {cause}.")


def _is_key(leaf: Any) -> bool:
    return jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _checksum(arrays: Arrays, notes: Any) -> int:
    checksum = zlib.crc32(json.dumps(notes).encode())
    for name in sorted(arrays):
        checksum = zlib.crc32(arrays[name].reshape(-1).view(np.uint8).data, checksum)
    return checksum


def _each_optimiser(change: Callable[[Trained], Trained], tree: Any) -> Any:
    def is_trained(node: Any) -> bool:
        return isinstance(node, Trained)

    return jax.tree.map(lambda x: change(x) if is_trained(x) else x, tree, is_leaf=is_trained)


def _with_moments(trained: Trained, mu: Any, nu: Any) -> Trained:
    return trained._replace(adam={"count": trained.adam.count, "mu": mu, "nu": nu})


def _by_weight(trained: Trained) -> Trained:
    """Adam's moments in the model's own layout, so that the order of its vector is not stored.

    With an optimiser for each agent, the vectors have a row an agent, as the weights do.
    """
    weights, layout = jax.tree.flatten(trained.model)
    ends = np.cumsum([weight.size // trained.adam.count.size for weight in weights])[:-1]

    def spread(flat: np.ndarray) -> Any:
        pieces = zip(np.split(flat, ends, -1), weights, strict=True)
        return jax.tree.unflatten(layout, [piece.reshape(weight.shape) for piece, weight in pieces])

    return _with_moments(trained, spread(trained.adam.mu), spread(trained.adam.nu))


def _as_vectors(trained: Trained) -> Trained:
    count = trained.adam["count"]
    mu, nu = (
        np.concatenate(
            [x.reshape(*count.shape, -1) for x in jax.tree.leaves(trained.adam[key])], -1
        )
        for key in ("mu", "nu")
    )
    return trained._replace(adam=optax.ScaleByAdamState(count, mu, nu))

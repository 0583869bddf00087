"""Reading older run formats. Each step turns one format into the next, in memory.

A step describes its own format in full, and must not depend on today's classes.
"""

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

Arrays = dict[str, np.ndarray]
Saved = dict[str, Any]


class Migration(NamedTuple):
    config: Callable[[Saved], Saved]
    # Also given the run's method and settings.
    tensors: Callable[[Arrays, str, Mapping[str, Any]], Arrays]


def _config_1(saved: Saved) -> Saved:
    has_features = saved["environment"]["family"] in ("hanabi", "smax", "football")
    used = has_features and saved["settings"].get("features", True)
    return saved | {"method_code": None, "features_version": 1 if used else None}


# Format 1 named tensors by their attributes.
_RENAMED_1 = (
    (r"\btorso\.encoder\.", "torso.hidden."),
    (r"\btorso\.entities\.", "torso.encoder."),
    (r"\btorso\.gru\.", "torso.memory."),
    (r"\baim\.", "pointer."),
    (r"\bbriefing\.", "action_attention."),
    (r"\baids\.", "auxiliary."),
    (r"\b(units|value_scale)\.", "normaliser."),
)
# Its optimisers were flat vectors, in which the fields of each class came in this order.
_ORDER_1 = """
    weight bias other own slots action targeted query briefing told entities encoder gru torso
    hidden output aim cues head decoder value_head own_heads mixer from_input from_memory
    from_observations from_state from_actions rest team aids anonymous identified actor critic
"""


def _tensors_1(arrays: Arrays, method: str, settings: Mapping[str, Any]) -> Arrays:
    arrays = dict(arrays)
    for name in list(arrays):
        if flat := re.fullmatch(r"(state\.learner\.\w+)\.adam\.[mn]u", name):
            arrays |= _moments_1(name, arrays.pop(name), f"{flat[1]}.model.", arrays)
        elif name in ("state.games.memory", "state.learner.buffer.sequences.memory"):
            arrays |= _memory_1(name, arrays.pop(name), method, settings)
    return {_renamed_1(name): array for name, array in arrays.items()}


def _renamed_1(name: str) -> str:
    if not name.startswith("state.games."):
        for old, new in _RENAMED_1:
            name = re.sub(old, new, name)
    return name


def _moments_1(name: str, flat: np.ndarray, model: str, arrays: Arrays) -> Arrays:
    def place(path: str) -> list[int]:
        ranks = {field: rank for rank, field in enumerate(_ORDER_1.split())}
        return [int(part) if part.isdigit() else ranks.get(part, 0) for part in path.split(".")]

    paths = sorted((key.removeprefix(model) for key in arrays if key.startswith(model)), key=place)
    # HAPPO has a row for each agent.
    rows = flat.reshape(-1, flat.shape[-1])
    ends = np.cumsum([arrays[model + path].size // len(rows) for path in paths])
    return {
        f"{name}.{path}": piece.reshape(arrays[model + path].shape)
        for path, piece in zip(paths, np.split(rows, ends[:-1], -1), strict=True)
    }


def _memory_1(name: str, memory: np.ndarray, method: str, settings: Mapping[str, Any]) -> Arrays:
    """It was always one array: the recurrent state if any, and for SAD what was heard."""
    width = settings["width"] if settings["network"] == "gru" else 0
    if method != "sad":
        return {name: memory} if width else {}
    recurrent = {f"{name}.recurrent": memory[..., :width]} if width else {}
    return recurrent | {f"{name}.heard": memory[..., width:]}


# From format 1 to 2, and so on. Add one whenever an older folder would not open as it is.
MIGRATIONS = (Migration(_config_1, _tensors_1),)
FORMAT = len(MIGRATIONS) + 1


def migrated_config(saved: Saved) -> Saved:
    for step in MIGRATIONS[saved["format"] - 1 :]:
        saved = step.config(saved)
    return saved | {"format": FORMAT}


def migrated_tensors(
    arrays: Arrays, found: int, method: str, settings: Mapping[str, Any]
) -> Arrays:
    for step in MIGRATIONS[found - 1 :]:
        arrays = step.tensors(arrays, method, settings)
    return arrays

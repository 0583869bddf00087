"""The features, presets and painter that an environment brings along as attributes."""

from typing import Any, NamedTuple

from polymode.envs.features import Features
from polymode.envs.painting import Painter
from polymode.envs.presets import Presets


class Declared(NamedTuple):
    features: type[Features] | None = None
    presets: Presets | None = None
    painter: type[Painter] | None = None


def declared_by(env: Any) -> Declared:
    """Attributes of other types are the environment's own business."""

    def subclass(name: str, base: type) -> Any:
        value = getattr(env, name, None)
        return value if isinstance(value, type) and issubclass(value, base) else None

    presets = getattr(env, "presets", None)
    return Declared(
        subclass("features", Features),
        presets if isinstance(presets, Presets) else None,
        subclass("painter", Painter),
    )


def lend(declared: Declared, adapter: Any) -> None:
    """Give an adapter what the environment inside it declares."""
    vars(adapter).update(declared._asdict())

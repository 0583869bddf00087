"""The trained policies that come with the package, named as `pretrained:NAME`."""

from pathlib import Path
from typing import Any

from polymode.errors import unknown

PREFIX = "pretrained:"
_PACKAGE = Path(__file__).parents[1]


def is_pretrained(run: Any) -> bool:
    return isinstance(run, str) and run.startswith(PREFIX)


def pretrained_folders() -> dict[str, Path]:
    # A wheel has them inside the package, and a checkout beside src/.
    inside = _PACKAGE / "pretrained"
    home = inside if inside.is_dir() else _PACKAGE.parents[1] / "pretrained"
    return {PREFIX + path.parent.name: path.parent for path in sorted(home.glob("*/config.json"))}


def pretrained_folder(name: str) -> Path:
    if name not in (folders := pretrained_folders()):
        # With the prefix, any name would look like all of them.
        names = [own.removeprefix(PREFIX) for own in folders]
        raise unknown("trained policy", name.removeprefix(PREFIX), names)
    return folders[name]

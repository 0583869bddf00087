"""Letting a user's file import the modules beside it, as it could if it were run as a script."""

import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from importlib.machinery import PathFinder
from itertools import takewhile
from pathlib import Path
from pkgutil import iter_modules
from types import ModuleType

# The folders that we have put at the end of `sys.path`, where they hide nothing. Newest first.
_FOLDERS: list[str] = []


def package_of(file: Path) -> list[Path]:
    """The folders of the packages that hold a file, outermost first."""

    def is_package(folder: Path) -> bool:
        return folder.name.isidentifier() and (folder / "__init__.py").is_file()

    return list(takewhile(is_package, file.parents))[::-1]


def search_also(folder: Path) -> None:
    """Search it after what is installed, and before the user's other folders."""
    entry = str(folder)
    if entry in _FOLDERS or entry not in sys.path:
        _FOLDERS[:] = [entry, *(f for f in _FOLDERS if f != entry and f in sys.path)]
        sys.path[:] = [*(f for f in sys.path if f not in _FOLDERS), *_FOLDERS]


@contextmanager
def siblings_first(file: Path, reserved: Collection[str]) -> Iterator[None]:
    """Meanwhile its siblings win over all but the standard library and the `reserved` names."""
    homes = {module.name: file.parent for module in iter_modules([str(file.parent)])}
    homes.pop(file.stem, None)
    for top in package_of(file)[:1]:
        homes.setdefault(top.name, top.parent)
        search_also(top.parent)
    search_also(file.parent)

    installed = [entry for entry in sys.path if entry not in _FOLDERS]
    borrowed: dict[str, Path] = {}
    displaced: dict[str, ModuleType] = {}
    for name, home in homes.items():
        if name in sys.stdlib_module_names or name in reserved or name.startswith("__"):
            continue
        loaded = _home_of(getattr(sys.modules.get(name), "__file__", None))
        if loaded not in (None, home) and str(loaded) in _FOLDERS:
            # Another task's module, which that task still holds.
            _take(name)
            loaded = None
        rival = loaded or _home_of(getattr(PathFinder.find_spec(name, installed), "origin", None))
        if rival not in (None, home):
            borrowed[name] = home
            displaced |= _take(name)

    class Finder:
        @staticmethod
        def find_spec(name: str, *_: object) -> object:
            return PathFinder.find_spec(name, [str(borrowed[name])]) if name in borrowed else None

    sys.meta_path.insert(0, Finder)  # type: ignore[arg-type]
    try:
        yield
    finally:
        sys.meta_path.remove(Finder)  # type: ignore[arg-type]
        for name in borrowed:
            _take(name)
        sys.modules.update(displaced)


def _home_of(file: str | None) -> Path | None:
    """The folder in which a top-level module was found."""
    return Path(file).parents[Path(file).stem == "__init__"].resolve() if file else None


def _take(name: str) -> dict[str, ModuleType]:
    """Remove a module and its submodules from those that are loaded."""
    return {key: sys.modules.pop(key) for key in list(sys.modules) if key.split(".")[0] == name}

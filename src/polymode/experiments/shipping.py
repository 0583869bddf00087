"""Taking a user's code to another machine: the files that a run names, and those they import."""

import ast
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from polymode.user_code import Code


@dataclass(frozen=True)
class Parcel:
    """Paths are whole, less their anchor, so files of one name stay apart."""

    # For each `FILE.py:NAME` or `MODULE:NAME`, its file, or None for a module.
    named: dict[str, str | None]
    # Where imports are sought.
    folders: list[str]
    files: dict[str, bytes]


def pack(codes: Sequence[Code]) -> Parcel:
    own = {str(code): code.file and code.file.resolve() for code in codes}
    # As `import_user_module` searches: beside a file, and for a module in the current folder.
    folders = list(dict.fromkeys(file.parent if file else Path.cwd() for file in own.values()))
    waiting = [file for file in own.values() if file]
    for code in codes:
        waiting += [] if code.file else _files_of(code.source, folders)
    files: dict[Path, bytes] = {}
    while waiting:
        if (file := waiting.pop()) not in files:
            files[file] = file.read_bytes()
            waiting += _imported_by(file, files[file], folders)
    return Parcel(
        {code: _portable(file) if file else None for code, file in own.items()},
        [_portable(folder) for folder in folders],
        {_portable(file): text for file, text in files.items()},
    )


class Unpacked:
    """A parcel on this machine's disk and import path, until it is closed."""

    def __init__(self, parcel: Parcel) -> None:
        self.parcel = parcel
        self._folder = TemporaryDirectory(prefix="polymode-code-")
        self._home = Path(self._folder.name).resolve()
        for name, text in parcel.files.items():
            (self._home / name).parent.mkdir(parents=True, exist_ok=True)
            (self._home / name).write_bytes(text)
        sys.path += [str(self._home / folder) for folder in parcel.folders]

    def here(self, code: str) -> Code:
        file = self.parcel.named[code]
        return Code(f"{self._home / file}:{Code(code).name}" if file else code)

    def close(self) -> None:
        """Forget its modules, since the next parcel may hold others of the same names."""
        for name in [name for name, module in sys.modules.copy().items() if self._gave(module)]:
            del sys.modules[name]
        sys.path[:] = [folder for folder in sys.path if not self._holds(folder)]
        self._folder.cleanup()

    def _gave(self, module: object) -> bool:
        # Not getattr, which lazy modules answer by importing.
        spec = getattr(module, "__dict__", {}).get("__spec__")
        return bool(
            spec and any(map(self._holds, spec.submodule_search_locations or [spec.origin]))
        )

    def _holds(self, path: str | None) -> bool:
        return str(path).startswith(str(self._home))


def _imported_by(file: Path, text: bytes, folders: Sequence[Path]) -> Iterator[Path]:
    """The standard library's modulefinder fails on a package that has no `__init__.py`."""
    # A file that cannot be parsed fails where it is imported, if it ever is.
    with suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.Import):
                for alias in node.names:
                    yield from _files_of(alias.name, folders)
            elif isinstance(node, ast.ImportFrom):
                within = file.parents[node.level - 1 : node.level] if node.level else folders
                for alias in node.names:
                    yield from _files_of(f"{node.module or ''}.{alias.name}".lstrip("."), within)


def _files_of(module: str, folders: Sequence[Path]) -> Iterator[Path]:
    """Those of a module and of the packages above it."""
    for path in folders:
        for part in module.split("."):
            path /= part
            yield from filter(Path.is_file, (path / "__init__.py", path.with_name(f"{part}.py")))


def _portable(path: Path) -> str:
    return path.relative_to(path.anchor).as_posix()

"""Importing and calling what a user names. Workers use this too, so it must not import JAX."""

import importlib
import importlib.util
import sys
import traceback
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from types import ModuleType
from typing import Any

from polymode.errors import PolymodeError, UsageError, unknown


@contextmanager
def blamed_on(what: str) -> Iterator[None]:
    """Report an error in a user's code as one line that says where it happened."""
    try:
        # Standard output is for results.
        with redirect_stdout(sys.stderr):
            yield
    except PolymodeError:
        raise
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        home = str(Path(__file__).parents[1])
        theirs = [f for f in frames if not f.filename.startswith((home, "<"))]
        theirs = [f for f in theirs if f.filename not in (importlib.__file__, _CONTEXTLIB)]
        where = f" ({theirs[-1].filename}, line {theirs[-1].lineno})" if theirs else ""
        raise UsageError(f"{what} raised {type(error).__name__}: {error}{where}") from error


_CONTEXTLIB = contextmanager.__code__.co_filename


def import_package(name: str, install: str) -> ModuleType:
    """Import a module. If it is missing, the error ends with `install`."""
    with blamed_on(f"Importing {name}"):
        try:
            return importlib.import_module(name)
        except ModuleNotFoundError as error:
            raise UsageError(f"Cannot import {error.name}. {install}") from None


def import_user_module(source: str, install: str = "Is it installed?") -> ModuleType:
    """A `.py` file, or a module that is installed or in the current folder."""
    if not source.endswith(".py"):
        _search_also(Path.cwd())
        return import_package(source, install)
    path = Path(source).expanduser().resolve()
    # A name of its own, so that a file called random.py hides nothing.
    name = f"polymode_user_{zlib.crc32(bytes(path)):x}"
    spec = importlib.util.spec_from_file_location(name, path)
    if not path.is_file() or spec is None or spec.loader is None:
        raise UsageError(f"There is no file {path}.")
    if name not in sys.modules or sys.modules[name].__source__ != path.read_bytes():
        _search_also(path.parent)
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        vars(module)["__source__"] = None
        with blamed_on(f"Importing {path.name}"):
            spec.loader.exec_module(module)
        vars(module)["__source__"] = path.read_bytes()
    return sys.modules[name]


def find_factory(target: str) -> Callable[..., Any]:
    """What `file.py:name` or `module:name` points to."""
    source, _, name = target.rpartition(":")
    module = import_user_module(source)
    if not callable(getattr(module, name, None)):
        public = [k for k, v in vars(module).items() if callable(v) and not k.startswith("_")]
        raise unknown(f"function of {Path(source).name}:", name, public)
    return getattr(module, name)


def call_factory(factory: Callable[..., Any], arguments: Mapping[str, Any]) -> Any:
    with blamed_on(f"{getattr(factory, '__name__', 'The factory')}()"):
        return factory(**arguments)


def _search_also(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.append(str(folder))

"""Importing and calling what a user names. Workers use this too, so it must not import JAX."""

import gc
import importlib
import importlib.util
import sys
import threading
import traceback
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from polymode.errors import PolymodeError, UsageError, unknown
from polymode.siblings import package_of, search_also, siblings_first

# Libraries of tasks that we adapt. Naming one of their tasks is not naming code.
ADAPTED_PACKAGES = "pettingzoo", "mpe2", "lbforaging", "rware"
# The extra of ours that installs each.
_EXTRAS = dict.fromkeys(("pettingzoo", "mpe2"), "pettingzoo")
_EXTRAS |= dict.fromkeys(("gymnasium", "lbforaging", "rware"), "gym")
# A file of such a name beside a task is a script about the library, and must not stand in for it.
_LIBRARIES = frozenset({*_EXTRAS, "gym", "jax", "jaxmarl", "numpy", "polymode", "torch"})


class Code(str):
    """`FILE.py:NAME` or `MODULE:NAME`: how a run names an object of the user's."""

    # The source of an object that no other process could import, such as a notebook's.
    NOWHERE = "__main__"
    # The object, once it is imported or passed.
    value: Any = None

    @classmethod
    def typed(cls, text: str) -> "Code":
        """With a file's path made whole, so that the run opens from any folder."""
        code = cls(text.strip())
        return cls(f"{code.file.expanduser().absolute()}:{code.name}") if code.file else code

    @classmethod
    def of(cls, thing: Any) -> "Code":
        module, name = sys.modules.get(thing.__module__), thing.__name__
        source, file = thing.__module__, getattr(module, "__file__", None) or ""
        if getattr(module, name, None) is not thing:
            source = cls.NOWHERE
        elif source != cls.NOWHERE and file.endswith(".py") and not _has_full_name(module):
            source = file
        return cls.typed(f"{source}:{name}").holding(thing)

    @property
    def source(self) -> str:
        return self.rpartition(":")[0]

    @property
    def name(self) -> str:
        return self.rpartition(":")[2]

    @property
    def file(self) -> Path | None:
        return Path(self.source) if self.source.endswith(".py") else None

    @property
    def importable(self) -> bool:
        return self.source != self.NOWHERE

    def holding(self, value: Any) -> "Code":
        code = Code(self)
        code.value = value
        return code

    def imported(self) -> "Code":
        module = import_user_module(self.source)
        if not hasattr(module, self.name):
            public = [name for name in vars(module) if not name.startswith("_")]
            raise unknown(f"name in {Path(self.source).name}:", self.name, public)
        return self.holding(getattr(module, self.name))

    def subclass_of(self, *bases: type) -> "Code":
        if not (isinstance(self.value, type) and issubclass(self.value, bases)):
            wanted = " or ".join(f"polymode.parts.{base.__name__}" for base in bases)
            raise UsageError(f"{self} must be a subclass of {wanted}.")
        if missing := sorted(getattr(self.value, "__abstractmethods__", ())):
            raise UsageError(f"{self} must define {', '.join(missing)}.")
        return self


def _has_full_name(module: Any) -> bool:
    """Whether it was imported as part of a package, and not by its path."""
    return bool(module.__package__) and "__source__" not in vars(module)


def looks_like_code(text: Any) -> bool:
    return isinstance(text, str) and (":" in text or text.strip().endswith(".py"))


def given_code(given: Any) -> Code:
    """A class that the user has just passed or named, imported."""
    if isinstance(given, Code):
        return given
    if isinstance(given, type):
        return Code.of(given)
    code = Code.typed(given)
    if not code.source or not code.name.isidentifier():
        raise UsageError(f"Name the class in the file: {given.strip().rstrip(':')}:CLASS")
    return code.imported()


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
        home = str(Path(__file__).parent)
        theirs = [f for f in frames if not f.filename.startswith((home, "<"))]
        theirs = [f for f in theirs if f.filename not in (importlib.__file__, _CONTEXTLIB)]
        # A line of theirs says more than one inside the library that it called.
        theirs = [f for f in theirs if "site-packages" not in f.filename] or theirs
        where = f" ({theirs[-1].filename}, line {theirs[-1].lineno})" if theirs else ""
        raise UsageError(f"{what} raised {type(error).__name__}: {error}{where}") from error


_CONTEXTLIB = contextmanager.__code__.co_filename


# Set by the command line, and cleared by any import of others' code, which could change ours.
only_our_code = threading.Event()


def claim_process() -> None:
    """For a process that polymode started, where no user's program can have changed anything."""
    only_our_code.set()
    # Imports and tracing make millions of objects that live on, to be walked again and again.
    gc.set_threshold(100_000, 20, 50)


@contextmanager
def _importing(name: str) -> Iterator[None]:
    only_our_code.clear()
    # Importing JaxMARL puts the process's first streams back in place, and then prints.
    first = {stream: getattr(sys, stream) for stream in ("__stdout__", "__stderr__")}
    vars(sys).update(dict.fromkeys(first, sys.stderr))
    try:
        with blamed_on(f"Importing {name}"):
            yield
    finally:
        vars(sys).update(first)


def import_package(name: str, install: str | None = None) -> ModuleType:
    """Import a module. If it is missing, the error ends with `install`."""
    with _importing(name):
        try:
            return importlib.import_module(name)
        except ModuleNotFoundError as error:
            advice = install or _advice(name, error.name or name)
            raise UsageError(f"Cannot import {error.name}. {advice}") from None


def _advice(wanted: str, missing: str) -> str:
    package, _, inside = wanted.partition(".")
    if missing in _EXTRAS:
        return install_advice(_EXTRAS[missing])
    if missing.partition(".")[0] == package and missing != package:
        return f"The installed {package} has no such module."
    if package == "pettingzoo" and inside:
        # Each group of its tasks has an extra of its own.
        return f"Is it installed? pip install 'pettingzoo[{inside.partition('.')[0]}]'"
    return "Is it installed?"


def import_user_module(source: str) -> ModuleType:
    """A `.py` file, or a module that is installed or in the current folder."""
    if not source.endswith(".py"):
        if source.partition(".")[0] not in ADAPTED_PACKAGES:
            search_also(Path.cwd())
        return import_package(source)
    path = Path(source).expanduser().resolve()
    # A name of its own, so that a file called random.py hides nothing.
    name = f"polymode_user_{zlib.crc32(bytes(path)):x}"
    # Inside its package, so that its relative imports work.
    packages = [folder.name for folder in package_of(path) if path.stem != "__init__"]
    loader = SourceFileLoader(name, str(path))
    spec = importlib.util.spec_from_file_location(".".join([*packages, name]), path, loader=loader)
    if not path.is_file() or spec is None:
        raise UsageError(f"There is no file {path}.")
    with siblings_first(path, _LIBRARIES):
        if name not in sys.modules or sys.modules[name].__source__ != path.read_bytes():
            module = sys.modules[name] = importlib.util.module_from_spec(spec)
            vars(module).update(__name__=name, __source__=None)
            with _importing(path.name):
                loader.exec_module(module)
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


def install_advice(extra: str) -> str:
    return f"Is it installed? In polymode's checkout: pip install '.[{extra}]'"

"""Which of the code that a run names may be imported. A run folder itself can vouch for nothing."""

import hashlib
import json
import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from polymode.envs.family import Definition
from polymode.errors import UsageError
from polymode.user_code import Code, given_code, import_user_module

# Classes, `FILE.py` or `FILE.py:CLASS`: where the classes that a run names are to be found.
GivenCode = type | str | PathLike[str] | Iterable[type | str | PathLike[str]] | None
# What this process has trained with, which needs no disk. Classes by their names in runs.
_CLASSES: dict[str, type] = {}
_MARKS: set[str] = set()


@dataclass(frozen=True)
class Consent:
    code: GivenCode = None
    # Import whatever the run names.
    trust: bool = False
    # Import what the user has trained with on this machine.
    own: bool = True

    def opened(self, code: Code) -> Code:
        """The class, from the caller if they passed it, and else from where the run says."""
        if code.value is not None:
            return code
        # Two files may each hold a class of this name, so a `Code` must match in full.
        if isinstance(self.code, list) and code in self.code:
            return given_code(self.code[self.code.index(code)])
        if (passed := self._passed(code.name)) is not None:
            return code.holding(passed)
        how = "Pass it as code=..., or with --code FILE.py."
        if not code.importable:
            if self.own and code in _CLASSES:
                return code.holding(_CLASSES[code])
            # Every host of a run is the same script.
            if self.trust and hasattr(sys.modules[Code.NOWHERE], code.name):
                return code.holding(getattr(sys.modules[Code.NOWHERE], code.name))
            raise UsageError(
                f"This run needs the class {code.name}, which a script or notebook defined. {how}"
            )
        if not (self.trust or (self.own and _is_known(code))):
            raise UsageError(
                f"This run needs the class {code.name} from {code.source}, and opening a run "
                f"imports nothing unasked. {how}"
            )
        if code.file and not code.file.is_file():
            raise UsageError(f"This run needs {code.name} from {code.source}, which is gone. {how}")
        announce(code)
        return code.imported()

    def check_environment(self, saved: Definition, target: str) -> None:
        """`target` is what would really be imported."""
        if not (self.trust or (self.own and _is_known(_described(saved)))):
            given = saved.options.get("env_args")
            raise UsageError(
                f"This run would call {target}{f' with {json.dumps(given)}' * bool(given)}, and "
                "was not trained on this machine. Pass --trust to allow that. A command that "
                "takes --env can play in an environment that you name instead."
            )
        announce(target)

    def _passed(self, name: str) -> Any:
        code = self.code
        for given in code if isinstance(code, list | tuple | set) else [code] * (code is not None):
            if isinstance(given, Code):
                continue
            if not isinstance(given, type | str | PathLike):
                raise UsageError(f"code takes classes or files, not {type(given).__name__}.")
            text = os.fspath(given) if isinstance(given, PathLike) else given
            if isinstance(text, str) and text.endswith(".py"):
                if hasattr(module := import_user_module(text), name):
                    return getattr(module, name)
            elif (found := given_code(text)).name == name:
                return found.value
        return None


OWN, TRUSTING = Consent(), Consent(trust=True)


def remember(environment: Definition, classes: Iterable[Code]) -> None:
    """Note that the user trains with this code, so that their own runs open without asking."""
    _CLASSES.update({code: code.value for code in classes})
    named = [code for code in classes if code.importable]
    for mark in map(_mark, named + [_described(environment)] * environment.names_code):
        _MARKS.add(mark)
        with suppress(OSError, RuntimeError):
            _marks_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
            (_marks_folder() / mark).touch()


def classes_trained_here() -> list[Code]:
    """By this process."""
    return [Code(name).holding(kind) for name, kind in _CLASSES.items()]


def announce(target: str) -> None:
    print(f"This run names code, which runs now: {target}", file=sys.stderr)


def _described(environment: Definition) -> str:
    arguments = environment.options.get("env_args", {})
    parts = environment.family, environment.name, environment.data, arguments
    return json.dumps(parts, sort_keys=True)


def _mark(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()


def _marks_folder() -> Path:
    home = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state"
    return Path(home, "polymode", "trained")


def _is_known(text: str) -> bool:
    with suppress(OSError, RuntimeError):
        return _mark(text) in _MARKS or (_marks_folder() / _mark(text)).exists()
    return False

"""From a path to the reader for its format."""

import os
from pathlib import Path

from polymode.envs.matrix.files.checks import MAX_BYTES, BadFile
from polymode.envs.matrix.files.nested import read_nested
from polymode.envs.matrix.files.npy import read_npy
from polymode.envs.matrix.files.sheet import read_sheet
from polymode.envs.matrix.table import PayoffTable
from polymode.errors import UsageError
from polymode.text import decode

SUFFIXES = (".csv", ".tsv", ".txt", ".json", ".npy")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".numbers")
WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_payoff(path: str | os.PathLike[str]) -> PayoffTable:
    """The game in a grid, long table, JSON or .npy file. Raises `UsageError` and never guesses."""
    try:
        return _read(Path(os.path.expanduser(path)))  # noqa: PTH111 (Path's raises on ~nobody)
    except BadFile as bad:
        row = f", row {bad.line}" if bad.line else ""
        raise UsageError(f"{path}{row}: {bad}") from None
    except OSError as error:
        raise UsageError(f"{path}: cannot read the file ({error.strerror}).") from None


def _read(path: Path) -> PayoffTable:
    suffix = path.suffix.lower()
    if not path.exists():
        raise BadFile("no such file.")
    if path.is_dir():
        raise BadFile("this is a folder. Name the payoff file in it.")
    if suffix in WORKBOOK_SUFFIXES:
        raise BadFile("spreadsheet workbooks are not read. Save the sheet as CSV.")
    if suffix not in SUFFIXES:
        raise BadFile(f"unknown extension {suffix!r}. Use one of {', '.join(SUFFIXES)}.")
    if path.stat().st_size > MAX_BYTES:
        raise BadFile(f"the file is too large: the limit is {MAX_BYTES // 10**6} MB.")
    data = path.read_bytes()
    if not data.strip():
        raise BadFile("the file is empty.")
    if suffix == ".npy":
        return read_npy(data)
    text = _decode(data)
    return read_nested(text) if suffix == ".json" else read_sheet(text)


def _decode(data: bytes) -> str:
    if data.startswith(WORKBOOK_SIGNATURES):
        raise BadFile("this is a workbook or an archive, not text. Save the sheet as CSV.")
    try:
        return decode(data)
    except ValueError as error:
        raise BadFile(f"{error}.") from None

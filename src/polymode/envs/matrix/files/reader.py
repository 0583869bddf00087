"""From a path or a Python object to the reader for its format."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from polymode.envs.matrix.files.arrays import read_array
from polymode.envs.matrix.files.checks import MAX_BYTES, BadFile
from polymode.envs.matrix.files.nested import read_lists, read_nested
from polymode.envs.matrix.files.nfg import read_nfg
from polymode.envs.matrix.files.npy import read_npy
from polymode.envs.matrix.files.pairs import TEAM_REWARDS
from polymode.envs.matrix.files.sheet import read_markdown, read_sheet
from polymode.envs.matrix.files.workbook import workbook_as_csv
from polymode.envs.matrix.table import PayoffTable
from polymode.errors import UsageError, unknown
from polymode.text import decode

SUFFIXES = (".csv", ".tsv", ".txt", ".md", ".xlsx", ".nfg", ".json", ".npy")
TEXT_READERS = {".md": read_markdown, ".nfg": read_nfg, ".json": read_nested}
OTHER_WORKBOOKS = (".xlsm", ".xlsb", ".xls", ".ods", ".numbers")
WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_payoff(path: str | os.PathLike[str], team_reward: str | None = None) -> PayoffTable:
    """The game in a file with one of `SUFFIXES`. Raises `UsageError`.

    `team_reward`, "mean" or "sum", combines the payoffs of a file that has one for each player.
    """
    team_reward = _checked(team_reward)
    try:
        # Path's own method raises on ~nobody.
        return _read(Path(os.path.expanduser(path)), team_reward)  # noqa: PTH111
    except BadFile as bad:
        row = f", row {bad.line}" if bad.line else ""
        raise UsageError(f"{path}{row}: {bad}") from None
    except OSError as error:
        raise UsageError(f"{path}: cannot read the file ({error.strerror}).") from None


def as_table(payoff: Any, team_reward: str | None = None) -> PayoffTable:
    """The game in an array or in nested lists. Raises `UsageError`."""
    try:
        if isinstance(payoff, list | tuple):
            return read_lists(payoff, _checked(team_reward))
        return read_array(np.asarray(payoff), _checked(team_reward))
    except BadFile as bad:
        raise UsageError(f"Cannot use this payoff table: {bad}") from None


def _checked(team_reward: object) -> str | None:
    name = str(team_reward).strip().lower()
    if team_reward is not None and name not in TEAM_REWARDS:
        raise unknown("team_reward", str(team_reward), TEAM_REWARDS)
    return None if team_reward is None else name


def _read(path: Path, team_reward: str | None) -> PayoffTable:
    suffix = path.suffix.lower()
    if not path.exists():
        raise BadFile("no such file.")
    if path.is_dir():
        raise BadFile("this is a folder. Name the payoff file in it.")
    if suffix in OTHER_WORKBOOKS:
        raise BadFile(f"{suffix} workbooks are not read. Save the sheet as CSV or .xlsx.")
    if suffix not in SUFFIXES:
        raise BadFile(f"unknown extension {suffix!r}. Use one of {', '.join(SUFFIXES)}.")
    if path.stat().st_size > MAX_BYTES:
        raise BadFile(f"the file is too large: the limit is {MAX_BYTES // 10**6} MB.")
    data = path.read_bytes()
    if not data.strip():
        raise BadFile("the file is empty.")
    if suffix == ".npy":
        return read_npy(data, team_reward)
    if suffix == ".xlsx":
        return read_sheet(workbook_as_csv(data), team_reward, separator=",")
    if data.startswith(WORKBOOK_SIGNATURES):
        raise BadFile("this is a workbook or an archive. Name it .xlsx, or save the sheet as CSV.")
    try:
        text = decode(data)
    except ValueError as error:
        raise BadFile(f"{error}.") from None
    return TEXT_READERS.get(suffix, read_sheet)(text, team_reward)

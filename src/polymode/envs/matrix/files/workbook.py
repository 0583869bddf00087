"""Excel's .xlsx workbooks, as the CSV of the one sheet that holds payoffs."""

import csv
import datetime
import io
import warnings
import zipfile
from typing import Any

from polymode.envs.matrix.files.checks import BadFile, quoted
from polymode.envs.matrix.files.pairs import is_payoff
from polymode.envs.matrix.table import MAX_CELLS
from polymode.extras import require

# Workbooks are slow to read, so they end sooner than other files.
MAX_UNPACKED = 10_000_000


def workbook_as_csv(data: bytes) -> str:
    require("openpyxl", "Reading a workbook", extra="xlsx")
    try:
        sheets = _read_sheets(data)
    except BadFile:
        raise
    except Exception:  # openpyxl lets through whatever its zip and XML readers raise.
        raise BadFile(
            "this is not a whole .xlsx workbook, or it has a password. Save it again, or as CSV."
        ) from None
    names = [name for name, rows in sheets.items() if sum(map(_has_payoff, rows)) > 1]
    names = names or [name for name, rows in sheets.items() if any(map(_has_payoff, rows))]
    if len(names) > 1:
        found = " and ".join(map(quoted, names[:2]))
        raise BadFile(f"the sheets {found} both hold numbers. Hide or remove all but one.")
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(sheets[names[0]] if names else [])
    return text.getvalue()


def _has_payoff(row: list[str]) -> bool:
    return any(map(is_payoff, filter(None, row)))


def _read_sheets(data: bytes) -> dict[str, list[list[str]]]:
    from openpyxl import load_workbook

    if sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).infolist()) > MAX_UNPACKED:
        limit = f"{MAX_UNPACKED // 10**6} MB unpacked"
        raise BadFile(f"the workbook is too large: the limit is {limit}. Save the sheet as CSV.")
    sheets: dict[str, list[list[str]]] = {}
    cells = 0
    with warnings.catch_warnings(action="ignore"):  # They are about styles.
        books = [load_workbook(io.BytesIO(data), True, data_only=only) for only in (True, False)]
        pair: Any
        for pair in zip(*(book.worksheets for book in books), strict=True):
            if pair[0].sheet_state != "visible":
                continue
            for sheet in pair:
                sheet.reset_dimensions()  # Some programs state a wrong size.
            rows = sheets[pair[0].title] = []
            for line, (values, formulas) in enumerate(zip(*pair, strict=True), 1):
                cells += len(values) or 1
                if cells > MAX_CELLS:
                    cause = f"the workbook is too large: it spans over {MAX_CELLS:,} cells."
                    raise BadFile(f"{cause} Delete those outside the table.", line)
                rows.append(_as_text(values, formulas, line))
    return sheets


def _as_text(cells: Any, formulas: Any, line: int) -> list[str]:
    row = ["" if cell.value is None else " ".join(str(cell.value).split()) for cell in cells]
    dates = [cell for cell in cells if isinstance(cell.value, datetime.date | datetime.time)]
    if len(dates) > 1 or (dates and _has_payoff(row)):
        cause = f"cell {dates[0].coordinate} is a date, as Excel makes of 1/2."
        raise BadFile(f"{cause} Write =1/2, or format the cell as text.", line)
    for cell, formula in zip(cells, formulas, strict=True):
        # A formula whose result is empty text has the type "str".
        if formula.data_type == "f" and cell.value is None and cell.data_type != "str":
            cause = f"the formula in cell {formula.coordinate} has no saved result."
            raise BadFile(f"{cause} Open the workbook in a spreadsheet and save it.", line)
    return row

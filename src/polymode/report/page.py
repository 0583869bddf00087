"""The report: one HTML page that needs no other file, and its figures and numbers beside it."""

import json
from os import PathLike
from pathlib import Path
from typing import Any

import jinja2

import polymode
from polymode.analysis.ranking import Comparison, Row, Table, rank_runs
from polymode.analysis.records import Locations
from polymode.envs.registry import Env
from polymode.errors import UsageError
from polymode.files import as_path, write_output
from polymode.report.exports import export_files
from polymode.report.figures.charts import draw_charts
from polymode.report.figures.files import Picture, keep_figure, paper_style
from polymode.report.galleries import Illustrator
from polymode.report.text.commands import train_commands
from polymode.report.text.comparison import table_cells, table_note
from polymode.runs.consent import OWN, Consent, GivenCode
from polymode.runs.folder import CONFIG

MAX_PAIRED = 12


def write_report(
    runs: Locations,
    out: str | PathLike[str],
    *,
    pictures: bool = True,
    code: GivenCode = None,
    trust: bool = False,
) -> Comparison:
    """Write the page `out` on runs, or on folders that hold them, and return its tables.

    Figures, CSV files and marl-eval's JSON go beside it: for report.html, in report-files/.
    """
    path = as_path("out", out)
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise UsageError(f"A report is written as an .html file, not as {path}.")
    comparison = rank_runs(runs)
    write_page(comparison, path, pictures, consent=Consent(code, trust))
    return comparison


def write_page(
    comparison: Comparison,
    path: Path,
    pictures: bool,
    command: str | None = None,
    env: Env | None = None,
    consent: Consent = OWN,
) -> None:
    """`env` is the environment of runs that were trained on a Python object."""
    folder = path.with_name(f"{path.stem}-files")
    for name, content in export_files(comparison).items():
        write_output(folder / name, content)
    sections, illustrator = [], Illustrator(folder, env, consent)
    with paper_style():
        for number, table in enumerate(comparison.tables, 1):
            prefix = f"{number}-" * (len(comparison.tables) > 1)
            galleries = illustrator.galleries(table, prefix) if pictures else {}
            sections.append(_section(table, folder, prefix) | {"galleries": galleries})
    values = {"left_out": comparison.left_out, "command": command, "files": folder.name}
    write_output(path, fill_template("page.html", sections=sections, **values))


def fill_template(name: str, **values: Any) -> bytes:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, ""),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    page = templates.get_template(name).render(version=polymode.__version__, **values)
    return page.encode(errors="replace")


def _section(table: Table, folder: Path, prefix: str) -> dict[str, Any]:
    return {
        "table": table,
        "cells": table_cells(table),
        "note": table_note(table),
        "charts": [
            Picture("", chart.caption, keep_figure(chart.figure, folder, prefix + chart.name))
            for chart in draw_charts(table)
        ],
        "paired": [row for row in table.rows if row.seeds][:MAX_PAIRED],
        "recipes": [_recipe(row) for row in table.rows],
    }


def _recipe(row: Row) -> dict[str, Any]:
    # From the file, which has the library versions that the run was trained with.
    saved = json.loads((row._variant.runs[0].path / CONFIG).read_bytes())
    del saved["environment"]
    config = json.dumps(saved, indent=2, ensure_ascii=False)
    return {"label": row.label, "commands": train_commands(row._variant), "config": config}

"""Figures on their way into a page, and into the folder beside it."""

import base64
import hashlib
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import matplotlib
from matplotlib.figure import Figure

from polymode.files import write_output
from polymode.report.figures.heatmaps import literal_text

DPI, MAX_PIXELS = 200, 1400
MAX_NAME = 80


class Picture(NamedTuple):
    title: str
    caption: str
    # The image itself, as a data URL.
    source: str


@contextmanager
def paper_style() -> Iterator[None]:
    """With TrueType fonts in PDF files, since journals refuse Type 3."""
    with literal_text(), matplotlib.rc_context({"pdf.fonttype": 42}):
        yield


def keep_figure(figure: Figure, folder: Path, name: str) -> str:
    """Save it as PNG and PDF, and return the PNG as a data URL."""
    png, pdf = io.BytesIO(), io.BytesIO()
    figure.savefig(png, format="png", dpi=min(DPI, MAX_PIXELS / figure.get_figwidth()))
    # The layout is settled, and working it out is half of the drawing.
    figure.set_layout_engine("none")
    figure.savefig(pdf, format="pdf", dpi=DPI, metadata={"CreationDate": None})
    write_output(folder / f"{file_stem(name)}.pdf", pdf.getvalue())
    return keep_image(png.getvalue(), folder, name, "png")


def keep_image(content: bytes, folder: Path, name: str, kind: str) -> str:
    write_output(folder / f"{file_stem(name)}.{kind}", content)
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def file_stem(label: str) -> str:
    """A name that every file system takes, and that different labels do not share."""
    name = label.replace(" ", ",")
    safe = re.sub(r"[^a-z0-9_.,=+-]", "_", name.lower())[:MAX_NAME]
    digest = hashlib.sha256(label.encode(errors="replace")).hexdigest()[:8]
    return safe if safe == name and "," not in label else f"{safe}-{digest}"

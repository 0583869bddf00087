"""Figures on their way into a page, and into the folder beside it."""

import base64
import hashlib
import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
from matplotlib.figure import Figure

from polymode.errors import UsageError
from polymode.training.folder import write_atomically

DPI = 200
MAX_NAME = 80
# Labels are the user's text, in which $ is not mathematics. Journals refuse Type 3 fonts.
_STYLE: Any = {"text.parse_math": False, "text.usetex": False, "pdf.fonttype": 42}


class Picture(NamedTuple):
    title: str
    caption: str
    # The image itself, as a data URL.
    source: str


@contextmanager
def paper_style() -> Iterator[None]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def keep_figure(figure: Figure, folder: Path, name: str) -> str:
    """Save it as PNG and PDF, and return the PNG as a data URL."""
    png, pdf = io.BytesIO(), io.BytesIO()
    figure.savefig(png, format="png", dpi=DPI)
    # The layout is settled, and working it out is half of the drawing.
    figure.set_layout_engine("none")
    figure.savefig(pdf, format="pdf", dpi=DPI, metadata={"CreationDate": None})
    write_file(folder / f"{file_stem(name)}.pdf", pdf.getvalue())
    return keep_image(png.getvalue(), folder, name, "png")


def keep_image(content: bytes, folder: Path, name: str, kind: str) -> str:
    write_file(folder / f"{file_stem(name)}.{kind}", content)
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def write_file(path: Path, content: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, content)
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}.") from None


def file_stem(label: str) -> str:
    """A name that every file system takes, and that different labels do not share."""
    name = label.replace(" ", ",")
    safe = re.sub(r"[^a-z0-9_.,=+-]", "_", name.lower())[:MAX_NAME]
    digest = hashlib.sha256(label.encode(errors="replace")).hexdigest()[:8]
    return safe if safe == name and "," not in label else f"{safe}-{digest}"

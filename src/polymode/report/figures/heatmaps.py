"""Tables over joint actions, drawn as heatmaps."""

import io
import itertools
import math
import os
import textwrap
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis
from matplotlib.collections import PatchCollection
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.patches import Rectangle
from numpy.typing import NDArray

from polymode.analysis.payoff import Analysis
from polymode.envs.matrix.table import TIE, PayoffTable
from polymode.errors import UsageError
from polymode.files import write_output

MAX_SIDE = 256
MAX_TICKS, MAX_ANNOTATED_SIDE, MAX_OUTLINED_SIDE = 16, 8, 40
FEW_TICKS = 8
PANEL_INCHES, PANELS_IN_A_ROW = 3.3, 4
FORMATS = ("png", "svg", "pdf")
# One hue, and an outline that differs from it under every kind of colour blindness.
COLOURS = ListedColormap(matplotlib.colormaps["Blues"](np.linspace(0.05, 1, 256)))
OUTLINE = "#e69f00"


def draw_joint_tables(
    panels: Mapping[str, NDArray],
    table: PayoffTable,
    path: str | os.PathLike[str],
    *,
    shared_scale: bool = False,
    outline_modes: bool = True,
) -> None:
    """One heatmap a panel, with the first half of the agents on the rows."""
    picture_format(path)
    grids = {title: _as_grid(title, values, table) for title, values in panels.items()}
    if not grids:
        raise UsageError("There is nothing to draw: give at least one panel.")
    with literal_text():
        figure = _figure(grids, table, shared_scale, outline_modes)
    save_figure(figure, path)


def picture_format(path: str | os.PathLike[str]) -> str:
    if (suffix := Path(path).suffix.lower()[1:]) not in FORMATS:
        raise UsageError(f"Cannot draw {path}: use the extension .png, .svg or .pdf.")
    return suffix


@contextmanager
def literal_text() -> Iterator[None]:
    """Labels are the user's text, in which $ is not mathematics."""
    literal = {"text.parse_math": False, "text.usetex": False, "svg.fonttype": "none"}
    with matplotlib.rc_context(literal), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def save_figure(figure: Figure, path: str | os.PathLike[str]) -> None:
    path, picture = Path(path), io.BytesIO()
    with literal_text():
        figure.savefig(picture, format=picture_format(path), dpi=160, bbox_inches="tight")
    write_output(path, picture.getvalue())


def draw_analysis(
    analysis: Analysis, path: str | os.PathLike[str], learned: NDArray | None = None
) -> None:
    """The payoff beside its best fits, and beside a learned table of joint values if given."""
    table = analysis.table
    panels = {"Payoff": table.payoff}
    for kind, fit in {"additive": analysis.additive, "monotonic": analysis.monotonic}.items():
        title = f"A {kind} fit (upper bound)" if fit.sse.exact is None else f"Best {kind} fit"
        panels[f"{title}\nsquared error {fit.sse.upper:.4g}"] = fit.values
    if learned is not None:
        error = _as_grid("Learned", learned, table) - _as_grid("Payoff", table.payoff, table)
        panels[f"Learned\nsquared error {np.square(error).sum():.4g}"] = learned
    draw_joint_tables(panels, table, path, shared_scale=True)


def fits_heatmap(table: PayoffTable) -> bool:
    shape, half = table.payoff.shape, _row_agents(table)
    return max(math.prod(shape[:half]), math.prod(shape[half:])) <= MAX_SIDE


def draw_chances(axes: Axes, chances: NDArray, table: PayoffTable, top: float) -> AxesImage:
    """A small heatmap of joint probabilities from 0 to `top`, with few ticks, to stand in a row."""
    grid, half = _as_grid("Chances", chances, table), _row_agents(table)
    image = axes.imshow(grid, COLOURS, Normalize(0, top), aspect="auto", interpolation="nearest")
    axes.spines[:].set_color("0.8")
    axes.tick_params(length=0, labelsize=8, labelcolor="0.25")
    if half < table.payoff.ndim:
        _label(axes.xaxis, table.agents[half:], table.actions[half:], FEW_TICKS, 24)
    _label(axes.yaxis, table.agents[:half], table.actions[:half], FEW_TICKS)
    if max(grid.shape) <= MAX_OUTLINED_SIDE:
        _outline(axes, table.optimal.reshape(grid.shape))
    return image


def _row_agents(table: PayoffTable) -> int:
    return (table.payoff.ndim + 1) // 2


def _as_grid(title: str, values: NDArray, table: PayoffTable) -> NDArray[np.float64]:
    shape = table.payoff.shape
    if np.shape(values) != shape:
        raise UsageError(f"Panel {title!r} has shape {np.shape(values)}, but the game {shape}.")
    grid = np.asarray(values, np.float64).reshape(math.prod(shape[: _row_agents(table)]), -1)
    if max(grid.shape) > MAX_SIDE:
        raise UsageError(
            f"The game is too large to draw: its heatmap has {grid.shape[0]:,} rows and "
            f"{grid.shape[1]:,} columns, and the limit is {MAX_SIDE} of each."
        )
    if not np.isfinite(grid).all():
        raise UsageError(f"Panel {title!r} has values that are not finite.")
    return grid


def _figure(
    grids: dict[str, NDArray], table: PayoffTable, shared_scale: bool, outline_modes: bool
) -> Figure:
    shape = next(iter(grids.values())).shape
    across, down = min(len(grids), PANELS_IN_A_ROW), math.ceil(len(grids) / PANELS_IN_A_ROW)
    aspect = float(np.clip(shape[0] / shape[1], 0.4, 1.5))
    width = across * (PANEL_INCHES + (0.3 if shared_scale else 0.9)) + 1.5
    figure = Figure((width, down * (PANEL_INCHES * aspect + 1.6)), layout="compressed")
    outline_modes = outline_modes and max(shape) <= MAX_OUTLINED_SIDE
    half = _row_agents(table)
    common = _scale(np.stack(list(grids.values())))

    for index, (title, grid) in enumerate(grids.items()):
        axes = figure.add_subplot(down, across, index + 1)
        scale = common if shared_scale else _scale(grid)
        image = axes.imshow(grid, COLOURS, scale, aspect="auto", interpolation="nearest")
        axes.set_box_aspect(aspect)
        axes.set_title("\n".join(textwrap.fill(line, 36) for line in title.split("\n")), size=11)
        axes.spines[:].set_color("0.8")
        axes.tick_params(length=0, labelsize=8, labelcolor="0.25")
        _label(axes.xaxis, table.agents[half:], table.actions[half:])
        _label(axes.yaxis, table.agents[:half], table.actions[:half])
        if index % across:
            axes.set(ylabel="", yticks=[])
        _rule(axes, table.payoff.shape[:half], table.payoff.shape[half:])
        if max(shape) <= MAX_ANNOTATED_SIDE:
            _write_values(axes, grid, scale)
        if outline_modes:
            _outline(axes, table.optimal.reshape(shape))
        if not shared_scale or index == len(grids) - 1:
            bar = figure.colorbar(image, axes.inset_axes((1.03, 0, 0.04, 1)))
            bar.ax.tick_params(length=2, labelsize=8, color="0.6", labelcolor="0.25")
            bar.ax.spines[:].set_visible(False)
    if outline_modes:
        key = Rectangle((0, 0), 1, 1, fill=False, edgecolor=OUTLINE, linewidth=1.5)
        figure.legend(
            [key],
            ["optimal joint action"],
            loc="outside lower center",
            frameon=False,
            fontsize=9,
            handlelength=0.8,
        )
    return figure


def _scale(values: NDArray) -> Normalize:
    low, high = float(values.min()), float(values.max())
    # Probabilities start at 0, or a nearly uniform policy would look lopsided.
    if low >= 0 and np.allclose(values.sum((-2, -1)), 1, atol=1e-3):
        low = 0.0
    return Normalize(low, high if high > low else low + (abs(low) or 1))


def _label(
    axis: Axis,
    agents: Sequence[str],
    actions: Sequence[Sequence[str]],
    most: int = MAX_TICKS,
    room: int = 48,
) -> None:
    """Name every row or column if they fit, or else the blocks of the outer agents."""
    counts = [len(names) for names in actions]
    named = len(counts)
    while named > 1 and math.prod(counts[:named]) > most:
        named -= 1
    block = math.prod(counts[named:])
    joints = list(itertools.product(*actions[:named]))
    shown = range(0, len(joints), math.ceil(len(joints) / most))
    gap = "" if all(len(name) == 1 for names in actions for name in names) else ", "
    rest = "…" if named < len(counts) else ""
    labels = [
        gap.join(_short(name, max(28 // named, 6)) for name in joints[at]) + rest for at in shown
    ]
    crowded = isinstance(axis, XAxis) and len("-".join(labels)) > room
    ticks = [(at + 0.5) * block - 0.5 for at in shown]
    axis.set_ticks(ticks, labels, rotation=90 if crowded else 0)
    axis.set_label_text(textwrap.fill(", ".join(_short(name, 24) for name in agents), 40), size=9)


def _short(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def _rule(axes: Axes, rows: Sequence[int], columns: Sequence[int]) -> None:
    """Thin lines between cells, and stronger ones where the outermost agent's action changes."""
    for counts, draw in ((rows, axes.axhline), (columns, axes.axvline)):
        total, block = math.prod(counts), math.prod(counts[1:])
        for edge in range(1, total):
            if block > 1 and edge % block == 0 and counts[0] <= MAX_TICKS:
                draw(edge - 0.5, color="0.7", linewidth=0.8, zorder=2.1)
            elif total <= MAX_OUTLINED_SIDE:
                draw(edge - 0.5, color="white", linewidth=0.6)


def _write_values(axes: Axes, grid: NDArray, scale: Normalize) -> None:
    low, high = scale.inverse(0.0), scale.inverse(1.0)
    # A large offset needs more digits before cells differ.
    digits = 3 + max(int(math.log10(max(abs(low), abs(high)) / (high - low))), 0)
    cleaned = np.where(np.abs(grid) <= TIE * (high - low), 0.0, grid)
    texts = {
        at: f"{float(f'{v:.{digits}g}'):.{max(digits, 5)}g}" for at, v in np.ndenumerate(cleaned)
    }
    size = min(11, 300 / grid.shape[1] / max(map(len, texts.values())))
    for (row, column), text in texts.items():
        colour = "white" if scale(grid[row, column]) > 0.55 else "black"
        axes.text(column, row, text, ha="center", va="center", color=colour, size=size)


def _outline(axes: Axes, optimal: NDArray[np.bool_]) -> None:
    boxes = [Rectangle((column - 0.5, row - 0.5), 1, 1) for row, column in np.argwhere(optimal)]
    width = 2.0 if max(optimal.shape) <= MAX_ANNOTATED_SIDE else 1.0
    outlines = PatchCollection(
        boxes, facecolor="none", edgecolor=OUTLINE, linewidth=width, zorder=3
    )
    outlines.set_clip_on(False)
    axes.add_collection(outlines, autolim=False)

"""Learning curves and final scores, drawn for the page and for papers."""

import textwrap
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, PercentFormatter

from polymode.analysis.curves import Curve, learning_curve
from polymode.analysis.ranking import METRIC_NAMES, Row, Table

# Okabe and Ito's colours for colour-blind readers, without the yellow, which is faint on white.
COLOURS = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"
MARKERS = "osD^vPX"
MAX_CURVES, MAX_SCORED = 2 * len(COLOURS), 40
INCHES = 6.0, 3.6


class Chart(NamedTuple):
    name: str
    caption: str
    figure: Figure


def draw_charts(table: Table) -> Iterator[Chart]:
    metric, rows = table.metric, table.rows[:MAX_CURVES]
    name, shown = METRIC_NAMES[metric], _only(MAX_CURVES, table)
    if scored := [row for row in table.rows if row.seeds][:MAX_SCORED]:
        caption = f"Final {name}: each seed (dots), and the interquartile mean with its interval."
        yield Chart("scores", caption + _only(MAX_SCORED, table), _scores(scored, metric))
    if any(curves := [learning_curve(row._variant, metric) for row in rows]):
        caption = f"Evaluations against steps: the interquartile mean and its interval.{shown}"
        yield Chart("steps", caption, _curves(rows, curves, metric, f"Evaluation {name}", False))
        caption = f"The same, at the median time that a seed took to reach them.{shown}"
        yield Chart("time", caption, _curves(rows, curves, metric, f"Evaluation {name}", True))
    if any(curves := [learning_curve(row._variant, "return", training=True) for row in rows]):
        caption = f"The return of training episodes, exploration included.{shown}"
        yield Chart("training", caption, _curves(rows, curves, "return", "Training return", False))


def _only(limit: int, table: Table) -> str:
    return f" Only the best {limit} are drawn." * (len(table.rows) > limit)


def line_style(rank: int) -> dict[str, Any]:
    """Markers and dashes tell lines apart without their colours, as in print."""
    turn, index = divmod(rank, len(COLOURS))
    return {
        "color": COLOURS[index],
        "marker": MARKERS[index],
        "linestyle": "--" if turn % 2 else "-",
        "markerfacecolor": "white" if turn % 2 else COLOURS[index],
    }


def _curves(
    rows: list[Row], curves: list[Curve | None], metric: str, title: str, by_time: bool
) -> Figure:
    figure, axes = _blank(INCHES[1])
    for rank, (row, curve) in enumerate(zip(rows, curves, strict=True)):
        if curve is None:
            continue
        x, style = curve.seconds if by_time else curve.steps, line_style(rank)
        axes.fill_between(x, curve.low, curve.high, color=style["color"], alpha=0.16, linewidth=0)
        # Staggered markers keep a line in sight where others lie on top of it.
        gap = min(max(len(rows), len(x) // 10), max(len(x) // 2, 1))
        style |= {"markevery": (rank % gap, gap), "markersize": 5}
        axes.plot(x, curve.value, label=_short(row.label), linewidth=1.5, **style)
    axes.set(xlabel="Seconds" if by_time else "Environment steps", ylabel=title, xlim=(0, None))
    if not by_time:
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    _format_scores(axes.yaxis, metric)
    longest = max(len(_short(row.label).split("\n")[0]) for row in rows)
    columns = max(min(70 // (longest + 7), 4), 1)
    legend = figure.legend(loc="outside upper center", ncols=columns, frameon=False, fontsize=9)
    lines = sum(text.get_text().count("\n") + 1 for text in legend.get_texts())
    figure.set_figheight(INCHES[1] + 0.19 * max(lines / columns - 2, 0))
    return figure


def _scores(rows: list[Row], metric: str) -> Figure:
    labels = [_short(row.label) for row in rows]
    lines = max(label.count("\n") + 1 for label in labels)
    figure, axes = _blank(max(0.8 + len(rows) * (0.1 + 0.17 * lines), INCHES[1]))
    for rank, row in enumerate(rows):
        colour, seeds = line_style(rank)["color"], row._variant.scores(metric)
        value, low, high = row.scores[metric]
        if low is not None and high is not None:
            axes.barh(rank, high - low, 0.6, low, color=colour, alpha=0.25)
        axes.vlines(value, rank - 0.35, rank + 0.35, color=colour, linewidth=2)
        spread = np.linspace(-0.25, 0.25, len(seeds) + 2)[1:-1]
        axes.plot(seeds, rank + spread, "o", color=colour, markersize=3.5, alpha=0.75)
    axes.use_sticky_edges = False
    axes.set_yticks(range(len(rows)), labels, fontsize=9)
    axes.set(xlabel=f"Final {METRIC_NAMES[metric]}", ylim=(len(rows) - 0.4, -0.6))
    axes.grid(False, axis="y")
    _format_scores(axes.xaxis, metric)
    return figure


def _blank(height: float) -> tuple[Figure, Axes]:
    figure = Figure((INCHES[0], height), layout="constrained")
    return figure, plain_axes(figure.add_subplot())


def plain_axes(axes: Axes) -> Axes:
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#e4e4e4", linewidth=0.7)
    axes.set_axisbelow(True)
    return axes


def _format_scores(axis: Axis, metric: str) -> None:
    if metric == "win_rate":
        axis.set_major_formatter(PercentFormatter(1))


def _short(label: str) -> str:
    return textwrap.fill(label, 34, max_lines=3, placeholder=" …", break_on_hyphens=False)

"""A claim's learning curves, with a panel for each environment."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, PercentFormatter

from polymode.report.figures.charts import line_style, plain_axes
from polymode.study.claims import Claim
from polymode.study.summaries import Summary
from polymode.study.testbeds import CURVES, FIGURES, TESTBED_OF

CAPTION = "Evaluations against steps: the mean of the seeds, and a band from the worst to the best."


def draw_curves(claim: Claim, summaries: list[Summary]) -> Figure | None:
    """None if no run has a curve of the claim's main figure."""
    name, *methods = claim.glance
    evidence = claim.evidence(run for run in summaries if run.curve and run.label in methods)
    envs = [e for e in claim.needs if evidence.runs(e) and CURVES.get(TESTBED_OF[e]) == name]
    if not envs:
        return None
    columns = 2 if len(envs) == 4 else min(len(envs), 3)
    rows = -(-len(envs) // columns)
    figure = Figure((max(3 * columns, 5), 2.3 * rows + 0.6), layout="constrained")
    lines = {}
    for place, env in enumerate(envs, 1):
        axes = plain_axes(figure.add_subplot(rows, columns, place))
        for method in evidence.methods(env):
            curves = [np.array(run.curve).T for run in evidence.runs(env, method)]
            steps, style = curves[0][0], line_style(methods.index(method))
            scores = np.array([np.interp(steps, *curve) for curve in curves])
            band = scores.min(0), scores.max(0)
            axes.fill_between(steps, *band, color=style["color"], alpha=0.16, linewidth=0)
            (lines[method],) = axes.plot(steps, scores.mean(0), markersize=3.5, **style)
        axes.set_title(env.replace("academy_", "").removesuffix("_with_keeper"), fontsize=10)
        axes.set_xlim(0)
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        if FIGURES[name].is_rate:
            axes.set_ylim(-0.03, 1.03)
            axes.yaxis.set_major_formatter(PercentFormatter(1))
    figure.supxlabel("Environment steps", fontsize=10)
    figure.supylabel(FIGURES[name].heading, fontsize=10)
    figure.legend(lines.values(), lines, loc="outside upper center", ncols=4, frameon=False)
    return figure

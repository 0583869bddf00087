"""A payoff analysis in plain words, for a terminal."""

import math
import textwrap

import numpy as np

from polymode.analysis.payoff import Analysis
from polymode.analysis.payoff.monotonic import MAX_EXACT_CELLS, MAX_EXACT_ORDERINGS
from polymode.analysis.payoff.results import Fit, JointAction
from polymode.analysis.payoff.shared import MAX_ENUMERATED_ACTIONS

WIDTH = 80
LISTED_AGENTS, LISTED_ACTIONS = 4, 8


def describe(analysis: Analysis) -> str:
    sections = {
        "Game": _game(analysis),
        "Optimum (exact)": _optimum(analysis),
        "Value decomposition": [*_igm(analysis), *_fits(analysis)],
        "Shared policy without identities": _shared(analysis),
        "Methods": _methods(analysis),
    }
    return "\n\n".join("\n".join([title, *map(_wrap, body)]) for title, body in sections.items())


def _wrap(paragraph: str) -> str:
    return textwrap.fill(
        paragraph, WIDTH, initial_indent="  ", subsequent_indent="    ", break_on_hyphens=False
    )


def _payoff(analysis: Analysis, value: float) -> str:
    """With enough digits to tell payoffs apart, however large their common offset."""
    spread = float(np.ptp(analysis.table.payoff))
    extra = math.log10(abs(value) / spread) if value and spread else 0
    digits = min(6 + max(math.ceil(extra), 0), 15)
    text = f"{value + 0.0:.{digits}g}"
    looks_optimal = text == f"{analysis.optimal_value:.{digits}g}"
    return f"{value + 0.0:.15g}" if looks_optimal and value != analysis.optimal_value else text


def _joint(analysis: Analysis, joint: JointAction) -> str:
    return f"({', '.join(analysis.labels(joint))})"


def _game(analysis: Analysis) -> list[str]:
    table = analysis.table
    shape = " x ".join(map(str, table.payoff.shape))
    low, high = (_payoff(analysis, float(v)) for v in (table.payoff.min(), table.payoff.max()))
    lines = [f"{len(table.agents)} agents, {shape} actions, payoffs from {low} to {high}."]
    named = list(zip(table.agents, table.actions, strict=True))
    if len(set(table.actions)) == 1:
        named = [(", ".join(table.agents) if len(named) <= LISTED_AGENTS else "All", named[0][1])]
    for agent, actions in named:
        more = ", ..." if len(actions) > LISTED_ACTIONS else ""
        lines.append(f"{agent}: {', '.join(actions[:LISTED_ACTIONS])}{more}")
    return lines


def _optimum(analysis: Analysis) -> list[str]:
    count = f"{analysis.modes:,} modes (best joint actions)" if analysis.modes > 1 else "1 mode"
    lines = [f"The optimal value is {_payoff(analysis, analysis.optimal_value)}, with {count}:"]
    lines += [f"  {_joint(analysis, mode)}" for mode in analysis.first_modes]
    if unlisted := analysis.modes - len(analysis.first_modes):
        lines.append(f"  and {unlisted:,} more")
    return lines


def _igm(analysis: Analysis) -> list[str]:
    if (example := analysis.counterexample) is None:
        return [
            "IGM-representable (exact): the modes are every combination of each agent's best "
            "actions, so agents can choose on their own."
        ]
    return [
        f"Not IGM-representable (exact): {_joint(analysis, example.first)} and "
        f"{_joint(analysis, example.second)} are optimal, so agents that choose on their own may "
        f"mix them into {_joint(analysis, example.mix)}, which pays only "
        f"{_payoff(analysis, float(analysis.table.payoff[example.mix]))}."
    ]


def _fits(analysis: Analysis) -> list[str]:
    return [
        f"Best additive fit (vdn): {_fit(analysis, analysis.additive)}",
        f"Best monotonic fit (qmix): {_fit(analysis, analysis.monotonic)}",
    ]


def _fit(analysis: Analysis, fit: Fit) -> str:
    if (greedy := fit.greedy) is None:
        return (
            f"summed squared error between {fit.sse.lower:.6g} and {fit.sse.upper:.6g} (bounds). "
            f"The exact search takes up to {MAX_EXACT_CELLS} joint actions and "
            f"{MAX_EXACT_ORDERINGS:,} orderings of the agents' actions."
        )
    worst, mean, best = (_payoff(analysis, v) for v in (greedy.worst, greedy.mean, greedy.best))
    if greedy.always_optimal:
        earned = f"{best}, the optimum"
    elif greedy.worst == greedy.best:
        earned = f"only {best}"
    else:
        earned = f"{worst} at worst, {mean} on average and {best} at best"
        earned += f", over {greedy.choices:,} tied choices"
    return f"summed squared error {fit.sse.upper:.6g} (exact). Acting greedily earns {earned}."


def _shared(analysis: Analysis) -> list[str]:
    value = analysis.shared.value
    lower, upper = _payoff(analysis, value.lower), _payoff(analysis, value.upper)
    if analysis.shared.reaches_optimum:
        return [f"It can reach the optimum, {lower} (exact)."]
    if value.exact is not None:
        return [f"It cannot reach the optimum: it earns at most {lower} (exact)."]
    return [
        f"It cannot reach the optimum. The most it can earn is between {lower} and {upper} "
        f"(bounds). The figure is exact for two agents with up to {MAX_ENUMERATED_ACTIONS} "
        "actions, for two actions an agent, and for permutation games."
    ]


def _methods(analysis: Analysis) -> list[str]:
    recommended = analysis.recommended
    lines = [f"Recommended: {', '.join(recommended)}."]
    if analysis.modes > 1:
        lines.append("Use pg-ar to cover every mode, or pg-id or pg-ind to settle on one.")
    else:
        lines.append("Start with pg-id: with one mode, pg-ar has nothing more to cover.")
    additive = analysis.additive.greedy
    if additive and additive.best < analysis.optimal_value and not additive.always_optimal:
        lines.append(
            "The actions that do best beside random teammates are not optimal together, so "
            "policy gradient can stop at a local optimum. Train several seeds."
        )
    if not analysis.shared.reaches_optimum:
        lines.append("Avoid pg-shared: every mode needs the agents to act differently.")
    if not analysis.igm_representable:
        lines.append(
            "Do not rely on value decomposition (vdn, qmix, qplex, pqn, cds, sad) or iql: none "
            "can represent this payoff, though a wrong fit may still pick one mode."
        )
        return lines
    if "vdn" not in recommended:
        lines.append("Avoid vdn, pqn and iql: the best additive fit can pick a worse joint action.")
    if analysis.monotonic.greedy is None:
        lines.append("Whether qmix's best fit acts optimally is not known at this size.")
    elif not analysis.monotonic.acts_optimally:
        lines.append("Avoid qmix: a best monotonic fit can pick a worse joint action.")
    elif "qmix" not in recommended:
        lines.append(
            "qmix is a risk: its best fit acts optimally, but training can settle on the "
            "additive fit's worse ranking of the actions."
        )
    return lines

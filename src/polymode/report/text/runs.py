"""Runs and evaluations in words."""

from typing import TYPE_CHECKING, Any

import numpy as np

from polymode.play.run import Run

if TYPE_CHECKING:
    # It would load SciPy's optimisers before every run.
    from polymode.analysis.learned import LearnedValues

_NOT_BEHAVIOUR = {"env", "method", "steps", "episodes", "seed", "greedy", "return", "win_rate"}
_NOT_BEHAVIOUR |= {"strategy", "partner", "seat"}


def _figure(summary: dict[str, Any], name: str, style: str) -> str:
    value, interval = summary[name], summary.get(f"{name}_ci95")
    text = f"{name.replace('_', ' ')} {'undefined' if value is None else format(value, style)}"
    return (
        f"{text} (95% interval {interval[0]:{style}} to {interval[1]:{style}})"
        if interval
        else text
    )


def _scores(summary: dict[str, Any]) -> list[str]:
    wins = [_figure(summary, "win_rate", ".1%")] if "win_rate" in summary else []
    return [_figure(summary, "return", ".5g"), *wins]


def describe_evaluation(summary: dict[str, Any]) -> str:
    head = (
        f"{summary['method']} on {summary['env']} after {summary['steps']:,} steps: "
        f"{summary['episodes']:,} episodes, {'greedy' if summary['greedy'] else 'sampled'}"
    )
    head += "".join(
        f", {key} {summary[key]}" for key in ("strategy", "partner", "seat") if key in summary
    )
    others = [key for key in summary if key not in _NOT_BEHAVIOUR and not key.endswith("_ci95")]
    return "\n  ".join([head, *_scores(summary), *(_figure(summary, key, ".4g") for key in others)])


def describe_runs(runs: Run | list[Run]) -> str:
    """A line for each finished run, and under it any advice."""
    return "\n".join(
        f"{run.path}: {', '.join(_scores(result['eval']))} "
        f"after {result['steps']:,} steps in {result['seconds']:.0f} s"
        + "".join(f"\n  {line}" for line in (*_modes_found(run, result), *run.advice.values()))
        for run in (runs if isinstance(runs, list) else [runs])
        if (result := run.result)
    )


def _modes_found(run: Run, result: dict[str, Any]) -> list[str]:
    distinct = result.get("distinct")
    if run.method != "discover" or distinct is None:
        return [f"Its episodes follow {distinct} modes."] if distinct and distinct > 1 else []
    if not distinct:
        return ["No strategy clearly beats random play."]
    held = f"{distinct} modes, as strategies 0 to {distinct - 1}"
    held = held if distinct > 1 else "one mode, as strategy 0"
    return [f"It holds {held}. See `polymode modes {run.path}`."]


def describe_learned(learned: "LearnedValues") -> str:
    labels = learned.table.actions
    greedy = ", ".join(labels[agent][action] for agent, action in enumerate(learned.greedy_action))
    table = np.array2string(learned.q_tot, precision=4, threshold=256, prefix="  ")
    return (
        f"What {learned.method} learned\n"
        f"  Its Q_tot has a summed squared error of {learned.sse:.4g}.\n"
        f"  Acting greedily, it plays ({greedy}) and earns {learned.greedy_return:.6g}.\n"
        f"  {table}"
    )

"""Figures with confidence intervals from a set of episodes."""

from typing import Any

import numpy as np

from polymode.play.episodes import Episodes
from polymode.stats import mean_interval, share_interval


def summarise(episodes: Episodes) -> dict[str, Any]:
    returns = episodes.returns
    summary: dict[str, Any] = {
        "return": float(returns.mean()),
        "return_ci95": mean_interval(returns),
        "episodes": len(returns),
        "length": float(episodes.lengths.mean()),
    }
    if episodes.wins is not None:
        summary["win_rate"] = float(episodes.wins.mean())
        summary["win_rate_ci95"] = share_interval(int(episodes.wins.sum()), len(returns))
    for name, parts in episodes.behaviour.items():
        numerator, denominator = (float(part.sum(dtype=np.float64)) for part in parts)
        summary[name] = numerator / denominator if denominator else None
    return summary


def merit(summary: dict[str, Any]) -> tuple[float, float]:
    """What makes one evaluation better than another: wins first, since a return may be shaped."""
    return summary.get("win_rate", 0.0), summary["return"]

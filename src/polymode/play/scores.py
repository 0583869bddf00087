"""Figures with confidence intervals from a set of episodes."""

from typing import Any

import numpy as np
from scipy.special import betaincinv, stdtrit

from polymode.play.episodes import Episodes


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


def mean_interval(values: np.ndarray) -> list[float] | None:
    """Student's 95% interval for the mean. One value gives none."""
    count = len(values)
    if count < 2:
        return None
    margin = stdtrit(count - 1, 0.975) * values.std(ddof=1) / count**0.5
    return [float(values.mean() - margin), float(values.mean() + margin)]


def share_interval(hits: int, count: int) -> list[float]:
    """Clopper and Pearson's 95% interval, which stays honest near 0 and 1."""
    low = betaincinv(hits, count - hits + 1, 0.025) if hits else 0
    high = betaincinv(hits + 1, count - hits, 0.975) if hits < count else 1
    return [float(low), float(high)]


def merit(summary: dict[str, Any]) -> tuple[float, float]:
    """What makes one evaluation better than another: wins first, since a return may be shaped."""
    return summary.get("win_rate", 0.0), summary["return"]

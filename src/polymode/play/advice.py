"""What a finished run's curve says about trying again."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray

from polymode.runs.config import MAX_STEPS, RunConfig

Rows = Sequence[Mapping[str, Any]]
NO_REWARD, STILL_RISING, ONE_MODE, FULL = "no_reward", "still_rising", "one_mode", "full"
# With more of its strategies in use, a `discover` run had few to search with.
NEARLY_ALL = 0.75
# The share of the steps, at the end of a run, in which a rise is sought.
LATE = 0.3
FEWEST_ROWS = 6
CONFIDENCE = 0.99
# As exploration fades, most curves creep up. A rise must be this share of all that was gained.
CREEP = 0.08
SOLVED = 0.95


def advice_for(
    path: Path, config: RunConfig, rows: Rows, offers_shaping: bool = False
) -> dict[str, str]:
    if not any("eval" in row for row in rows):
        return {}
    more = min(4 * config.steps, MAX_STEPS)
    longer = f"`{shlex.join(['polymode', 'resume', str(path), '--steps', str(more)])}`"
    if where := rewardless(rows):
        *others, last = f"more steps ({longer})", *_remedies(config, offers_shaping)
        listed = f"{', '.join(others)} or {last}" if others else last
        return {NO_REWARD: f"No reward was seen in {where}. Try {listed}."}
    if still_rising(rows):
        return {STILL_RISING: f"The return was still rising at the end. Go on with {longer}."}
    distinct, held = rows[-1].get("distinct"), getattr(config.settings, "strategies", None)
    if distinct == 1 and held is None:
        return {
            ONE_MODE: "Its episodes all follow one mode. Either the task has no other, or the run "
            "collapsed: `polymode discover` searches harder."
        }
    if distinct and held and held > 1 and distinct > NEARLY_ALL * held:
        return {
            FULL: f"{distinct} of its {held} strategies are distinct, so the task may have more "
            f"modes. Try `--strategies {min(2 * held, 1024)}`."
        }
    return {}


def rewardless(rows: Rows) -> str | None:
    """Where every return was 0, if anywhere that matters."""
    evaluations = [row["eval"] for row in rows if "eval" in row]
    if any(
        e["return"] or e.get("win_rate") or any(e.get("return_ci95") or ()) for e in evaluations
    ):
        return None
    returns = [row["return"] or 0 for row in rows]
    if not any(returns):
        return "training or evaluation"
    # Where exploring only ever costs, a return of 0 may be the best.
    return "any evaluation, though training met some" if max(returns) > 0 else None


def still_rising(rows: Rows) -> bool:
    """Whether the late training returns climb to a new high, by more than noise and creep."""
    points = np.array([(r["steps"], r["return"]) for r in rows if r["return"] is not None], float)
    evaluated = [row for row in rows if "eval" in row]
    if len(points) < FEWEST_ROWS or evaluated[-1]["eval"].get("win_rate", 0) >= SOLVED:
        return False
    steps, returns = points.T
    count = max(int((steps >= (1 - LATE) * steps[-1]).sum()), FEWEST_ROWS)
    end, gain, margin = _trend(steps[-count:], returns[-count:])
    earlier = returns[: max(len(returns) - count, 1)]
    width = min(len(earlier), 5)
    peak = np.convolve(earlier, np.ones(width) / width, "valid").max()
    least = max(CREEP * (end - earlier.min()), 1e-5 * abs(end))
    # Training returns also rise as ε falls, which evaluations do not see.
    before = [row["eval"]["return"] for row in evaluated if row["steps"] <= steps[-count]]
    confirmed = not before or evaluated[-1]["eval"]["return"] > before[-1]
    climbing = min(gain - margin, end - peak) > least
    # A line fits badly where learning has only just begun.
    leap = returns[-3:].min() - earlier.max() > np.ptp(earlier) and len(earlier) >= FEWEST_ROWS
    taking_off = leap and returns[-3:].mean() - returns[-6:-3].mean() > least
    return bool(confirmed and (climbing or taking_off))


def _trend(steps: NDArray, returns: NDArray) -> tuple[float, float, float]:
    """A straight line's last value, its gain from first to last, and that gain's margin of error.

    Neighbouring rows err alike, so they count as fewer independent ones, as in an AR(1) process.
    """
    count, time = len(steps), (steps - steps.mean()) / np.ptp(steps)
    gain = time @ returns / (time @ time)
    errors = returns - returns.mean() - gain * time
    squares = errors @ errors
    alike = errors[1:] @ errors[:-1] / squares if squares else 0.0
    # Few rows, with a line taken out, understate the correlation by about this much.
    alike = np.clip(alike + (2 + 4 * alike) / count, 0, 0.8)
    variance = squares / (count - 2) / (time @ time) * (1 + alike) / (1 - alike)
    margin = scipy.special.stdtrit(count - 2, CONFIDENCE) * variance**0.5
    return returns.mean() + gain * time[-1], gain, margin


def _remedies(config: RunConfig, offers_shaping: bool) -> list[str]:
    settings, remedies = config.settings, []
    if weight := config.environment.options.get("shaped_reward"):
        remedies.append(f"a stronger shaped reward (`--set shaped_reward={2 * weight:g}`)")
    elif offers_shaping:
        remedies.append("the task's shaped reward (`--set shaped_reward=1`)")
    if isinstance(entropy := getattr(settings, "entropy", None), float):
        remedies.append(f"more entropy (`--set entropy={3 * entropy or 0.01:.3g}`)")
    elif isinstance(decay := getattr(settings, "epsilon_decay", None), float) and decay < 1:
        remedies.append(f"longer exploration (`--set epsilon_decay={min(2 * decay, 1):.3g}`)")
    return remedies

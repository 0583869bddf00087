"""Figures that know whether they are exact."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polymode.stats import mean_interval, share_interval


@dataclass(frozen=True)
class Measure:
    value: float
    # The 95% interval of an estimate. An exact figure has none.
    ci95: tuple[float, float] | None = None

    @property
    def exact(self) -> bool:
        return self.ci95 is None

    @property
    def bounds(self) -> tuple[float, float]:
        return self.ci95 or (self.value, self.value)

    def as_dict(self) -> dict[str, Any]:
        return {"value": self.value, "exact": self.exact, "ci95": self.ci95 and list(self.ci95)}


def mean_of(values: NDArray) -> Measure:
    interval = mean_interval(values.astype(np.float64))
    assert interval is not None
    return Measure(float(values.mean(dtype=np.float64)), (interval[0], interval[1]))


def share_of(flags: NDArray[np.bool_]) -> Measure:
    low, high = share_interval(int(flags.sum()), len(flags))
    return Measure(float(flags.mean()), (low, high))


def ratio_of(numerators: NDArray, denominators: NDArray) -> Measure:
    """The ratio of two sums over episodes. Unless it is a share, by the delta method."""
    if (denominators == 1).all() and np.isin(numerators, (0, 1)).all():
        return share_of(numerators == 1)
    size = denominators.mean(dtype=np.float64)
    ratio = numerators.mean(dtype=np.float64) / size
    return mean_of(ratio + (numerators - ratio * denominators) / size)

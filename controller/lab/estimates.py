"""Means, and how far to trust them."""

from collections.abc import Sequence
from math import sqrt
from statistics import NormalDist, fmean, stdev
from typing import NamedTuple

# Student's t at 95%, by degrees of freedom from 1.
_T_95 = (12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262)
_Z_95 = NormalDist().inv_cdf(0.975)


class Estimate(NamedTuple):
    mean: float
    #: Half the width of the 95% confidence interval. None for a single value.
    margin: float | None

    def __str__(self) -> str:
        return f"{self.mean:,.5g}" + ("" if self.margin is None else f" ± {self.margin:,.3g}")


def estimate(values: Sequence[float]) -> Estimate:
    if len(values) < 2:
        return Estimate(values[0], None)
    return Estimate(fmean(values), _t_95(len(values) - 1) * stdev(values) / sqrt(len(values)))


def _t_95(freedom: int) -> float:
    if freedom <= len(_T_95):
        return _T_95[freedom - 1]
    z = _Z_95  # Abramowitz and Stegun, 26.7.5.
    return z + (z**3 + z) / (4 * freedom) + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * freedom**2)

"""Intervals over seeds."""

import math

import numpy as np
from numpy.typing import ArrayLike

from bcofast.core.checks import Floats

CONFIDENCE = 0.95


def _errors_wide(seeds: int) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(seeds - 1, (1 + CONFIDENCE) / 2))


def mean_interval(samples: ArrayLike) -> tuple[Floats, Floats, Floats]:
    """The mean over the first axis, and Student's interval for it, which is NaN for one sample."""
    values = np.asarray(samples, float)
    n, mean = len(values), values.mean(axis=0)
    with np.errstate(invalid="ignore"):
        half = _errors_wide(n) * values.std(axis=0, ddof=1) / math.sqrt(n) if n > 1 else math.nan
        return mean, mean - half, mean + half


def slope_interval(sizes: ArrayLike, regrets: ArrayLike) -> tuple[float, float, float]:
    """The slope of log mean regret against log size, from a row of regrets for each seed.

    The interval is the jackknife's, as one seed's runs share their noise. A mean that is not
    positive gives NaN.
    """
    x, values = np.log(np.asarray(sizes, float)), np.asarray(regrets, float)
    x, n = x - x.mean(), len(values)

    def fit(means: Floats) -> Floats:
        return np.asarray(np.log(np.where(means > 0, means, np.nan)) @ x / (x @ x))

    slope, half = float(fit(values.mean(axis=0))), math.nan
    if n > 1:
        left_out = fit((values.sum(axis=0) - values) / (n - 1))
        half = _errors_wide(n) * math.sqrt((n - 1) * left_out.var())
    return slope, slope - half, slope + half

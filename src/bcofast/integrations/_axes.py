"""An Optuna distribution as a `Tuner`'s parameter."""

import contextlib
import math
from typing import Any

import numpy as np
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from bcofast.tuning import Choice, Integer, Real
from bcofast.tuning.parameters import Range

#: How far from the middle a scattered first value may lie, as a share of its range.
SCATTER = 0.15


class Axis:
    """Translates between Optuna's *values* and the tuner's *settings*.

    A category's setting is its index. A number's is the number, or else its share of the way
    through its range: if the range `moves` from trial to trial, or is past a `Tuner`'s limits.
    """

    def __init__(self, distribution: BaseDistribution, moves: bool) -> None:
        self.parameter: Range | Choice = Real(0, 1)
        self.is_share = True
        if isinstance(distribution, CategoricalDistribution):
            self.parameter, self.is_share = Choice(range(len(distribution.choices))), False
        elif not moves:
            numbers = _numbers(distribution)
            kind: Any = Integer if isinstance(numbers, IntDistribution) else Real
            with contextlib.suppress(ValueError):
                self.parameter = kind(numbers.low, numbers.high, log=numbers.log, step=numbers.step)
                self.is_share = False
        self.first_setting = self.setting(first_value(distribution), distribution) or 0

    def setting(self, value: Any, distribution: BaseDistribution) -> float | None:
        """None if the tuner has no such setting, as for an enqueued value that is out of range."""
        setting = distribution.to_internal_repr(value)
        if self.is_share:
            low, high, scaled = _scaled(_numbers(distribution), setting)
            setting = (scaled - low) / (high - low) if low < high else 0.5
        try:
            self.parameter._position(setting, "value")
        except ValueError:
            return None
        return setting

    def value(self, setting: float, distribution: BaseDistribution) -> Any:
        if isinstance(distribution, CategoricalDistribution):
            return distribution.choices[int(setting)]
        numbers = _numbers(distribution)
        return _at_share(setting, numbers) if self.is_share else _nearest(setting, numbers)


def first_value(distribution: BaseDistribution) -> Any:
    """The middle of a range, or the first category."""
    if isinstance(distribution, CategoricalDistribution):
        return distribution.choices[0]
    return _at_share(0.5, _numbers(distribution))


def scattered_value(distribution: BaseDistribution, random: np.random.Generator) -> Any:
    """A value near the middle of a range, or any category."""
    if isinstance(distribution, CategoricalDistribution):
        return distribution.choices[random.integers(len(distribution.choices))]
    return _at_share(0.5 + random.uniform(-SCATTER, SCATTER), _numbers(distribution))


def _numbers(distribution: BaseDistribution) -> FloatDistribution | IntDistribution:
    if not isinstance(distribution, FloatDistribution | IntDistribution):
        raise TypeError(f"expected a range of floats or integers, not {distribution}")
    if not math.isfinite(distribution.high - distribution.low):
        raise ValueError(f"a range must be finite, and {distribution} is not")
    return distribution


def _scaled(numbers: FloatDistribution | IntDistribution, *values: float) -> list[float]:
    """The range's ends, and then the values, on its scale."""
    return [math.log(x) if numbers.log else x for x in (numbers.low, numbers.high, *values)]


def _at_share(share: float, numbers: FloatDistribution | IntDistribution) -> float:
    low, high = _scaled(numbers)
    scaled = low + share * (high - low)
    return _nearest(math.exp(scaled) if numbers.log else scaled, numbers)


def _nearest(value: float, numbers: FloatDistribution | IntDistribution) -> float:
    if numbers.step is not None:
        stepped = numbers.low + round((value - numbers.low) / numbers.step) * numbers.step
        # The tuner's 0.3 is neater than 3 * 0.1.
        if isinstance(stepped, int) or abs(stepped - value) > 1e-9 * numbers.step:
            value = stepped
    return min(max(value, numbers.low), numbers.high)

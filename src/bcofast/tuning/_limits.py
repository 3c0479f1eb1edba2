"""Limits on measured quantities: their text, and the upper bounds that the learner keeps.

A lower limit becomes an upper one on the negated quantity. Nothing is shifted or scaled, since the
learner may model a positive quantity's logarithm.
"""

import math
from collections.abc import Collection, Iterable, Mapping, Set
from fractions import Fraction
from itertools import islice, product
from typing import Any, NamedTuple

from bcofast.core.checks import LARGEST, Floats
from bcofast.tuning._learner import checked_number
from bcofast.tuning._text import Comparison, Reader, Sum, suggestion

MAX_LIMITS = 32


class Limit(NamedTuple):
    """The mean of sign * name is at most `bound`."""

    name: str
    sign: float
    bound: float
    text: str


class Limits:
    """`each` is in the learner's order. `names` has each measured quantity once."""

    def __init__(
        self,
        texts: str | Iterable[str] | None,
        parameters: Mapping[str, Any],
        features: Collection[str],
    ) -> None:
        self.texts, reader = _checked_texts(texts), _LimitReader(parameters, features)
        self.each = [_limit(found) for text in self.texts for found in reader.comparisons(text)]
        if len(self.each) > MAX_LIMITS:
            raise ValueError(f"there are over {MAX_LIMITS} limits, counting each side of a chain")
        for upper, lower in product(self.each, repeat=2):
            if upper.name == lower.name and upper.sign > lower.sign and upper.bound <= -lower.bound:
                named = " and ".join(dict.fromkeys([repr(lower.text), repr(upper.text)]))
                raise ValueError(
                    f"the limits contradict each other: {named} would leave no room for the mean "
                    f"of {upper.name!r}. The lower limit must be below the upper one."
                )
        self.names = tuple(dict.fromkeys(limit.name for limit in self.each))
        self.bounds = [limit.bound for limit in self.each]

    def read(
        self, measured: Any, is_needed: bool, earlier: Collection[str] | None = None
    ) -> dict[str, float]:
        """A value for each of `names`. One that is absent, and is not needed, is NaN.

        A trial that was asked under limits on the `earlier` names may have those too, and needs
        no others.
        """
        names = needed = self.names
        if earlier is not None:
            names = tuple(dict.fromkeys([*names, *earlier]))
            needed = tuple(name for name in needed if name in earlier)
        if measured is None:
            if is_needed and needed:
                raise TypeError(f"tell needs measured=, with a value for {list(needed)}")
            return dict.fromkeys(names, math.nan)
        if not names:
            raise TypeError(
                "this tuner takes no measurements; give it limits, as in "
                'Tuner(..., limits=["p99 <= 250"])'
            )
        if hasattr(type(measured), "_asdict"):
            measured = measured._asdict()
        if not hasattr(measured, "keys"):
            raise TypeError(
                f"measured must be a mapping or a pandas row with {list(self.names)}, "
                f"not {type(measured).__name__}"
            )
        keys = list(measured.keys())
        for key in keys:
            if key not in names:
                hint = suggestion(str(key), self.names) or f"; they are on {list(self.names)}"
                raise ValueError(f"measured has {key!r}, which is in none of the limits{hint}")
        values = dict.fromkeys(names, math.nan)
        for name in names:
            if name in keys:
                values[name] = self._value(measured[name], name)
            elif is_needed and name in needed:
                raise ValueError(f"measured lacks {name!r}; give NaN if that measurement failed")
        return values

    def _value(self, given: Any, name: str) -> float:
        if given is None:
            raise TypeError(f"the measurement {name!r} is None; give NaN if it failed")
        try:
            value = checked_number(given, f"the measurement {name!r}")
        except OverflowError, ValueError:
            raise ValueError(f"the measurement {name!r} does not fit a float") from None
        if math.isinf(value) and {e.sign * value for e in self.each if e.name == name} == {
            -math.inf
        }:
            raise ValueError(
                f"the measurement {name!r} is {value}, which is infinitely good; give a finite "
                "value, or NaN if it failed"
            )
        return value

    def signed(self, values: Mapping[str, float]) -> list[float]:
        """What the learner is told."""
        return [limit.sign * values[limit.name] for limit in self.each]

    def breached(self, estimates: Floats) -> list[str]:
        """The texts of the limits beyond which the learner's whole interval lies."""
        pairs = zip(self.each, estimates[:, 1], strict=True)
        return list(dict.fromkeys(limit.text for limit, low in pairs if low > limit.bound))

    def named(self, estimates: Floats) -> dict[str, tuple[float, float, float]]:
        """The learner's rows of (estimate, low, high), by name and in the user's signs."""
        found = dict.fromkeys(self.names, (math.nan,) * 3)
        pairs = zip(self.each, estimates.tolist(), strict=True)
        # Each limit has its own model. Of several on one name, that with the least slack is kept.
        for limit, row in sorted(pairs, key=lambda pair: pair[1][0] - pair[0].bound):
            mean, low, high = row
            found[limit.name] = (mean, low, high) if limit.sign > 0 else (-mean, -high, -low)
        return found


def _checked_texts(texts: str | Iterable[str] | None) -> tuple[str, ...]:
    if texts is None or isinstance(texts, str):
        return () if texts is None else (texts,)
    if isinstance(texts, Mapping) or not isinstance(texts, Iterable):
        raise TypeError(f'limits must be a list such as ["p99 <= 250"], not {texts!r:.60}')
    found = tuple(islice(texts, MAX_LIMITS + 1))
    # A set's order differs from one process to the next.
    return tuple(sorted(found, key=str)) if isinstance(texts, Set) else found


def _limit(comparison: Comparison) -> Limit:
    ((name, weight),) = comparison.weights.items()
    sign = 1.0 if weight > 0 else -1.0
    return Limit(name, sign, float(comparison.limit / abs(weight)), comparison.text)


class _LimitReader(Reader):
    KIND, EXAMPLE = "limit", "p99 <= 250"
    # A limit has one name, so error-rate is no difference, and req/s is no quotient.
    NAME = rf"{Reader.NAME}(?:-\w[\w.]*|/{Reader.NAME})*"
    FORM = f'it must compare one measured name with a number, as in "{EXAMPLE}"'
    LONE_EQUALS = 'a mean cannot be held at one value; give a band, as in "0.4 <= load <= 0.7"'
    NUMBER_BEFORE_NAME = "write a number without its unit"

    def __init__(self, parameters: Mapping[str, Any], features: Collection[str]) -> None:
        super().__init__(parameters)
        self.features = features

    def name_pattern(self, text: str) -> str:
        return self.NAME  # so that db-latency is one name, even beside a parameter named db

    def parse(self, text: str) -> list[Comparison]:
        found = super().parse(text)
        for comparison in found:
            names = list(comparison.weights)
            if comparison.relation == "==":
                raise ValueError(self.LONE_EQUALS)
            if not names:
                raise ValueError(f"nothing in it is measured; {self.FORM}")
            if len(names) > 1:
                raise ValueError(
                    f"it has both {names[0]!r} and {names[1]!r}; {self.FORM}. To limit a sum or a "
                    "difference, measure that under a name of its own."
                )
            if abs(comparison.limit / comparison.weights[names[0]]) > LARGEST:
                raise ValueError(f"its bound must be at most {LARGEST:g} in size")
        return found

    def read_name(self, name: str) -> Sum:
        if name in self.parameters or {*name.split("-")} <= self.parameters.keys():
            raise ValueError(
                f"{name!r} is a parameter, which is not measured. A rule about parameters belongs "
                "in constraints=, and a limit compares a measured name with a number."
            )
        if name in self.features:
            raise ValueError(
                f"{name!r} is a feature of the context, which no trial can change. To limit what "
                "is measured after a trial, give that another name."
            )
        return {None: Fraction(0), name: Fraction(1)}

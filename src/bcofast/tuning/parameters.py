"""The kinds of parameter."""

import json
import math
import numbers
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NoReturn

import numpy as np

from bcofast.core.checks import LARGEST, count, positive

#: Whole numbers up to this size, and their differences, are exact as floats.
LARGEST_INTEGER = 10**15
MAX_CHOICES = 1_000
#: A value this close to a step, in steps, was meant to be on it.
ON_STEP = Fraction(1, 10**9)


def fraction(value: float) -> Fraction:
    """The number that was meant: 1/10 for 0.1, and 1/3 for the float nearest to it."""
    simple = Fraction(value).limit_denominator(10**6)
    return simple if isinstance(value, int) or float(simple) == value else Fraction(repr(value))


def json_text(value: Any, name: str) -> str:
    """A JSON value as text, which also tells True from 1. Anything else is refused."""
    try:
        text = json.dumps(value, sort_keys=True)
        if json.loads(text) == value:
            return text
    except TypeError, ValueError, RecursionError:
        pass
    raise TypeError(
        f"{name} must be a string, number, boolean or None, or a list or dict of those, so that it "
        f"can be saved; {value!r} is not. Use a name for it, and look the name up."
    )


def plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


class Parameter:
    """What is tuned. It is in a trial only `when` that condition holds, if there is one."""

    when: str | None = None

    def _set_condition(self, when: str | None) -> None:
        if when is not None and not (isinstance(when, str) and when.strip()):
            raise TypeError(f"when must be text, such as \"policy == 'lfu'\", not {when!r}")
        self.when = when

    def _position(self, value: Any, name: str) -> float:
        raise NotImplementedError


@dataclass(init=False, repr=False)
class Range(Parameter):
    """What `Real` and `Integer` share.

    Attributes
    ----------
    low, high, log, step, start, max_step, when
        The arguments.
    """

    low: float
    high: float
    log: bool
    step: float | None
    start: float | None
    max_step: float | None = None  # the default serves pickles that have none
    when: str | None = None

    def __init__(
        self,
        low: float,
        high: float,
        log: bool,
        step: float | None,
        start: float | None,
        max_step: float | None,
        when: str | None,
    ) -> None:
        self._set_condition(when)
        self.low, self.high = self._end(low, "low", -math.inf), self._end(high, "high", math.inf)
        if self.low > self.high:
            raise ValueError(f"low={low} is above high={high}")
        if not isinstance(log, bool | np.bool_):
            raise TypeError(f"log must be true or false, not {log!r}")
        self.log = bool(log)
        is_all_positive = (self.low, self.high) == (0, math.inf) and step is None
        if self.log and self.low <= 0 and not is_all_positive:
            raise ValueError(f"a log scale needs low > 0, not low={low}")
        self.step = None if step is None else self._number(step, "step")
        if self.step is not None and not self.step > 0:
            raise ValueError(f"step must be positive, not {step}")
        self.start = None if start is None else self._number(start, "start")
        if self.step and self._size / self.step > LARGEST_INTEGER:
            raise ValueError(f"step={step} is too fine for numbers of this size; leave it out")
        if self.start is not None:
            self._position(self.start, "start")
        self.max_step = None if max_step is None else self._step_limit(max_step)

    def _end(self, value: float, name: str, absent: float) -> float:
        is_absent = isinstance(value, numbers.Real) and value == absent
        return absent if is_absent else self._number(value, name)

    def _step_limit(self, value: float) -> float:
        if isinstance(value, bool):
            raise TypeError(f"max_step must be a number, not {value!r}")
        limit = positive(value, "max_step")
        if self.log and limit <= 1:
            raise ValueError(f"on a log scale max_step is a factor, so it must be above 1: {value}")
        if not self.log and self.step and limit < self.step:
            raise ValueError(
                f"max_step={value} is less than step={self.step}, so the value could never change"
            )
        return int(limit) if isinstance(self, Integer) and limit.is_integer() else limit

    def _number(self, value: float, name: str) -> float:
        if isinstance(value, bool) or not isinstance(value, numbers.Real):
            raise TypeError(f"{name} must be a number, not {value!r}")
        if not abs(value) <= LARGEST:
            raise ValueError(f"{name} must be finite (at most {LARGEST:g} in size), not {value}")
        return float(value)

    @property
    def _is_open(self) -> tuple[bool, bool]:
        """Whether the range has no end below, and above. A log scale never reaches zero."""
        return self.low == (0 if self.log else -math.inf), self.high == math.inf

    @property
    def _size(self) -> float:
        """The largest magnitude among the finite ends, and an open range's start."""
        start = (self.start or 0) * any(self._is_open)
        return max(abs(x) for x in (self.low, self.high, start) if math.isfinite(x))

    @property
    def _extremes(self) -> tuple[float, float]:
        """`low` and `high`, with the furthest value that can be played in place of an open end."""
        most = LARGEST if self.step is None else min(LARGEST, self.step * LARGEST_INTEGER)
        most = LARGEST_INTEGER if isinstance(self, Integer) else max(most, self._size)
        below, above = self._is_open
        return (
            1 / most if self.log else -most
        ) if below else self.low, most if above else self.high

    @property
    def _origin(self) -> float:
        """The value from which steps are counted."""
        return self.low if self.low > -math.inf else self.start or 0

    @property
    def _line(self) -> tuple[Fraction, Fraction]:
        """(a, b), where the value is a + b * position. A stepped range's positions are whole."""
        if self.step is None:
            return Fraction(0), Fraction(1)
        return fraction(self._origin), fraction(self.step)

    @property
    def _ends(self) -> tuple[float, float]:
        """The first and last positions, which are finite."""
        low, high = self._extremes
        if self.step is None:
            return low, high
        return math.ceil(self._steps_to(low)), math.floor(self._steps_to(high) + ON_STEP)

    def _steps_to(self, value: float) -> Fraction:
        origin, step = self._line
        return (fraction(value) - origin) / step

    def _position(self, value: float, name: str) -> float:
        value = self._number(value, name)
        for low, high in (self.low, self.high), self._extremes:
            if not low <= value <= high:
                raise ValueError(f"{name}={value} is outside the range from {low} to {high}")
        if self.step is None:
            return value
        steps = self._steps_to(value)
        if abs(steps - round(steps)) > ON_STEP:
            raise ValueError(f"{name}={value} is not {self._origin} plus a multiple of {self.step}")
        return round(steps)

    def __repr__(self) -> str:
        usual_step = 1 if isinstance(self, Integer) else None
        options: list[tuple[str, Any, Any]] = [
            ("log", self.log, False),
            ("step", self.step, usual_step),
        ]
        options += [("start", self.start, None), ("max_step", self.max_step, None)]
        options += [("when", self.when, None)]
        given = "".join(f", {name}={value!r}" for name, value, usual in options if value != usual)
        return f"{type(self).__name__}({self.low}, {self.high}{given})"


class Real(Range):
    """A float from `low` to `high`, both included.

    Parameters
    ----------
    low, high : float
        If they are equal, the parameter is fixed. Either may be infinite, if there is a `start`.
    log : bool
        Search on a log scale, for a value whose ratios matter more than its differences. It needs
        `low` > 0, except that from 0 to infinity means all positive values.
    step : float, optional
        Allow only `low` plus multiples of this; or `start` plus multiples, if `low` is infinite.
    start : float, optional
        The first value to try, such as today's setting; the middle by default.
    max_step : float, optional
        The most by which a trial differs from the one before. On a log scale it is a factor.
    when : str, optional
        A condition on other parameters, such as ``"policy == 'lfu'"``. A trial has this parameter
        only where it holds.
    """

    def __init__(
        self,
        low: float,
        high: float,
        *,
        log: bool = False,
        step: float | None = None,
        start: float | None = None,
        max_step: float | None = None,
        when: str | None = None,
    ) -> None:
        super().__init__(low, high, log, step, start, max_step, when)


class Integer(Range):
    """An int from `low` to `high`, both included.

    Parameters
    ----------
    low, high : int
        At most 1e15 in size. If they are equal, the parameter is fixed. Either may be infinite, if
        there is a `start`.
    log : bool
        Search on a log scale.
    step : int
        Allow only `low` plus multiples of this; or `start` plus multiples, if `low` is infinite.
    start : int, optional
        The first value to try; the middle by default.
    max_step : float, optional
        The most by which a trial differs from the one before. On a log scale it is a factor.
    when : str, optional
        A condition on other parameters, such as ``"policy == 'lfu'"``. A trial has this parameter
        only where it holds.
    """

    def __init__(
        self,
        low: float,
        high: float,
        *,
        log: bool = False,
        step: int = 1,
        start: int | None = None,
        max_step: float | None = None,
        when: str | None = None,
    ) -> None:
        super().__init__(low, high, log, self._number(step, "step"), start, max_step, when)

    def _number(self, value: float, name: str) -> int:
        return count(value, name, least=-LARGEST_INTEGER, most=LARGEST_INTEGER)


class Listed(Parameter):
    """What `Choice` and `Ordered` share.

    Attributes
    ----------
    values, start, when
        The arguments.
    """

    values: list[Any]
    start: Any
    _has_start = True

    def __init__(self, values: Iterable[Any], start: Any, when: str | None) -> None:
        # A set's order changes from one process to the next, and so would the trials.
        if isinstance(values, str | bytes | Set | Mapping) or not isinstance(values, Iterable):
            raise TypeError(f"values must be a list, not {type(values).__name__}")
        self.values = [plain(x) for x, _ in zip(values, range(MAX_CHOICES + 1), strict=False)]
        if not 0 < len(self.values) <= MAX_CHOICES:
            raise ValueError(f"{type(self).__name__} needs from 1 to {MAX_CHOICES:,} values")
        self._texts = [json_text(value, "a choice") for value in self.values]
        for index, text in enumerate(self._texts):
            if self._texts.index(text) < index:
                raise ValueError(f"the choice {self.values[index]!r} is listed twice")
        self._set_condition(when)
        self._has_start = start is not ...
        self.start = self.values[self._position(start, "start")] if self._has_start else None

    def _index(self, value: Any, name: str = "a value") -> int | None:
        text = json_text(plain(value), name)
        if text in self._texts:
            return self._texts.index(text)
        return self.values.index(value) if value in self.values else None  # 2 for 2.0

    def _position(self, value: Any, name: str) -> int:
        if (index := self._index(value, name)) is None:
            raise ValueError(f"{name}={value!r} is not one of {self.values}")
        return index

    def _options(self) -> dict[str, Any]:
        """The keyword arguments that were given."""
        start = {"start": self.start} if self._has_start else {}
        return start | ({"when": self.when} if self.when else {})

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and repr(self) == repr(other)

    def __repr__(self) -> str:
        given = "".join(f", {name}={value!r}" for name, value in self._shown().items())
        return f"{type(self).__name__}({self.values}{given})"

    def _shown(self) -> dict[str, Any]:
        return self._options()


class Choice(Listed):
    """One of several values that have no order.

    Parameters
    ----------
    values : list
        Up to 1,000 different JSON values: strings, numbers, booleans, None, lists or dicts.
    start : optional
        The first value to try; the first of `values` by default, if the constraints allow that.
    when : str, optional
        A condition on other parameters, such as ``"policy == 'lfu'"``. A trial has this parameter
        only where it holds.
    """

    def __init__(self, values: Iterable[Any], *, start: Any = ..., when: str | None = None) -> None:
        super().__init__(values, start, when)
        if not self._has_start:
            self.start = self.values[0]

    def _options(self) -> dict[str, Any]:
        return super()._options() | ({} if self.start is self.values[0] else {"start": self.start})

    def _shown(self) -> dict[str, Any]:
        is_usual = self.start is self.values[0]
        return {name: x for name, x in self._options().items() if name != "start" or not is_usual}


class Ordered(Listed):
    """One of several values in an order, such as powers of two, or "low", "medium" and "high".

    Neighbours in the list are taken to give similar losses, however far apart their values are.

    Parameters
    ----------
    values : list
        Up to 1,000 different JSON values. If all are numbers, constraints may compute with them.
    start : optional
        The first value to try; the middle one by default.
    max_step : int, optional
        The most places in the list by which a trial differs from the one before.
    when : str, optional
        A condition on other parameters, such as ``"policy == 'lfu'"``. A trial has this parameter
        only where it holds.
    """

    def __init__(
        self,
        values: Iterable[Any],
        *,
        start: Any = ...,
        max_step: int | None = None,
        when: str | None = None,
    ) -> None:
        super().__init__(values, start, when)
        self.max_step = None if max_step is None else count(max_step, "max_step", least=1)

    @property
    def _is_numeric(self) -> bool:
        return all(type(x) in (int, float) and abs(x) <= LARGEST for x in self.values)

    @property
    def _places(self) -> Integer:
        """The index into the values, which is what is tuned."""
        start = self._position(self.start, "start") if self._has_start else None
        return Integer(0, len(self.values) - 1, start=start, max_step=self.max_step, when=self.when)

    def _options(self) -> dict[str, Any]:
        return super()._options() | ({"max_step": self.max_step} if self.max_step else {})


def describe(parameter: Any) -> dict[str, Any]:
    """A parameter, or a fixed value, as JSON."""
    if isinstance(parameter, Listed):
        kind = "ordered" if isinstance(parameter, Ordered) else "choice"
        return {"type": kind, "values": parameter.values, **parameter._options()}
    if isinstance(parameter, Range):
        return {"type": "integer" if isinstance(parameter, Integer) else "real", **vars(parameter)}
    return {"type": "fixed", "value": parameter}


def from_description(type: str, **arguments: Any) -> Any:
    kinds: dict[str, Any] = {"choice": Choice, "integer": Integer, "ordered": Ordered, "real": Real}
    return arguments["value"] if type == "fixed" else kinds[type](**arguments)


class ReadOnlyParameters(dict[str, Any]):
    """A dict that refuses changes, since they would not reach the tuner."""

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError(
            "a tuner's parameters cannot be changed in place; "
            "use tuner.revised(tuner.parameters | {name: parameter})"
        )

    __setitem__ = __delitem__ = __ior__ = _refuse
    clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (dict(self),)

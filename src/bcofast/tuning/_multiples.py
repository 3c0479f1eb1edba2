"""A constraint such as ``size % 4096 == 0`` is a step, which the learner can plan for."""

import math
from fractions import Fraction
from typing import Any, NamedTuple

from bcofast.tuning.parameters import Integer, Range, fraction


class Multiple(NamedTuple):
    """The parameter leaves this remainder, as the constraint's `text` demands."""

    name: str
    modulus: Fraction
    remainder: Fraction
    text: str


def narrowed(parameter: Range, multiple: Multiple) -> Range:
    """The parameter with only those values.

    It stays as it is if that leaves none or excludes its start, so that the constraint is named.
    """
    if (line := _common_line(parameter, multiple)) is None:
        return parameter
    origin, step = line
    if parameter.start is not None and (fraction(parameter.start) - origin) % step:
        return parameter
    number = int if isinstance(parameter, Integer) else float
    low = parameter.low
    if low > -math.inf:
        least = fraction(low) + (origin - fraction(low)) % step
        low = number(least or step * parameter.log)  # a log scale leaves out zero
    if low > parameter.high:
        return parameter
    options: dict[str, Any] = vars(parameter) | {"low": low, "step": number(step)}
    try:
        return type(parameter)(**options)
    except ValueError as error:
        raise ValueError(f"{multiple.name!r}, under {multiple.text!r}: {error}") from None


def _common_line(parameter: Range, multiple: Multiple) -> tuple[Fraction, Fraction] | None:
    """One value and the spacing of all, by the Chinese remainder theorem."""
    if parameter.step is None:
        return multiple.remainder, multiple.modulus
    origin, step = parameter._line
    ratio, wanted = step / multiple.modulus, (multiple.remainder - origin) / multiple.modulus
    if (residue := wanted * ratio.denominator).denominator > 1:
        return None
    steps = residue.numerator * pow(ratio.numerator, -1, ratio.denominator)
    return origin + steps * step, step * ratio.denominator

"""Named parameters and their constraints, as the numbers that a learner works with.

A numeric parameter has a *value*, which the user sees; a *position*, which is the value, or the
number of steps if it has a step; and a *coordinate*, which is the position, or the value's
logarithm on a log scale. A choice's position is its index, and its coordinates are a simplex. An
`Ordered` is an integer index, and counts as a numeric parameter.
"""

import copy
import json
import math
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from bcofast.adaptive.frame import start_hints
from bcofast.core.checks import LARGEST, Floats
from bcofast.sets import Box, ConvexSet
from bcofast.sets.base import Point
from bcofast.storage.archive import Tree
from bcofast.storage.saveable import Given, from_tree, to_tree
from bcofast.tuning._codec import Codec
from bcofast.tuning._formulas import Conditions, Formulas
from bcofast.tuning._grid import Grid
from bcofast.tuning._logic import Logic
from bcofast.tuning._multiples import narrowed
from bcofast.tuning._program import Program, polytope
from bcofast.tuning._rules import Rules
from bcofast.tuning._text import Comparison
from bcofast.tuning.parameters import (
    Choice,
    Listed,
    Ordered,
    Parameter,
    Range,
    describe,
    fraction,
    from_description,
    json_text,
    plain,
)

MAX_PARAMETERS = 1_000
MAX_COORDINATES = 10_000
#: Values that a user gives may miss a constraint on reals by this share of its terms' size.
GIVEN_TOLERANCE = Fraction(1, 10**12)
#: The scale of an open range on a log scale, in logarithms.
LOG_HINT = 0.14


class Space:
    """`region` is the set of the numeric coordinates, without the need to be whole.

    `tuned` has the numeric parameters, or `ranges`, and then the `choices`. `max_steps` has each
    numeric parameter's `max_step`, or infinity.
    """

    def __init__(
        self,
        parameters: Mapping[str, Any],
        constraints: str | Iterable[str],
        region: ConvexSet | None = None,
    ) -> None:
        self.parameters = _checked_parameters(parameters)
        self.ranges = {
            name: p._places if isinstance(p, Ordered) else p
            for name, p in self.parameters.items()
            if isinstance(p, Range | Ordered)
        }
        self.listed = {name: p for name, p in self.parameters.items() if isinstance(p, Listed)}
        self.choices = {name: p for name, p in self.parameters.items() if isinstance(p, Choice)}
        if not self.ranges and not self.choices:
            raise ValueError(
                "there is nothing to tune: nothing is a Real, Integer, Ordered or Choice"
            )
        if sum(len(choice.values) for choice in self.choices.values()) > MAX_COORDINATES:
            raise ValueError(f"the choices have over {MAX_COORDINATES:,} values in all")
        self.tuned: dict[str, Parameter] = {
            name: self.parameters[name] for name in [*self.ranges, *self.choices]
        }
        self.size = len(self.tuned)
        self.constraints = (constraints,) if isinstance(constraints, str) else tuple(constraints)
        self.logic = Logic(self.parameters, self.tuned, self.constraints)
        for each in self.logic.multiples:
            self.tuned[each.name] = self.ranges[each.name] = narrowed(self.ranges[each.name], each)
        self.comparisons = self.logic.comparisons
        self._rules = Formulas(self.logic.rules)
        self._conditions = Conditions(self.logic.conditions, self.logic.conditional)
        self.program = Program(self.ranges, self.comparisons, {})
        self.is_log = np.array([each.log for each in self.ranges.values()], bool)
        self.max_steps = np.array([each.max_step or np.inf for each in self.ranges.values()], float)
        self._origins, self._steps = (
            np.array([each._line for each in self.ranges.values()], float).reshape(-1, 2).T
        )
        self.region = self._relaxation(self.program, {}) if region is None else region
        if self.region.dim != len(self.ranges):
            raise ValueError("the region does not fit the parameters")

    def to_tree(self) -> Tree:
        described = {name: describe(each) for name, each in self.parameters.items()}
        return {
            "parameters": json.dumps(described),  # as text, so that no value passes for a tree
            "constraints": list(self.constraints),
            "region": to_tree(self.region),
        }

    @classmethod
    def from_tree(cls, tree: Tree) -> Space:
        described = json.loads(tree["parameters"])
        parameters = {name: from_description(**each) for name, each in described.items()}
        region = from_tree(tree["region"], Given(), ConvexSet)  # type: ignore[type-abstract]
        return cls(parameters, tree["constraints"], region)

    def coordinates(self, positions: Floats) -> Floats:
        values = self._origins + self._steps * positions
        return np.asarray(np.log(values, where=self.is_log, out=positions.copy()))

    def positions_at(self, coordinates: Floats) -> Floats:
        values = np.exp(coordinates, where=self.is_log, out=np.zeros(len(coordinates)))
        return np.where(self.is_log, (values - self._origins) / self._steps, coordinates)

    def hints(self, start: Floats) -> Floats:
        """The scale that these positions suggest for each numeric coordinate.

        It is NaN for a linear parameter with two ends, which needs none.
        """
        program = self.program
        values, lb, ub = (
            self._origins + self._steps * positions
            for positions in (start[: len(self.ranges)], program.lb, program.ub)
        )
        hints = start_hints(values, *_opened(program, lb, ub)) / self._steps
        hints = np.where(program.discrete, np.maximum(hints, 1), hints)
        hints = np.where(program.open_below | program.open_above, hints, np.nan)
        return np.where(self.is_log, LOG_HINT, hints)

    def inner_position(self, region: ConvexSet) -> Floats:
        """The middle of a region; or, if it is unbounded, of its part near the start."""
        if not region.is_bounded:
            region = self._relaxation(self.program.around(self.program.anchor), {})
        return self.positions_at(region.center)

    def _relaxation(self, program: Program, pinned: Mapping[str, float]) -> ConvexSet:
        if program.is_empty:
            raise self._conflict(pinned)
        lb, ub = _opened(program, self.coordinates(program.lb), self.coordinates(program.ub))
        if not len(program.rows) and not self.logic.log_rows:
            return Box(lb, ub) if len(lb) else Point(lb)
        rows, high = program.rows.copy(), program.high.copy()
        for i in np.flatnonzero(rows[:, self.is_log].any(axis=1)):
            rows[i], high[i] = self._in_logarithms(program.sources[i])
        is_equality = [*(program.low > -np.inf), *(row.is_equality for row in self.logic.log_rows)]
        exponents = [[row.exponents.get(n, 0) for n in self.ranges] for row in self.logic.log_rows]
        rows = np.vstack([rows, *exponents])
        high = np.r_[high, [row.limit for row in self.logic.log_rows]]
        try:
            region = polytope(rows, np.where(is_equality, high, -np.inf), high, lb, ub)
            if region.is_bounded:
                region.rounded()
        except ValueError, ArithmeticError:
            if not program.is_solvable():
                raise self._conflict(pinned) from None
            return Box(lb, ub)  # too thin to analyse; rounding still keeps the constraints
        return region

    def _in_logarithms(self, comparison: Comparison) -> tuple[Floats, float]:
        """A limit on the ratio of two values is linear in their logarithms."""
        least, most = sorted(comparison.weights.values())
        row = np.sign([float(comparison.weights.get(name, 0)) for name in self.ranges])
        return row, math.log(-least / most)

    def start(self) -> Floats:
        """The first positions: the given ones, and the middle of what those leave."""
        given = {name: each.start for name, each in self.ranges.items() if each.start is not None}
        pinned = {name: self.ranges[name]._position(x, name) for name, x in given.items()}
        program = Program(self.ranges, self.comparisons, pinned) if pinned else self.program
        if len(pinned) == len(self.ranges):
            self._check_linear(given, "the start")
            middle = np.array(list(pinned.values()), float)
            found: Floats | None = middle
        else:
            middle = self.inner_position(
                self._relaxation(program, pinned) if pinned else self.region
            )
            found = Grid(program, middle).nearest(middle)
        if found is None:
            raise self._conflict(pinned)
        indices = [choice._position(choice.start, name) for name, choice in self.choices.items()]
        start = np.concatenate([found, indices])
        if self._broken_rule(start) is not None:
            start = self._search(start, program, middle, pinned)
        self._check_steps(start[: len(self.ranges)])
        return start

    def _search(
        self, start: Floats, program: Program, middle: Floats, pinned: Mapping[str, float]
    ) -> Floats:
        """A start near this one that keeps the nonlinear constraints too."""
        lowest, highest = [*program.lb], [*program.ub]
        starts = [name for name in self.tuned if name in pinned]
        for (name, each), index in zip(self.choices.items(), start[len(lowest) :], strict=True):
            is_given = "start" in each._options()
            lowest.append(index if is_given else 0)
            highest.append(index if is_given else len(each.values) - 1)
            starts += [name] * is_given
        if len(starts) == self.size:
            self._check_rules(start, "the start")
        found = Rules(self, Codec(self), Grid(program, middle)).search(start, lowest, highest)
        if not isinstance(found, list):
            return found
        named = _named(self.logic.rules.texts[k] for k in found)
        raise ValueError(
            f"no values could be found that satisfy {named}"
            + ", with the other constraints" * (len(self.constraints) > len(found))
            + ", within the parameters' ranges and steps"
            + (f", and with the start values of {starts}" if starts else "")
            + ". If you know of some, give them as the start."
        )

    def _check_steps(self, start: Floats) -> None:
        """On a log scale with steps, a small factor may not reach even a neighbouring value."""
        ends = zip(self.program.lb, start, self.program.ub, strict=True)
        for (name, each), (first, position, last) in zip(self.ranges.items(), ends, strict=True):
            if each.log and each.step and each.max_step and first < last:
                origin, step = each._line
                value = origin + step * int(position)
                least = (value + step) / value if position < last else value / (value - step)
                if fraction(each.max_step) < least:
                    raise ValueError(
                        f"{name!r} could never leave its start of {float(value):g}: on a log scale "
                        f"max_step={each.max_step} is a factor, and the next value is a factor of "
                        f"{float(least)} away. Raise max_step, or drop log=True."
                    )

    def positions(self, values: Mapping[str, Any], what: str = "what was given") -> Floats:
        """Of values that the user gave, which must be allowed."""
        for name in values:
            if name not in self.parameters:
                raise ValueError(f"{name!r} is not a parameter")
        inactive, found = self.inactive(values), np.zeros(self.size)
        for j, (name, each) in enumerate(self.tuned.items()):
            if name not in inactive and name not in values:
                raise ValueError(f"{what} lacks {name!r}, which is needed when {each.when}")
            found[j] = self.unused(j) if name in inactive else each._position(values[name], name)
        self._check_linear({n: x for n, x in values.items() if n not in inactive}, what)
        self._check_rules(found, what)
        return found

    def has_names_of(self, values: Mapping[str, Any]) -> bool:
        """Whether the values are of these parameters, and lack only inactive ones."""
        absent = self.parameters.keys() - values.keys()
        return values.keys() <= self.parameters.keys() and absent <= {*self.inactive(values)}

    def unused(self, j: int) -> float:
        """A position to stand in for a parameter that is inactive."""
        return float(self.program.anchor[j]) if j < len(self.ranges) else 0.0

    def inactive(self, values: Mapping[str, Any]) -> list[str]:
        """The parameters whose conditions these values do not meet. They need not be allowed."""
        if not self.logic.conditional:
            return []
        numbers = []
        for name, each in self.tuned.items():
            value = plain(values.get(name))
            if isinstance(each, Listed):
                value = each._index(value, repr(name)) if name in values else None
            is_number = isinstance(value, int | float) and abs(value) <= LARGEST
            numbers.append(value if is_number else -1)
        names = list(self.tuned)
        return [names[j] for j in self._conditions.inactive(numbers)]

    def _broken_rule(self, positions: Floats) -> int | None:
        """Reals may miss by a little, as a user's own arithmetic may have."""
        if not self.logic.rules.texts:
            return None
        values = positions.copy()
        for j, each in enumerate(self.ranges.values()):
            origin, step = each._line
            values[j] = float(origin + step * Fraction(positions[j]))
        return self._rules.first_broken(values, self._conditions, float(GIVEN_TOLERANCE))

    def _check_rules(self, positions: Floats, what: str) -> None:
        if (k := self._broken_rule(positions)) is not None:
            names, params = list(self.tuned), Codec(self).params(positions)
            used = {names[j]: params.get(names[j]) for j in self.logic.rules.variables[k]}
            raise ValueError(f"{what}, {used}, breaks the constraint {self.logic.rules.texts[k]!r}")

    def _check_linear(self, values: Mapping[str, Any], what: str) -> None:
        for comparison in self.comparisons:
            if not comparison.weights.keys() <= values.keys():  # its parameters are inactive
                continue
            used = {name: plain(values[name]) for name in comparison.weights}
            terms = [weight * fraction(used[name]) for name, weight in comparison.weights.items()]
            excess = sum(terms) - comparison.limit
            has_reals = any(self.ranges[name].step is None for name in used)
            room = GIVEN_TOLERANCE * has_reals * sum(map(abs, terms))
            holds = {"<": excess < 0, "<=": excess <= room, "==": abs(excess) <= room}
            if not holds[comparison.relation]:
                if not self.program.is_solvable():
                    raise self._conflict({})
                raise ValueError(f"{what}, {used}, breaks the constraint {comparison.text!r}")

    def _conflict(self, pinned: Mapping[str, float]) -> ValueError:
        """Names constraints that exclude each other, none of which can be left out."""

        def is_solvable(comparisons: Sequence[Comparison]) -> bool:
            return Program(self.ranges, comparisons, pinned).is_solvable()

        if pinned and not self.program.is_solvable():
            return self._conflict({})
        culprits = list(self.comparisons)
        run = max(1, len(culprits) // 2) if not is_solvable(culprits) else 0
        verdict = "no values satisfy" if run else "no values could be found that satisfy"
        while run:
            for first in reversed(range(0, len(culprits), run)):
                others = culprits[:first] + culprits[first + run :]
                culprits = culprits if is_solvable(others) else others
            run //= 2
        named = _named(comparison.text for comparison in culprits)
        starts = f", and with the start values of {list(pinned)}" if pinned else ""
        return ValueError(f"{verdict} {named}, within the parameters' ranges and steps{starts}")


def _named(constraints: Iterable[str]) -> str:
    texts = list(dict.fromkeys(map(repr, constraints)))
    return f"the constraint{'s' * (len(texts) > 1)} {' and '.join(texts)}"


def _opened(program: Program, lb: Floats, ub: Floats) -> tuple[Floats, Floats]:
    return np.where(program.open_below, -np.inf, lb), np.where(program.open_above, np.inf, ub)


def _checked_parameters(parameters: Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(parameters, Mapping):
        raise TypeError(f"parameters must be a dict by name, not {type(parameters).__name__}")
    if len(parameters) > MAX_PARAMETERS:
        raise ValueError(
            f"there are {len(parameters):,} parameters; the limit is {MAX_PARAMETERS:,}"
        )
    for name, parameter in parameters.items():
        if not isinstance(name, str):
            raise TypeError(f"a parameter's name must be a string, not {name!r}")
        if isinstance(parameter, tuple | range | list):
            raise TypeError(
                f"{name!r} is {parameter!r}; to tune it, use Real, Integer, Ordered or Choice"
            )
        if isinstance(parameter, Range) and any(parameter._is_open) and parameter.start is None:
            raise ValueError(f"{name!r} has an open range, so it needs a start")
        if not isinstance(parameter, Parameter):
            json_text(plain(parameter), f"the fixed parameter {name!r}")
    return {name: copy.deepcopy(plain(parameter)) for name, parameter in parameters.items()}

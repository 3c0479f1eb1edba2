"""Converts among a trial's values, positions and coordinates."""

cimport cython
from libc.math cimport exp, log
from libc.string cimport memset

from bcofast.core.arrays cimport address, copy_vector, read_vector

import copy
import math

import numpy as np

from bcofast.tuning.parameters import Integer

# A coordinate this near a bound, as a share of the range or an open range's hint, is on it.
cdef double ON_BOUND = 1e-13


@cython.final
cdef class Codec(Stateful):
    def __init__(self, space):
        ranges, program = list(space.ranges.values()), space.program
        self.names, self.template = [*space.ranges, *space.choices], dict(space.parameters)
        self.lists = [space.listed[n].values if n in space.listed else None for n in self.names]
        self.is_listed = self.hold_ints([name in space.listed for name in self.names])
        self.conditions = Conditions(space.logic.conditions, space.logic.conditional)
        self.values = self.scratch(len(self.names))
        values = sum(filter(None, self.lists), list(space.parameters.values()))
        self.has_containers = any([isinstance(value, (list, dict)) for value in values])
        sizes = np.array([len(each.values) for each in space.choices.values()], np.int64)
        self.numbers, self.size, self.dim = len(ranges), len(self.names), len(ranges) + sizes.sum()
        self.is_log = self.hold_ints(space.is_log)
        self.is_integer = self.hold_ints([isinstance(each, Integer) for each in ranges])
        self.choice_sizes = self.hold_ints(np.r_[np.zeros(self.numbers), sizes])
        lines = np.reshape([whole_line(each) for each in ranges], (-1, 3))
        self.origins, self.steps = self.hold(lines[:, 0]), self.hold(lines[:, 1])
        self.divisors = self.hold(lines[:, 2])
        self.highs = self.hold([each._extremes[1] for each in ranges])
        self.first = self.hold(np.r_[program.lb, 0 * sizes])
        self.last = self.hold(np.r_[program.ub, sizes - 1])
        self.lb, self.ub = self.scratch(self.dim), self.scratch(self.dim)
        self.locate(self.first, self.lb)
        self.locate(self.last, self.ub)
        widths = copy_vector(self.ub, self.numbers) - copy_vector(self.lb, self.numbers)
        is_open = program.open_below | program.open_above
        self.near = self.hold(ON_BOUND * np.where(is_open, space.hints(program.anchor), widths))

    cdef void locate(self, const double *positions, double *x) noexcept nogil:
        """The coordinates of these positions."""
        cdef Py_ssize_t j
        memset(x, 0, self.dim * sizeof(double))
        for j in range(self.numbers):
            if not self.is_log[j]:
                x[j] = positions[j]
            elif positions[j] <= self.last[j]:
                x[j] = log(self.value(j, positions[j]))
            else:  # a past measurement, which `value` would bring back into the range
                x[j] = log((self.origins[j] + positions[j] * self.steps[j]) / self.divisors[j])
        x += self.numbers
        for j in range(self.numbers, self.size):
            x[<Py_ssize_t>positions[j]] = 1
            x += self.choice_sizes[j]

    cdef void read_numbers(self, const double *x, double *positions) noexcept nogil:
        """The numbers' positions at the coordinates x, not yet rounded."""
        cdef Py_ssize_t j
        cdef double near
        for j in range(self.numbers):
            near = self.near[j]
            if not self.lb[j] + near < x[j] < self.ub[j] - near:
                positions[j] = self.last[j] if x[j] > self.lb[j] + near else self.first[j]
            elif self.is_log[j]:
                positions[j] = self.position(j, exp(x[j]))
            else:
                positions[j] = x[j]

    cdef void read_choices(self, const double *indicators, double *positions) noexcept nogil:
        cdef Py_ssize_t j, value
        for j in range(self.numbers, self.size):
            positions[j] = 0
            for value in range(self.choice_sizes[j]):
                if indicators[value]:
                    positions[j] = value
            indicators += self.choice_sizes[j]

    cdef void write_values(self, const double *positions, double *values) noexcept nogil:
        """As formulas take them, so that of a list is its index."""
        cdef Py_ssize_t j
        for j in range(self.size):
            values[j] = positions[j] if self.is_listed[j] else self.value(j, positions[j])

    cdef const int64_t *decide(self, const double *positions) noexcept nogil:
        """Which parameters are active. The answer lasts until the conditions are next used."""
        if self.conditions.count:
            self.write_values(positions, self.values)
            self.conditions.decide(self.values)
        return self.conditions.is_active

    cdef bint allows(self, const double *positions) noexcept nogil:
        """Whether these positions are safe to convert."""
        cdef Py_ssize_t j
        for j in range(self.size):
            if not (
                0 <= positions[j] <= self.last[j] if self.choice_sizes[j]
                else 0 <= positions[j] <= self.highs[j] if self.is_listed[j]
                else -1e100 <= self.value(j, positions[j]) <= 1e100
            ):
                return False
        return True

    cdef dict named(self, const double *positions):
        cdef dict params = self.template.copy()
        cdef Py_ssize_t j
        cdef const int64_t *is_active = self.decide(positions)
        for j in range(self.size):
            if not is_active[j]:
                del params[self.names[j]]
            elif self.is_listed[j]:
                params[self.names[j]] = self.lists[j][<Py_ssize_t>positions[j]]
            elif self.is_integer[j]:
                params[self.names[j]] = <int64_t>self.value(j, positions[j])
            else:
                params[self.names[j]] = self.value(j, positions[j])
        return copy.deepcopy(params) if self.has_containers else params

    def params(self, positions):
        """The values at these positions, by name."""
        positions = read_vector(positions, self.size, "positions")
        if not self.allows(<double *>address(positions)):
            raise ValueError(f"the positions {positions} are out of range")
        return self.named(<double *>address(positions))


def whole_line(parameter):
    """(origin, step, divisor) as whole numbers, unless a float would not hold those."""
    origin, step = parameter._line
    divisor = math.lcm(origin.denominator, step.denominator)
    size = parameter._size if any(parameter._is_open) else abs(parameter.high)
    if divisor > 2**52 / max(1, abs(origin), size):
        divisor = 1
    return float(origin * divisor), float(step * divisor), float(divisor)

"""The nonlinear constraints as the planner sees them: in the model's axes, without rounding."""

cimport cython

from bcofast.adaptive.limits cimport Limits
from bcofast.core.kernels cimport vec
from bcofast.estimation.matrices cimport clear

import numpy as np


@cython.final
cdef class Boundaries(Curves):
    def __init__(self, Limits limits not None, Rules rules not None, frame):
        Curves.__init__(self, limits, rules.count)
        self.rules, self.warp = rules, limits.region.warp
        self.coordinates = self.scratch(rules.codec.numbers)
        self.positions = self.scratch(rules.codec.size)
        if frame.rows is None:
            ends = frame.map.backward(np.vstack([np.zeros(self.curved), np.eye(self.curved)]))
            self.lengths = self.hold((ends[1:] - ends[0]).T)
        else:
            lengths = frame.map._to_tree()["scale"]
            self.axes = self.hold_ints(np.where(lengths, np.cumsum(lengths != 0) - 1, -1))
            self.lengths = self.hold(lengths)

    cdef void visit(self, const double *point) noexcept nogil:
        self.warp.to_user(point, self.coordinates)
        self.rules.codec.read_numbers(self.coordinates, self.positions)
        self.rules.codec.read_choices(point + self.curved, self.positions)
        self.rules.load(self.positions)

    cdef double excess(self, Py_ssize_t k) noexcept nogil:
        self.rules.formulas.is_relaxed = True
        cdef double excess = self.rules.excess(k)
        self.rules.formulas.is_relaxed = False
        return excess

    cdef void write_gradient(self, Py_ssize_t k, const double *point) noexcept nogil:
        cdef Py_ssize_t at, j, axis, n = self.curved
        cdef const int64_t *starts = self.rules.formulas.variable_starts
        cdef double slope
        self.rules.write_gradient(k)
        clear(self.gradient, n)
        for at in range(starts[k], starts[k + 1]):
            j = self.rules.formulas.variables[at]
            slope = self.rules.gradient[j]
            if not slope:
                continue
            if self.rules.codec.is_log[j]:
                slope *= self.rules.values[j] * self.rules.codec.divisors[j]
                slope /= self.rules.codec.steps[j]
            if self.axes == NULL:
                vec.add_scaled(self.gradient, slope, self.lengths + j * n, n)
            elif self.axes[j] >= 0:
                axis = self.axes[j]
                slope *= self.lengths[j]
                self.gradient[axis] = slope / self.warp.derivative(axis, point[axis])

    cdef bint is_equality(self, Py_ssize_t k) noexcept nogil:
        return self.rules.is_equality[k]

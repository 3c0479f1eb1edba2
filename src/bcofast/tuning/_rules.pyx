"""Rounding that keeps nonlinear constraints.

From a point that breaks one, Newton steps lead to where it holds. A whole number takes at least one
step, and a choice another value at random. That is tried from ever more scattered points, and the
nearest of the first few solutions wins.
"""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, ceil, copysign, exp, fabs, pow
from libc.string cimport memcpy

from bcofast.core.arrays cimport address, copy_vector, read_vector
from bcofast.estimation.matrices cimport clamp
from bcofast.tuning._scatter cimport below, state_from, uniform

import numpy as np

# The first scattered points lie this many scales away, and each further one by this factor more.
cdef double FIRST_REACH = 0.01, WIDENING = 1.15
# A Newton step aims this share of the terms' size beyond the boundary, and more in later turns.
cdef double MARGIN = 1e-15, EQUALITY_MARGIN = 2e-14, OVERSHOOT = 0.05
cdef double MOST_FOLDS = 8  # in one step on a log scale

cdef enum:
    ATTEMPTS = 48
    SOLUTIONS = 4
    TURNS = 32  # of one attempt
    SINGLE_MOVES = 10  # of those
    # Budgets in steps of the formulas, and what the grid's rounding counts as.
    ROUND_WORK = 1_000_000
    START_WORK = 40_000_000
    ROUNDING_WORK = 20
    FAILED_ROUNDING_WORK = 20_000


@cython.final
cdef class Rules(Stateful):
    def __init__(self, space, Codec codec not None, Grid grid not None):
        tape, program = space.logic.rules, space.program
        self.codec, self.grid, self.formulas = codec, grid, Formulas(tape)
        self.count, self.is_equality = self.formulas.count, self.hold_ints(tape.is_equality)
        is_used = np.zeros(codec.size, bool)
        is_used[[j for used in tape.variables for j in used]] = True
        self.is_used, self.is_suspect = self.hold_ints(is_used), self.keep_ints(None, codec.size)
        self.values, self.gradient = self.scratch(codec.size), self.scratch(codec.size)
        self.origin, self.trial = self.scratch(codec.size), self.scratch(codec.size)
        self.scales = self.scratch(codec.size)
        if self.count:
            spans, is_open = program.ub - program.lb, program.open_below | program.open_above
            # A value's size says nothing where zero is inside the range, or the range is short.
            is_even = (program.lb < 0) | (program.discrete & (spans <= 64))
            least = spans / np.where(is_even, 2, 1e3)
            least = np.where(is_open, space.hints(program.anchor), least)
            self.least_scales = self.hold(np.maximum(least * ~space.is_log, program.discrete))
            self.most_scales = self.hold(np.maximum(spans, 1e-300))

    def allows(self, point):
        return self.holds(<double *>address(read_vector(point, self.codec.size, "point")))

    def search(self, point, lowest, highest):
        """A point within the bounds that keeps the rules, or else a list of those at fault."""
        cdef Py_ssize_t k, j, n = self.codec.size
        arrays = [read_vector(each, n, "point").copy() for each in (point, lowest, highest)]
        cdef double *found = <double *>address(arrays[0])
        memcpy(self.origin, found, n * sizeof(double))
        if self.settle(<double *>address(read_vector(point, n, "point")), found,
                       <double *>address(arrays[1]), <double *>address(arrays[2])):
            return arrays[0]
        failures, attempts, self.work_left = np.zeros(self.count), 0, START_WORK
        cdef double[::1] counts = failures
        for j in range(n):
            self.is_suspect[j] = self.is_used[j] or j >= self.codec.numbers
        while self.work_left > 0:
            PyErr_CheckSignals()
            self.scatter(pow(10, 5 * uniform(&self.random) - 1), 1, 0.9)
            if self.descend(False):
                return copy_vector(self.trial, n)
            attempts += 1
            self.grid.round_within(self.trial, self.lowest, self.highest)
            self.load(self.trial)
            for k in range(self.count):
                counts[k] += self.excess(k) > 0
            self.work_left -= self.formulas.starts[self.count]
        never_held = failures == attempts
        failed_often = 3 * failures >= failures.max()
        return np.flatnonzero(never_held if never_held.any() else failed_often).tolist()

    cdef void load(self, const double *point) noexcept nogil:
        self.codec.write_values(point, self.values)
        self.codec.conditions.decide(self.values)

    cdef void write_gradient(self, Py_ssize_t k) noexcept nogil:
        """Of the rule whose excess was found last."""
        cdef Py_ssize_t at, j
        self.formulas.write_gradient(k, self.values, self.gradient)
        for at in range(self.formulas.variable_starts[k], self.formulas.variable_starts[k + 1]):
            j = self.formulas.variables[at]
            if j < self.codec.numbers and fabs(self.gradient[j]) < INFINITY:
                self.gradient[j] *= self.codec.steps[j] / self.codec.divisors[j]
            else:
                self.gradient[j] = 0

    cdef Py_ssize_t broken(self, const double *point, Py_ssize_t first) noexcept nogil:
        """The next rule that does not hold, counting round from this one; or -1."""
        cdef Py_ssize_t i, k
        self.load(point)
        self.work_left -= self.codec.size
        for i in range(self.count):
            k = (first + i) % self.count
            self.latest_excess = self.excess(k)
            self.work_left -= self.formulas.starts[k + 1] - self.formulas.starts[k]
            if self.latest_excess > 0:
                return k
        return -1

    cdef bint settle(self, const double *target, double *point, double *lowest,
                     double *highest) noexcept nogil:
        cdef Py_ssize_t j, attempt, solutions = 0, n = self.codec.size
        cdef double distance, gap, reach = FIRST_REACH, least = INFINITY
        cdef bint moves_reals_only
        if self.holds(point):
            return True
        self.begin(point, lowest, highest)
        self.random, self.work_left = state_from(target, n), ROUND_WORK
        for attempt in range(ATTEMPTS):
            self.scatter(reach, 1 + attempt / 4.0, 0.5 * (attempt > 0))
            reach *= WIDENING
            if self.descend(attempt == 0):
                distance, moves_reals_only, solutions = 0, True, solutions + 1
                for j in range(n):
                    gap = self.trial[j] - target[j]
                    gap = gap / self.scales[j] if j < self.codec.numbers else min(fabs(gap), 1.0)
                    distance += gap * gap
                    if j >= self.codec.numbers or self.grid.discrete[j]:
                        moves_reals_only &= self.trial[j] == self.origin[j]
                if distance < least or solutions == 1:
                    least = distance
                    memcpy(point, self.trial, n * sizeof(double))
                if solutions == SOLUTIONS or (moves_reals_only and not attempt):
                    break
            if self.work_left <= 0:
                break
        return solutions > 0

    cdef void begin(self, const double *point, double *lowest, double *highest) noexcept nogil:
        """The point must be the one that is loaded."""
        cdef Py_ssize_t j, k, at
        memcpy(self.origin, point, self.codec.size * sizeof(double))
        self.lowest, self.highest = lowest, highest
        for j in range(self.codec.size):
            self.is_suspect[j] = False
        for j in range(self.codec.numbers):
            self.scales[j] = clamp(
                fabs(self.values[j]) * self.codec.divisors[j] / self.codec.steps[j],
                self.least_scales[j], INFINITY if self.codec.is_log[j] else self.most_scales[j],
            ) or 1
        for k in range(self.count):
            if self.excess(k) > 0:
                for at in range(self.formulas.variable_starts[k],
                                self.formulas.variable_starts[k + 1]):
                    self.is_suspect[self.formulas.variables[at]] = True

    cdef void scatter(self, double reach, double steps, double share) noexcept nogil:
        """Move this share of the suspects by up to `reach` scales, or `steps` if that is more."""
        cdef Py_ssize_t j
        cdef double low, high, far, value
        memcpy(self.trial, self.origin, self.codec.size * sizeof(double))
        for j in range(self.codec.size if share else 0):
            if not self.is_suspect[j] or uniform(&self.random) >= share:
                continue
            low, high = self.lowest[j], self.highest[j]
            if j >= self.codec.numbers:
                if uniform(&self.random) < reach:
                    self.trial[j] = low + below(&self.random, <Py_ssize_t>(high - low) + 1)
            elif self.codec.is_log[j] and reach * self.scales[j] > steps * self.grid.discrete[j]:
                value, far = self.codec.value(j, self.trial[j]), exp(min(reach, 40.0))
                low = max(self.codec.value(j, low), value / far)
                high = min(self.codec.value(j, high), value * far)
                self.trial[j] = self.codec.position(j, low * pow(high / low, uniform(&self.random)))
            else:
                far = max(reach * self.scales[j], steps * self.grid.discrete[j])
                low, high = max(low, self.trial[j] - far), min(high, self.trial[j] + far)
                self.trial[j] = low + (high - low) * uniform(&self.random)

    cdef bint descend(self, bint prefers_reals) noexcept nogil:
        """Move `trial` until all constraints hold. Returns whether they do."""
        cdef Py_ssize_t at, j, turn, k = -1, single_moves = 0
        cdef double size, amount, margin = MARGIN
        for turn in range(TURNS):
            self.work_left -= ROUNDING_WORK + 4 * self.grid.linked
            if not self.grid.round_within(self.trial, self.lowest, self.highest):
                self.work_left -= FAILED_ROUNDING_WORK
                return False
            k = self.broken(self.trial, k + 1)
            if k < 0 or single_moves == SINGLE_MOVES or self.work_left <= 0:
                break
            self.write_gradient(k)
            size, amount, margin = 0, self.latest_excess, 2 * margin
            for at in range(self.formulas.variable_starts[k], self.formulas.variable_starts[k + 1]):
                j = self.formulas.variables[at]
                size += fabs(self.gradient[j] * self.trial[j])
            if self.is_equality[k]:
                amount += min(margin, EQUALITY_MARGIN) * size
            else:
                amount += margin * size + OVERSHOOT * (turn - single_moves) * amount
            prefers_reals = prefers_reals or uniform(&self.random) < 0.5
            if not (prefers_reals and self.move_reals(k, amount)):
                self.move_one(k, amount, turn)
                single_moves += 1
        return k < 0

    cdef bint move_reals(self, Py_ssize_t k, double amount) noexcept nogil:
        """The shortest step that lowers the linearised excess by this amount, if there is one."""
        cdef Py_ssize_t at, j
        cdef double slope, total = 0
        cdef int turn
        for turn in range(2):
            for at in range(self.formulas.variable_starts[k], self.formulas.variable_starts[k + 1]):
                j = self.formulas.variables[at]
                if not self.gradient[j] or self.grid.discrete[j] or self.trial[j] == (
                    self.lowest[j] if self.gradient[j] > 0 else self.highest[j]
                ):
                    continue
                slope = self.gradient[j] * self.scales[j]
                if turn:
                    self.shift(j, -amount * slope / total * self.scales[j])
                else:
                    total += slope * slope
            if not (0 < total < INFINITY and amount < INFINITY):
                return False
        return True

    cdef void move_one(self, Py_ssize_t k, double amount, Py_ssize_t turn) noexcept nogil:
        """The same for one of the rule's variables. Without a slope, it moves at random."""
        cdef Py_ssize_t first = self.formulas.variable_starts[k]
        cdef Py_ssize_t count = self.formulas.variable_starts[k + 1] - first
        if not count:
            return
        cdef Py_ssize_t j = self.formulas.variables[first + below(&self.random, count)]
        cdef double step, draw = 2 * uniform(&self.random) - 1
        if j >= self.codec.numbers:
            count = <Py_ssize_t>(self.highest[j] - self.lowest[j])
            step = self.lowest[j] + below(&self.random, count)
            self.trial[j] = step + (step >= self.trial[j] and count > 0)
            return
        if self.grid.discrete[j]:  # a margin would carry it past the one value that fits
            amount = self.latest_excess
        step = -amount / self.gradient[j] if self.gradient[j] else INFINITY
        if not fabs(step) < INFINITY:
            step = draw * (1 + turn) * (1 if self.grid.discrete[j] else 0.1 * self.scales[j])
        if self.grid.discrete[j]:
            self.trial[j] += copysign(max(ceil(fabs(step) - 1e-6), 1.0), step)
        else:
            self.shift(j, step)

    cdef void shift(self, Py_ssize_t j, double step) noexcept nogil:
        """On a log scale the step is taken in the logarithm, so that the value stays positive."""
        if self.codec.is_log[j] and fabs(step) > 1e-6 * self.trial[j]:
            self.trial[j] *= exp(clamp(step / self.trial[j], -MOST_FOLDS, MOST_FOLDS))
        else:
            self.trial[j] += step

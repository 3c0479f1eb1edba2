"""Evaluates constraints and conditions, and finds their gradients by reverse differentiation.

The arithmetic is that of Python's floats, step for step. So a user's own check gives our answer.
"""

cimport cython
from libc.math cimport INFINITY, NAN, copysign, fabs, fmod, isnan, log, pow, remainder, rint

from bcofast.core.arrays cimport address, read_vector

import numpy as np

cdef double EXACT = 2.0**53  # whole numbers below this are exact as floats
cdef double ROUNDING = 1e-15, TINY = 1e-300


cdef inline double modulo(double a, double b) noexcept nogil:
    """As in Python, it has the sign of b."""
    cdef double rest = fmod(a, b) if fabs(a) < EXACT else NAN
    return rest + b if rest and (rest < 0) != (b < 0) else rest


@cython.final
cdef class Formulas(Stateful):
    def __init__(self, tape):
        """`tape` is a `Tape`, whose steps are trusted."""
        steps = np.array(tape.steps, float).reshape(-1, 4).T
        self.count, self.size = len(tape.texts), tape.size
        self.starts, self.ops = self.hold_ints(tape.starts), self.hold_ints(steps[0])
        self.lefts, self.rights = self.hold_ints(steps[1]), self.hold_ints(steps[2])
        self.numbers, self.tables = self.hold(steps[3]), self.hold(tape.tables)
        self.variable_starts = self.hold_ints(np.cumsum([0, *map(len, tape.variables)]))
        self.variables = self.hold_ints([j for used in tape.variables for j in used])
        self.results, self.adjoints = self.scratch(len(tape.steps)), self.scratch(len(tape.steps))

    def first_broken(self, values, Conditions conditions not None, double leniency):
        """The first formula that these values break, or None."""
        cdef Py_ssize_t k
        values = read_vector(values, self.size, "values")
        conditions.decide(<double *>address(values))
        self.leniency, broken = leniency, None
        for k in range(self.count - 1, -1, -1):
            if self.excess(k, <double *>address(values), conditions.is_active) > 0:
                broken = k
        self.leniency = 0
        return broken

    cdef double excess(self, Py_ssize_t k, const double *values,
                       const int64_t *is_active) noexcept nogil:
        """It is never NaN: a comparison with an undefined number does not hold."""
        cdef Py_ssize_t step
        cdef double a = 0, b = 0, result = 0, size = 0  # the largest number since a comparison
        cdef int64_t op
        for step in range(self.starts[k], self.starts[k + 1]):
            op = self.ops[step]
            if op > LOOKUP:
                a = self.results[self.lefts[step]]
                b = self.results[self.rights[step]] if op != GUARDED else 0
            if op == CONSTANT:
                result = self.numbers[step]
            elif op == VARIABLE:
                result = values[self.lefts[step]]
            elif op == LOOKUP:
                result = self.looked_up(step, values[self.lefts[step]], &b)
            elif op == ADD:
                result = a + b
            elif op == SUBTRACT:
                result = a - b
            elif op == MULTIPLY:
                result = a * b
            elif op == DIVIDE:
                result = a / b if b else NAN
            elif op == FLOOR_DIVIDE:
                result = rint((a - modulo(a, b)) / b)
            elif op == MODULO:
                result = modulo(a, b)
            elif op == REMAINDER:
                result = remainder(a, b) if fabs(a) < EXACT else NAN
            elif op == POWER:
                result = pow(a, b) if a == a and b == b else NAN  # a * a may round otherwise
                result = result if fabs(result) < INFINITY else NAN
            elif op == ABSOLUTE:
                result = fabs(a)
            elif op == LEAST:
                result = a if a <= b or isnan(a) else b
            elif op == MOST:
                result = a if a >= b or isnan(a) else b
            elif op == FLAT:
                result = INFINITY if a > 0 else -INFINITY
            elif op == JAGGED:
                result = -INFINITY if self.is_relaxed else a
            elif op == GUARDED:
                result = a if is_active[self.rights[step]] else self.numbers[step]
            else:
                result, size = self.compared(step, size), 0
            self.results[step] = result
            if op < LEAST and fabs(result) > size:
                size = fabs(result)
        return result

    cdef double compared(self, Py_ssize_t step, double size) noexcept nogil:
        cdef double gap = self.results[self.lefts[step]] - self.results[self.rights[step]]
        cdef double share = self.numbers[step]
        if isnan(gap) or size == INFINITY:
            return INFINITY
        # Floats lose the last digits of large whole numbers, so a near tie cannot be settled.
        cdef double doubt = ROUNDING * size if share < 0 and size >= EXACT else 0
        if self.ops[step] == UNEQUAL:
            return -1 if fabs(gap) > doubt else 1
        if self.ops[step] == BELOW:
            return gap + doubt or TINY
        return gap + doubt - (max(share, self.leniency) * size if share >= 0 else 0)

    cdef double looked_up(self, Py_ssize_t step, double index, double *slope) noexcept nogil:
        """Between two entries it is linear."""
        cdef const double *table = self.tables + self.rights[step]
        cdef double last = self.numbers[step]
        slope[0] = 0
        if not 0 <= index <= last:
            return NAN
        cdef Py_ssize_t below = <Py_ssize_t>index
        if last:
            slope[0] = table[below + 1] - table[below] if below < last else (
                table[below] - table[below - 1]
            )
        return table[below] + (index - below) * slope[0]

    cdef void write_gradient(self, Py_ssize_t k, const double *values,
                             double *gradient) noexcept nogil:
        cdef Py_ssize_t step, left, right
        cdef double a, b, result, weight, by_left, by_right
        cdef int64_t op
        for step in range(self.variable_starts[k], self.variable_starts[k + 1]):
            gradient[self.variables[step]] = 0
        for step in range(self.starts[k], self.starts[k + 1]):
            self.adjoints[step] = step + 1 == self.starts[k + 1]
        for step in range(self.starts[k + 1] - 1, self.starts[k] - 1, -1):
            op, left, right = self.ops[step], self.lefts[step], self.rights[step]
            weight, result, by_left, by_right = self.adjoints[step], self.results[step], 1, 0
            if not weight or op == CONSTANT or op == UNEQUAL or not fabs(result) < INFINITY:
                continue
            if op <= LOOKUP:
                if op == LOOKUP:
                    self.looked_up(step, values[left], &by_left)
                gradient[left] += weight * by_left
                continue
            right = left if op == GUARDED else right
            a, b = self.results[left], self.results[right]
            if op == ADD:
                by_right = 1
            elif op == SUBTRACT or op == AT_MOST or op == BELOW:
                by_right = -1
            elif op == MULTIPLY:
                by_left, by_right = b, a
            elif op == DIVIDE or op == FLOOR_DIVIDE:
                by_left, by_right = 1 / b, -a / (b * b)
            elif op == MODULO or op == REMAINDER:
                by_right = (result - a) / b
            elif op == POWER:
                by_left = 2 * a if b == 2 else b * pow(a, b - 1)
                by_right = result * log(a) if a > 0 and self.ops[right] != CONSTANT else 0
            elif op == ABSOLUTE:
                by_left = copysign(1, a)
            elif (op == LEAST or op == MOST) and result != a:
                by_left, by_right = 0, 1
            self.adjoints[left] += weight * by_left
            self.adjoints[right] += weight * by_right


@cython.final
cdef class Conditions(Stateful):
    def __init__(self, tape, parameters):
        self.formulas, self.count = Formulas(tape), len(parameters)
        self.parameters = self.hold_ints(parameters)
        self.is_active = self.hold_ints(np.ones(tape.size))

    def inactive(self, values):
        """The indices of the parameters that these values leave out."""
        values = read_vector(values, self.formulas.size, "values")
        self.decide(<double *>address(values))
        return [self.parameters[k] for k in range(self.count)
                if not self.is_active[self.parameters[k]]]

    cdef void decide(self, const double *values) noexcept nogil:
        cdef Py_ssize_t k
        for k in range(self.count):
            self.is_active[self.parameters[k]] = (
                self.formulas.excess(k, values, self.is_active) <= 0
            )

"""The primal simplex method with bounded variables, for moving one variable as far as it can go.

A nonbasic variable may rest between its bounds, so nothing moves further than it must. No entry
is ever compared with a fixed threshold, so the variables may have any mix of magnitudes.
"""

cimport cython
from libc.math cimport copysign, fabs
from libc.string cimport memcpy

# A difference this much smaller than its terms is rounding error.
cdef double CANCELLED = 1e-12


@cython.final
cdef class Tableau(Stateful):
    def __init__(self, matrix):
        self.height, self.width = matrix.shape
        count = self.height + self.width
        self.matrix, self.rates = self.hold(matrix), self.scratch(matrix.size)
        self.low, self.high = self.scratch(count), self.scratch(count)
        self.values, self.spans = self.scratch(count), self.scratch(count)
        self.tolerances, self.places = self.scratch(count), self.keep_ints(None, count)
        self.basic = self.keep_ints(None, self.height)
        self.nonbasic = self.keep_ints(None, self.width)

    cdef void restart(self) noexcept nogil:
        cdef Py_ssize_t i, k, width = self.width
        cdef double value, span
        memcpy(self.rates, self.matrix, self.height * width * sizeof(double))
        for k in range(width):
            self.nonbasic[k] = self.places[k] = k
        for i in range(self.height):
            value = span = 0
            for k in range(width):
                value += self.matrix[i * width + k] * self.values[k]
                span += fabs(self.matrix[i * width + k]) * self.spans[k]
            self.basic[i] = self.places[width + i] = width + i
            self.values[width + i], self.spans[width + i] = value, span
        self.work_left -= (self.height + 8) * (width + 8)

    cdef bint make_feasible(self) noexcept nogil:
        """Bring in one variable at a time, while those that are within their bounds stay so."""
        cdef Py_ssize_t v
        for v in range(self.width + self.height):
            if not self.push(v, min(max(self.values[v], self.low[v]), self.high[v])):
                return False
        return True

    cdef bint push(self, Py_ssize_t variable, double to) noexcept nogil:
        """Returns whether the variable got there. If not, it is as near as it can be."""
        cdef Py_ssize_t row, column, other, blocking
        cdef double gap, step, room
        while True:
            gap = to - self.values[variable]
            if fabs(gap) <= self.tolerances[variable]:
                return True
            if self.work_left <= 0:
                return False
            self.work_left -= 4 * (self.width + self.height + 4)
            column, step = self.places[variable], gap
            row = column - self.width
            if row >= 0:
                column = self.entering(row, gap)
                if column < 0:
                    return False
                step = gap / self.rates[row * self.width + column]
            other = self.nonbasic[column]
            room = (self.high if step > 0 else self.low)[other] - self.values[other]
            blocking = self.advance(column, step if fabs(step) <= fabs(room) else room)
            if blocking >= 0:
                self.pivot(blocking, column)
            elif fabs(step) <= fabs(room):
                self.values[variable] = to
            else:
                self.values[other] = (self.high if step > 0 else self.low)[other]
                if other == variable:
                    return False

    cdef Py_ssize_t entering(self, Py_ssize_t row, double sign) noexcept nogil:
        """The column that can move this row furthest in this direction, or -1 if none can."""
        cdef Py_ssize_t k, v, best = -1
        cdef double rate, room, gain, most = 0
        for k in range(self.width):
            rate, v = self.rates[row * self.width + k], self.nonbasic[k]
            if rate:
                room = self.high[v] - self.values[v] if (rate > 0) == (sign > 0) else (
                    self.values[v] - self.low[v]
                )
                gain = fabs(rate) * min(room, self.spans[v])
                if gain > most:
                    best, most = k, gain
        return best

    cdef Py_ssize_t advance(self, Py_ssize_t column, double step) noexcept nogil:
        """Move a nonbasic variable by up to `step`. Returns the row that stopped it, or -1."""
        cdef Py_ssize_t i, v, blocking = -1
        cdef double rate, room, sign = copysign(1, step), length = fabs(step), limit = length
        for i in range(self.height):
            rate, v = sign * self.rates[i * self.width + column], self.basic[i]
            room = self.high[v] - self.values[v] if rate > 0 else self.values[v] - self.low[v]
            # The tolerance favours large pivots. A bound that is still broken stops nothing.
            if room >= -self.tolerances[v] and room + self.tolerances[v] / 2 < limit * fabs(rate):
                if rate:
                    limit = max(room + self.tolerances[v] / 2, 0.0) / fabs(rate)
                    blocking, length = i, max(room, 0.0) / fabs(rate)
        self.values[self.nonbasic[column]] += sign * length
        for i in range(self.height):
            self.values[self.basic[i]] += sign * length * self.rates[i * self.width + column]
        if blocking >= 0:
            v, rate = self.basic[blocking], sign * self.rates[blocking * self.width + column]
            self.values[v] = (self.high if rate > 0 else self.low)[v]
        return blocking

    cdef void pivot(self, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
        cdef Py_ssize_t i, k, width = self.width
        cdef double *new = self.rates + row * width
        cdef double *other
        cdef double factor, rate, inverse = 1 / new[column]
        for k in range(width):
            new[k] *= -inverse
        new[column] = inverse
        for i in range(self.height):
            other = self.rates + i * width
            factor = other[column]
            if factor and i != row:
                other[column] = 0
                for k in range(width):
                    rate = other[k] + factor * new[k]
                    other[k] = rate if fabs(rate) > CANCELLED * fabs(other[k]) else 0
                self.work_left -= width + 4
        self.basic[row], self.nonbasic[column] = self.nonbasic[column], self.basic[row]
        self.places[self.basic[row]], self.places[self.nonbasic[column]] = width + row, column

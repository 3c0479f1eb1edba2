"""The location and the scale of each column of the contexts, which one freak value cannot spoil."""

cimport cython
from libc.math cimport exp, fabs, log, sqrt

from bcofast.estimation.constants cimport tuned
from bcofast.estimation.matrices cimport clamp

cdef double LEAP = 2  # a value counts as at most this many ranges beyond those before it
cdef double LEAST_ROWS = 5  # that show a range


@cython.final
cdef class Moments(Stateful):
    def __init__(self, Py_ssize_t size):
        self.size = size
        self.keep_struct("totals", &self.totals, sizeof(Totals))
        self.means, self.squares = self.keep_doubles("means", size), self.keep_doubles("squares", size)
        self.fourths, self.steps = self.keep_doubles("fourths", size), self.keep_doubles("steps", size)
        self.least, self.most = self.keep_doubles("least", size), self.keep_doubles("most", size)

    cdef bint note(self, const double *x, double loss) noexcept nogil:
        """Returns whether a value lies far beyond those before it."""
        cdef Py_ssize_t j
        cdef Totals *totals = &self.totals
        cdef double value, room, square, step = fabs(loss - totals.last_loss)
        cdef double gain = 1 / (totals.count + 1), leap = LEAP if totals.count >= LEAST_ROWS else 1e200
        cdef bint is_novel = False
        step = log(step) if step and totals.count else totals.steps / max(totals.count - 1, 1.0)
        for j in range(self.size):
            if not totals.count:
                self.least[j] = self.most[j] = x[j]
            value = x[j]
            if not self.least[j] <= value <= self.most[j]:
                room = leap * (self.most[j] - self.least[j])
                value = clamp(value, self.least[j] - room, self.most[j] + room) if room else value
                is_novel |= value != x[j] or not room
                self.least[j], self.most[j] = min(self.least[j], value), max(self.most[j], value)
            square = (value - self.means[j]) ** 2 * (1 - gain)
            self.means[j] += gain * (value - self.means[j])
            self.squares[j] += square
            self.fourths[j] += square / (self.squares[j] + 1e-300) * (square - self.fourths[j])
            self.steps[j] += square * step
        totals.steps, totals.squared_steps = totals.steps + step, totals.squared_steps + step * step
        totals.count, totals.last_loss = totals.count + 1, loss
        return is_novel

    cdef bint tame(self, double *out, const double *x) noexcept nogil:
        """If a value lies far beyond those so far, write x with such values brought nearer."""
        cdef Py_ssize_t j
        cdef double room
        cdef bint is_novel = False
        for j in range(self.size):
            room = LEAP * (self.most[j] - self.least[j]) + fabs(self.means[j]) * (not self.squares[j])
            out[j] = clamp(x[j], self.least[j] - room, self.most[j] + room)
            is_novel |= out[j] != x[j]
        return is_novel

    cdef Py_ssize_t steadiest(self) noexcept nogil:
        """The column that is most like a constant, or -1 if each varies by more than its mean."""
        cdef Py_ssize_t j, best = -1
        cdef double least = self.totals.count
        for j in range(self.size):
            if self.squares[j] < least * self.means[j] ** 2:
                least, best = self.squares[j] / self.means[j] ** 2, j
        return best

    cdef double usual_step(self) noexcept nogil:
        return exp(self.totals.steps / (self.totals.count - 1))

    cdef double prominence(self, Py_ssize_t column) noexcept nogil:
        """By what factor the loss is clearly wilder when this column is far from its mean."""
        cdef double n = self.totals.count - 1
        if not self.squares[column]:
            return 1
        cdef double mean = self.totals.steps / n
        cdef double variance = max(self.totals.squared_steps / n - mean * mean, 0.0)
        cdef double error = sqrt(variance * self.fourths[column] / self.squares[column])
        return exp(clamp(self.steps[column] / self.squares[column] - mean - tuned.prominent * error, 0, 100))

"""The location and the scale of each column of the contexts, which one freak value cannot spoil."""

cimport cython
from libc.math cimport exp, fabs, log, sqrt

from bcofast.estimation.matrices cimport clamp, clear

cdef double LEAP = 2  # a value counts as at most this many ranges beyond those before it
cdef double LEAST_ROWS = 5  # that show a range
cdef double LONGEST_STEP = 12  # in e-folds beyond the usual one
cdef double WILD = 10  # a prominence


@cython.final
cdef class Scaling(Stateful):
    def __init__(self, Py_ssize_t size):
        self.size, self.pivot = size, -1
        self.keep_int("pivot", &self.pivot, -1, size - 1)
        self.keep_struct("totals", &self.totals, sizeof(Totals))
        self.leans, self.sizes = self.keep_doubles("leans", size), self.keep_doubles("sizes", size)
        self.prominences = self.keep_doubles("prominences", size)
        self.wildness = self.keep_doubles("wildness", size)
        self.means, self.steps = self.keep_doubles("means", size), self.keep_doubles("steps", size)
        self.squares = self.keep_doubles("squares", size)
        self.fourths = self.keep_doubles("fourths", size)
        self.least, self.most = self.keep_doubles("least", size), self.keep_doubles("most", size)

    cdef bint note(self, const double *x, double loss) noexcept nogil:
        """Returns whether a value lies far beyond those before it."""
        cdef Py_ssize_t j
        cdef Totals *totals = &self.totals
        cdef double value, room, square, step = fabs(loss - totals.last_loss)
        cdef double gain = 1 / (totals.count + 1)
        cdef double leap = LEAP if totals.count >= LEAST_ROWS else 1e200
        cdef bint is_novel = False
        if totals.count:
            value = totals.steps / max(totals.count - 1, 1.0)
            step = log(step) if step else value
            if totals.count > LEAST_ROWS:  # one outlier must not make a column seem wild
                step = min(step, value + LONGEST_STEP)
            totals.steps += step
            totals.squared_steps += step * step
        for j in range(self.size):
            value = x[j]
            if not totals.count:
                self.least[j] = self.most[j] = value
            elif not self.least[j] <= value <= self.most[j]:
                room = leap * (self.most[j] - self.least[j])
                value = clamp(value, self.least[j] - room, self.most[j] + room) if room else value
                is_novel |= value != x[j] or not room
                self.least[j], self.most[j] = min(self.least[j], value), max(self.most[j], value)
            square = (value - self.means[j]) ** 2 * (1 - gain)
            self.means[j] += gain * (value - self.means[j])
            self.squares[j] += square
            self.fourths[j] += square / (self.squares[j] + 1e-300) * (square - self.fourths[j])
            self.steps[j] += square * step
        totals.count, totals.last_loss = totals.count + 1, loss
        return is_novel

    cdef void tame(self, double *out, const double *x) noexcept nogil:
        """x, with any value that lies far beyond those so far brought nearer."""
        cdef Py_ssize_t j
        cdef double room
        for j in range(self.size):
            room = LEAP * (self.most[j] - self.least[j]) or fabs(self.most[j])
            out[j] = min(max(x[j], self.least[j] - room), self.most[j] + room)

    cdef void choose_pivot(self) noexcept nogil:
        """The column that is most like a constant, unless each varies by more than its mean."""
        cdef Py_ssize_t j
        cdef double least = self.totals.count
        self.pivot = -1
        for j in range(self.size):
            if self.squares[j] < least * self.means[j] ** 2:
                least, self.pivot = self.squares[j] / self.means[j] ** 2, j
        clear(self.leans, self.size)
        for j in range(self.size if self.pivot >= 0 else 0):
            self.leans[j] = (j != self.pivot) * self.means[j] / self.means[self.pivot]

    cdef void measure(self) noexcept nogil:
        cdef Py_ssize_t j
        cdef double n = max(self.totals.count - 1, 1.0), usual = self.totals.steps / n
        cdef double variance = max(self.totals.squared_steps / n - usual * usual, 0.0)
        cdef double mean, square, excess
        self.totals.has_wild_columns = False
        for j in range(self.size):
            mean, square, excess = self.means[j], self.fourths[j], 0
            if self.pivot >= 0:
                mean -= self.leans[j] * self.means[self.pivot]
                square += self.leans[j] ** 2 * self.fourths[self.pivot]
            square += mean * mean
            self.sizes[j] = sqrt(square) if square > 1e-280 else 0
            if self.squares[j]:  # less its standard error
                excess = self.steps[j] / self.squares[j] - usual
                excess -= sqrt(variance * self.fourths[j] / self.squares[j])
            self.prominences[j], self.wildness[j] = exp(min(excess, 100.0)) if excess > 0 else 1, 0
            if self.prominences[j] > WILD and self.sizes[j]:
                self.wildness[j] = exp(usual) * self.prominences[j] / square
                self.totals.has_wild_columns = True

    cdef double wild_step(self, const double *features) noexcept nogil:
        """How far the loss is apt to leap in this context, beyond its usual steps."""
        cdef Py_ssize_t j
        cdef double total = 0
        for j in range(self.size if self.totals.has_wild_columns else 0):
            total += self.wildness[j] * features[j] ** 2
        return total

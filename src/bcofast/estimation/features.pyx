"""The features that the model makes of a raw context, whatever its units and its extremes."""

cimport cython
from libc.math cimport INFINITY, fabs, isnan, log, log1p, sqrt

from bcofast.estimation.matrices cimport sort

cdef double BULK = 4  # spreads on each side of the median
cdef double GOLDEN = 0.6180339887498949  # its multiples fall in step with no period of the data

cdef enum:
    SAMPLE = 48  # values, which give a column's quantiles
    HATS = 11
    PLAIN_CANDIDATES = 7

# Each hat's centre and half-width, in standard deviations from the mean.
cdef double[HATS] HAT_CENTERS = [0, -1, 0, 1, -1.5, -1, -0.5, 0, 0.5, 1, 1.5]
cdef double[HATS] HAT_WIDTHS = [2, 1, 1, 1, 0.5, 0.5, 0.5, 0.5, 0.5, 0.5, 0.5]


@cython.final
cdef class Features(Stateful):
    def __init__(self, Observations store not None, Py_ssize_t size, Py_ssize_t count):
        self.store, self.size, self.count = store, size, count
        self.columns = <Column *>self.keep_doubles("columns", size * (sizeof(Column) // 8))
        self.features = <Feature *>self.keep_doubles("features", count * (sizeof(Feature) // 8))
        self.tamed = self.scratch(size)

    cdef bint is_consistent(self) except -1:
        indices = self.kept["features"].reshape(self.count, -1)[:, :3]
        return ((0 <= indices) & (indices < [KINDS, self.size, self.size])).all()

    cdef void measure(self, bint only_widens) noexcept nogil:
        """Fit each column's ends to the stored contexts, and to earlier ones if it only widens."""
        cdef Py_ssize_t i, j, n, rows = self.store.count
        cdef double[SAMPLE] sample
        cdef double x, place, median, total, squares
        cdef Column now
        cdef Column *column
        for j in range(self.size):
            column, n, place = self.columns + j, 0, 0
            now = Column(0, 0, 0, INFINITY, -INFINITY, 0, 0)
            for i in range(rows):
                x = self.context(i)[j]
                if not isnan(x):
                    now.least, now.most = min(now.least, x), max(now.most, x)
                    sample[0] = x
            if now.least > now.most:
                continue
            for i in range(min(rows, SAMPLE)):
                place += GOLDEN - (place + GOLDEN >= 1)
                x = self.context(i if rows <= SAMPLE else <Py_ssize_t>(place * rows))[j]
                if not isnan(x):
                    sample[n] = x
                    n += 1
            sort(sample, n)
            n = max(n, 1)
            median, now.spread = sample[n // 2], (sample[n - 1 - n // 10] - sample[n // 10]) / 2.5
            now.spread = now.spread or now.most - now.least  # as for a rare indicator
            now.low, now.high = median - BULK * now.spread, median + BULK * now.spread
            if only_widens and (column.spread or column.mean):
                now.low, now.high = min(now.low, column.low), max(now.high, column.high)
                now.least, now.most = min(now.least, column.least), max(now.most, column.most)
                now.spread = max(now.spread, column.spread)
            column[0], n, total, squares = now, 0, 0, 0
            for i in range(rows):
                x = self.context(i)[j]
                if not isnan(x):
                    x = self.tame(j, x) - median
                    n, total, squares = n + 1, total + x, squares + x * x
            column.mean, column.sd = median + total / n, sqrt(max(squares - total**2 / n, 0.0) / n)
        for j in range(0 if only_widens else self.count):
            if self.features[j].kind == PRODUCT:
                self.features[j].first = self.columns[<Py_ssize_t>self.features[j].column].mean
                self.features[j].second = self.columns[<Py_ssize_t>self.features[j].other].mean

    cdef bint is_novel(self, const double *context) noexcept nogil:
        """Whether a value lies further beyond the column's ends than those lie apart."""
        cdef Py_ssize_t j
        cdef double low, high
        for j in range(self.size):
            low = min(self.columns[j].least, self.columns[j].low)
            high = max(self.columns[j].most, self.columns[j].high)
            if context[j] - high > high - low or low - context[j] > high - low:
                return True
        return False

    cdef double tame(self, Py_ssize_t column, double x) noexcept nogil:
        cdef const Column *c = self.columns + column
        if c.low <= x <= c.high:
            return x
        if x > c.high:
            x = min(x, c.most) - c.high
            return c.high + (c.spread * log1p(x / c.spread) if x > 0 < c.spread else 0)
        if x < c.low:
            x = c.low - max(x, c.least)
            return c.low - (c.spread * log1p(x / c.spread) if x > 0 < c.spread else 0)
        return c.mean

    cdef double evaluate(self, const Feature *feature, const double *context,
                         const double *tamed) noexcept nogil:
        """`tamed` must hold the feature's columns."""
        cdef Py_ssize_t j = <Py_ssize_t>feature.column
        cdef int kind = <int>feature.kind
        cdef const Column *c = self.columns + j
        cdef double x = tamed[j], value = 0
        if kind == LINEAR:
            return x
        if kind == PRODUCT:
            return (x - feature.first) * (tamed[<Py_ssize_t>feature.other] - feature.second)
        if kind == HAT:
            value = max(1 - fabs(x - feature.first) / feature.second, 0.0)
        elif kind == LOG:
            value = log(max(x, feature.first))
        elif kind == MISSING:
            value = isnan(context[j]) != 0
        elif kind != UNUSED and not isnan(context[j]):
            value = max(min(context[j], c.most) - c.high if feature.first > 0
                        else c.low - max(context[j], c.least), 0.0)
            if kind == EXTREME:
                value = min(value / (c.high - c.low + 1e-300), 1.0)
        return value - feature.lean * x

    cdef void write(self, double *values, const double *context) noexcept nogil:
        cdef Py_ssize_t j
        for j in range(self.size):
            self.tamed[j] = self.tame(j, context[j])
        for j in range(self.count):
            values[j] = self.evaluate(self.features + j, context, self.tamed)

    cdef bint write_candidate(self, Feature *feature, Py_ssize_t column,
                              Py_ssize_t number) noexcept nogil:
        """One of the features that a column offers, or an unused one. False past the last."""
        cdef const Column *c = self.columns + column
        cdef double side = 1 if number % 2 else -1
        feature[0] = Feature(UNUSED, column, 0, side, 0, 0)
        if number < 2:
            feature.kind = MISSING if number else LINEAR
        elif number < PLAIN_CANDIDATES - 1:
            if c.most > c.high if side > 0 else c.least < c.low:
                feature.kind = EXTREME if number < 4 else TAIL
        elif number < PLAIN_CANDIDATES:
            feature.kind, feature.first = LOG if c.least > 0 else UNUSED, c.least / 2
        elif number < PLAIN_CANDIDATES + HATS and c.sd:
            feature.kind = HAT
            feature.first = c.mean + c.sd * HAT_CENTERS[number - PLAIN_CANDIDATES]
            feature.second = c.sd * HAT_WIDTHS[number - PLAIN_CANDIDATES]
        return number < PLAIN_CANDIDATES + HATS

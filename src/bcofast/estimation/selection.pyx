"""Chooses the features of the context that the residuals call for."""

cimport cython
from libc.math cimport log, sqrt

from bcofast.core.kernels cimport vec
from bcofast.estimation.constants cimport tuned
from bcofast.estimation.features cimport LINEAR, PRODUCT, UNUSED
from bcofast.estimation.matrices cimport clear

cdef enum:
    MOST_PAIRED = 12  # columns, whose products are candidates


@cython.final
cdef class Selection(Stateful):
    def __init__(self, Features features not None, Py_ssize_t outputs, Py_ssize_t steering,
                 Py_ssize_t first_fixed, Py_ssize_t last_fixed):
        cdef Py_ssize_t j, capacity = features.store.capacity
        self.features, self.outputs, self.steering = features, outputs, steering
        self.capacity, self.first_fixed, self.last_fixed = capacity, first_fixed, last_fixed
        for j in range(first_fixed, last_fixed):
            features.features[j] = Feature(LINEAR, j - first_fixed, 0, 0, 0, 0)
        self.places = <Py_ssize_t *>self.keep_ints(None, capacity)
        self.scores = self.scratch((outputs + 1) * capacity)
        self.squared_scores = self.scratch((outputs + 1) * capacity)
        self.strengths, self.is_new = self.scratch(features.count), self.scratch(features.count)
        self.importances, self.sums = self.scratch(features.size), self.scratch(2 * outputs + 2)
        self.tamed, self.others = self.scratch(capacity), self.scratch(capacity)
        self.values = self.scratch(capacity)

    cdef void review(self) noexcept nogil:
        """Each column may gain its best feature, and each pair of columns its product."""
        cdef Py_ssize_t i, j, number, paired = 0, size = self.features.size
        cdef Py_ssize_t[MOST_PAIRED] leaders
        cdef Feature feature, for_level, for_slopes
        cdef Evidence found, best
        for j in range(self.outputs + 1):
            for i in range(j * self.capacity, j * self.capacity + self.rows):
                self.squared_scores[i] = self.scores[i] * self.scores[i]
        clear(self.is_new, self.features.count)
        for j in range(size):
            self.read(self.tamed, j)
            best, number = Evidence(0, 0), 0
            while self.features.write_candidate(&feature, j, number):
                found, number = self.test(&feature), number + 1
                if found.level > best.level:
                    best.level, for_level = found.level, feature
                if found.slopes > best.slopes:
                    best.slopes, for_slopes = found.slopes, feature
            if not self.admit(&for_slopes, best.slopes, True):
                self.admit(&for_level, best.level, False)
        while paired < min(size, MOST_PAIRED):
            number = 0
            for j in range(size):
                if self.importances[j] > self.importances[number]:
                    number = j
            leaders[paired], self.importances[number], paired = number, -1e300, paired + 1
            self.read(self.tamed, number)
            for j in leaders[:paired]:
                self.read(self.others, j)
                feature = Feature(PRODUCT, number, j, self.features.columns[number].mean,
                                  self.features.columns[j].mean, 0)
                found = self.test(&feature)
                if not self.admit(&feature, found.slopes, True):
                    self.admit(&feature, found.level, False)

    cdef void read(self, double *values, Py_ssize_t column) noexcept nogil:
        """The column's tamed value in each row."""
        cdef Py_ssize_t i
        for i in range(self.rows):
            values[i] = self.features.tame(column, self.features.context(self.places[i])[column])

    cdef Evidence test(self, Feature *feature) noexcept nogil:
        """Its columns must have been read. This sets its `lean`."""
        cdef Py_ssize_t i, n = self.rows, m = self.outputs + 1, j = <Py_ssize_t>feature.column
        cdef double *values = self.values
        cdef double *centered = self.others
        cdef double whole, z_squared = 0, slopes = 0
        if feature.kind == UNUSED:
            return Evidence(0, 0)
        for i in range(n):
            if feature.kind == PRODUCT:
                values[i] = (self.tamed[i] - feature.first) * (self.others[i] - feature.second)
            else:
                self.features.tamed[j] = self.tamed[i]
                values[i] = self.features.evaluate(feature, self.features.context(self.places[i]),
                                                   self.features.tamed)
        whole = vec.dot(values, values, n)
        vec.affine(values, -vec.sum(values, n) / n, 1, values, n)
        if feature.kind != PRODUCT and feature.kind != LINEAR and self.features.columns[j].sd:
            vec.affine(centered, -vec.sum(self.tamed, n) / n, 1, self.tamed, n)
            feature.lean = vec.dot(values, centered, n) / (vec.dot(centered, centered, n) + 1e-300)
            vec.add_scaled(values, -feature.lean, centered, n)
        if not vec.dot(values, values, n) > 1e-24 * whole:  # only rounding error is left
            return Evidence(0, 0)
        vec.multiply(self.sums, self.scores, self.capacity, NULL, m, values, n)
        for i in range(n):
            values[i] *= values[i]
        vec.multiply(self.sums + m, self.squared_scores, self.capacity, NULL, m, values, n)
        for i in range(m - 1, -1, -1):
            z_squared = self.sums[i] ** 2 / self.sums[m + i] if self.sums[m + i] else 0
            slopes += z_squared - 1 if i else 0
        return Evidence(z_squared - 1, slopes)

    cdef bint admit(self, const Feature *feature, double strength, bint steers) noexcept nogil:
        """Put it in place of the weakest feature of its kind, if it is clearly stronger."""
        cdef Py_ssize_t j, weakest = -1, copies = self.outputs if steers else 1
        cdef double luck = tuned.admission * sqrt(copies) + log(self.features.size)
        for j in range(0 if steers else self.steering,
                       self.steering if steers else self.features.count):
            if not self.first_fixed <= j < self.last_fixed:
                if weakest < 0 or self.strengths[j] < self.strengths[weakest]:
                    weakest = j
        if weakest < 0 or not strength > luck + max(self.strengths[weakest], 0.0):
            return False
        self.features.features[weakest] = feature[0]
        self.strengths[weakest], self.is_new[weakest] = strength, True
        return True

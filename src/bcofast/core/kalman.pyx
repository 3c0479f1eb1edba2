"""A Kalman filter on the weights: its covariance, and its mean within a set."""

cimport cython
from libc.math cimport sqrt
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from bcofast.core.kernels cimport vec

import numpy as np


# A Kalman filter's covariance: in full, or in many dimensions only its diagonal.

cdef enum:
    LARGEST_FULL = 256  # the most dimensions in which correlations are kept
cdef double SLACK = 1.2  # a variance is cut back to its limit once it is this many times that
cdef double WIDEST = 0.01  # a wide ball's prior is far less, yet a few of its weights may be large
cdef double BREADTH_RATE = 0.02  # of that running mean
cdef double FOLD = 16  # `scale` goes into the factor once it is this far from 1


cdef Covariance new_covariance(Py_ssize_t dim, double prior, bint always_full=False):
    return (Full if always_full or dim <= LARGEST_FULL else Diagonal)(dim, prior)


cdef class Covariance(Stateful):
    def __init__(self, Py_ssize_t dim, double prior):
        self.dim, self.prior, self.gain = dim, prior, self.scratch(dim)
        self.breadth, self.widest = dim, max(prior, WIDEST)

    cdef double variance(self, const double *x) noexcept nogil:
        return self.aim(x)

    cdef double aim(self, const double *x) noexcept nogil:
        return 0

    cdef void update(self, const double *x, double ratio, double growth) noexcept nogil:
        pass

    cdef void reopen(self, double growth) noexcept nogil:
        pass


@cython.final
cdef class Full(Covariance):
    """P = scale F F'. Unlike P itself, a factor cannot be made indefinite by rounding error."""

    cdef double *factor
    cdef double *root  # F'x
    cdef double scale
    cdef int64_t turn  # the coordinate to check next: one a round keeps the cost at O(d²)

    def __init__(self, Py_ssize_t dim, double prior):
        Covariance.__init__(self, dim, prior)
        self.factor, self.root = self.keep_doubles("factor", dim * dim), self.scratch(dim)
        np.fill_diagonal(self.kept["factor"].reshape(dim, dim), sqrt(prior))
        self.scale, self.is_full = 1, True
        self.keep_double("scale", &self.scale)
        self.keep_int("turn", &self.turn, 0, max(dim - 1, 0))

    cdef double variance(self, const double *x) noexcept nogil:
        memset(self.root, 0, self.dim * sizeof(double))
        vec.add_rows(self.root, 1, x, self.factor, self.dim, NULL, self.dim, self.dim)
        return self.scale * vec.dot(self.root, self.root, self.dim)

    cdef double aim(self, const double *x) noexcept nogil:
        self.aimed = self.variance(x)
        self.find_gain()
        return self.aimed

    cdef void find_gain(self) noexcept nogil:
        cdef double scale = self.scale
        cdef Py_ssize_t i
        vec.multiply(self.gain, self.factor, self.dim, NULL, self.dim, self.root, self.dim)
        for i in range(self.dim):
            self.gain[i] *= scale

    cdef void rescale(self, double ratio) noexcept nogil:
        """Potter's update."""
        cdef double step = (sqrt(ratio) - 1) / self.aimed
        cdef Py_ssize_t i
        for i in range(self.dim):
            vec.add_scaled(self.factor + i * self.dim, step * self.gain[i], self.root, self.dim)

    cdef void bound(self, Py_ssize_t i) noexcept nogil:
        cdef const double *row = self.factor + i * self.dim
        self.aimed = self.scale * vec.dot(row, row, self.dim)
        if self.aimed > SLACK * self.widest:
            memcpy(self.root, row, self.dim * sizeof(double))
            self.find_gain()
            self.rescale(self.widest / self.aimed)

    cdef void grow(self, double growth) noexcept nogil:
        cdef double root
        cdef Py_ssize_t i
        self.scale *= growth
        if not 1 / FOLD < self.scale < FOLD:
            root, self.scale = sqrt(self.scale), 1
            for i in range(self.dim * self.dim):
                self.factor[i] *= root

    cdef void update(self, const double *x, double ratio, double growth) noexcept nogil:
        if self.aimed > 1e-290:
            self.rescale(ratio)
        self.grow(growth)
        self.bound(self.turn)
        self.turn = self.turn + 1 if self.turn + 1 < self.dim else 0

    cdef void reopen(self, double growth) noexcept nogil:
        cdef Py_ssize_t i
        self.grow(growth)
        for i in range(self.dim):
            self.bound(i)


@cython.final
cdef class Diagonal(Covariance):
    """Each update is exact for the variances, and then the correlations are dropped."""

    cdef double *variances
    cdef double *shares  # of x'Px, by coordinate

    def __init__(self, Py_ssize_t dim, double prior):
        Covariance.__init__(self, dim, prior)
        self.variances = self.keep_doubles("variances", dim)
        self.kept["variances"][:] = prior
        self.shares = self.scratch(dim)
        self.keep_double("breadth", &self.breadth)

    cdef double aim(self, const double *x) noexcept nogil:
        cdef double *gain = self.gain
        cdef const double *variances = self.variances
        cdef Py_ssize_t i
        for i in range(self.dim):
            gain[i] = variances[i] * x[i]
        self.aimed = vec.dot(gain, x, self.dim)
        return self.aimed

    cdef void update(self, const double *x, double ratio, double growth) noexcept nogil:
        cdef double inverse = 1 / self.aimed if self.aimed > 1e-290 else 0, step = ratio - 1
        cdef double widest = self.widest, kept = min(ratio, 1.0)
        cdef double *variances = self.variances
        cdef double *shares = self.shares
        cdef const double *gain = self.gain
        cdef double breadth
        cdef Py_ssize_t i
        for i in range(self.dim):
            shares[i] = gain[i] * x[i] * inverse
            # `kept` is a bound that only rounding error can break.
            variances[i] = min(variances[i] * growth * max(1 + step * shares[i], kept), widest)
        if inverse:  # the squared shares of d normal features sum to about 3 / d
            breadth = min(3 / vec.dot(shares, shares, self.dim), <double>self.dim)
            self.breadth += BREADTH_RATE * (breadth - self.breadth)

    cdef void reopen(self, double growth) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.dim):
            self.variances[i] = min(self.variances[i] * growth, self.widest)


# A Gaussian belief about the best weights, whose mean stays in the set.

cdef enum:
    CORRECTIONS = 3  # the most faces that one step is slid along
cdef double INSIDE = 1e-24  # a squared distance from the set that is only rounding error


@cython.final
cdef class Estimate(Stateful):
    def __init__(self, domain, start, Covariance covariance not None):
        """`domain` is the rounded set, and `start` a point of it."""
        self.dim, self.projector = domain.dim, domain._new_projector()
        self.covariance = covariance
        self.keep_part("projector", self.projector)
        self.keep_part("covariance", self.covariance)
        self.mean = self.keep_doubles("mean", self.dim)
        self.kept["mean"][:] = start
        self.momentum = self.keep_doubles("momentum", self.dim)
        self.moved, self.normal = self.scratch(self.dim), self.scratch(self.dim)
        self.planned = self.scratch(self.dim)

    cdef int plan(self, const double *x, double shift) except -1 nogil:
        vec.combine(self.moved, 1, self.mean, shift / self.covariance.aimed, self.covariance.gain,
                    self.dim)
        if self.bring_inside():
            self.covariance.aim(x)
        return 0

    cdef int bring_inside(self) except -1 nogil:
        """Set `planned` to a point of the set near `moved`, as the covariance measures distance.

        A plain projection would undo progress along the directions that are already well known.
        Returns whether the covariance was aimed elsewhere.
        """
        cdef double excess, spread
        cdef int i
        self.projector.project(self.moved, self.planned)
        for i in range(CORRECTIONS):
            vec.combine(self.normal, 1, self.moved, -1, self.planned, self.dim)
            excess = vec.dot(self.normal, self.normal, self.dim)
            if excess < INSIDE:
                return i > 0
            spread = self.covariance.aim(self.normal)
            if not spread > 1e-290:
                break
            vec.add_scaled(self.moved, -excess / spread, self.covariance.gain, self.dim)
            self.projector.project(self.moved, self.planned)
        return 1

    cdef void move(self, double fading) noexcept nogil:
        vec.combine(self.moved, 1, self.planned, -1, self.mean, self.dim)
        vec.combine(self.normal, 1 - fading, self.momentum, 1, self.moved, self.dim)
        memcpy(self.momentum, self.normal, self.dim * sizeof(double))
        memcpy(self.mean, self.planned, self.dim * sizeof(double))

    cdef void leap(self) noexcept nogil:
        memset(self.momentum, 0, self.dim * sizeof(double))
        memcpy(self.mean, self.planned, self.dim * sizeof(double))

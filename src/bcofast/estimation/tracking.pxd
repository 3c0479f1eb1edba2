cimport cython
from libc.stdint cimport int64_t

from bcofast.core.state cimport Stateful


cdef struct Level:
    # Given the slopes, the loss at the filter's `mean_offset` has this mean and variance.
    double mean
    double variance


cdef struct Innovation:
    double error
    double slope_variance  # the part of its variance that comes from the slopes


@cython.final
cdef class SlopeFilter(Stateful):
    # A square-root Kalman filter for a level and slopes. The slopes' covariance is root' root.
    # A diagonal filter keeps only the diagonal of `root`, and so a round costs O(size).
    cdef Py_ssize_t size, stride
    cdef bint is_diagonal
    cdef double *slopes
    cdef double *root
    cdef double *mean_offset
    cdef Level level

    # Of the latest innovation: the offset less the mean one, and the covariance times that.
    cdef double *centered
    cdef double *gain
    cdef double *whitened

    cdef double predict(self, const double *u) noexcept nogil
    cdef Innovation compare(self, const double *u, double loss) noexcept nogil
    cdef void update(self, Innovation innovation, double variance,
                     double forgetting) noexcept nogil
    cdef double leading_variance(self, const double *u, Py_ssize_t count) noexcept nogil
    cdef double variance(self, const double *u) noexcept nogil
    cdef void draw(self, double *slopes, const double *normals) noexcept nogil


cdef enum:
    RIVALS = 3


cdef struct DriftState:
    double rate  # of forgetting, ρ in equation (8) of docs/method.md
    double leverage  # the running mean of an innovation's slope variance over its whole variance
    double wins  # of rivals, lately
    double[RIVALS] scores


@cython.final
cdef class Drift(Stateful):
    # Rival estimates of the slopes that forget faster, held as differences from the filter's.
    cdef Py_ssize_t size
    cdef double evidence  # that a rival needs
    cdef DriftState now
    cdef double *differences

    cdef void reset(self) noexcept nogil
    cdef bint watch(self, SlopeFilter filter, Innovation innovation, double variance,
                    double squared_error, double memory, bint level_drifts) noexcept nogil


cdef struct ChangeState:
    # For a rise and for a fall: the cumulative sum of equation (9), and the outliers' share.
    double[2] sums
    double[2] outlier_shares
    # The epoch's lowest level, the highest at which any epoch began, and the last rise to count.
    double lowest
    double highest
    double tolerated


@cython.final
cdef class ChangePoints(Stateful):
    cdef ChangeState now
    cdef int64_t *starts  # the round at which each sum last left zero

    cdef void reset(self) noexcept nogil
    cdef int64_t watch(self, double error, double sd, int64_t round) noexcept nogil
    cdef bint has_crept_up(self, double level, bint is_early, double noise) noexcept nogil

    cdef inline bint is_suspicious(self) noexcept nogil:
        """Whether the latest round may be part of a jump."""
        return max(self.now.sums[0], self.now.sums[1]) > 2

    cdef inline double least_change(self) noexcept nogil:
        """Anything smaller does not matter, however clear it is."""
        return 1e-4 * (self.now.highest - self.now.lowest)


cdef Py_ssize_t calm_since(const double *losses, Py_ssize_t first, Py_ssize_t count,
                           double noise) noexcept nogil

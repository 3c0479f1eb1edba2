cimport cython
from libc.stdint cimport int64_t

from bcofast.core.state cimport Stateful
from bcofast.tuning._formulas cimport Conditions


@cython.final
cdef class Codec(Stateful):
    # Converts among values, positions and coordinates; see `_space`. Of the `size` positions, the
    # first `numbers` are the numeric parameters', and the rest the choices'.
    cdef Py_ssize_t numbers, size, dim
    cdef int64_t *is_log
    cdef int64_t *is_integer
    cdef int64_t *is_listed
    cdef int64_t *choice_sizes  # by position; 0 for a number
    # A stepped value is (origin + position * step) / divisor, which is exact for decimals.
    cdef double *origins
    cdef double *steps
    cdef double *divisors
    cdef double *highs
    # The first and last positions, and the numbers' coordinates there.
    cdef double *first
    cdef double *last
    cdef double *lb
    cdef double *ub
    cdef double *near  # a coordinate this near a bound is on it

    cdef readonly Conditions conditions
    cdef double *values  # of the positions that were decided on last

    cdef list names
    cdef list lists  # by position: the values that it indexes, or None
    cdef dict template
    cdef bint has_containers

    cdef void locate(self, const double *positions, double *x) noexcept nogil
    cdef void read_numbers(self, const double *x, double *positions) noexcept nogil
    cdef void read_choices(self, const double *indicators, double *positions) noexcept nogil
    cdef void write_values(self, const double *positions, double *values) noexcept nogil
    cdef const int64_t *decide(self, const double *positions) noexcept nogil
    cdef bint allows(self, const double *positions) noexcept nogil
    cdef dict named(self, const double *positions)

    cdef inline double value(self, Py_ssize_t j, double position) noexcept nogil:
        return min((self.origins[j] + position * self.steps[j]) / self.divisors[j], self.highs[j])

    cdef inline double position(self, Py_ssize_t j, double value) noexcept nogil:
        return (value * self.divisors[j] - self.origins[j]) / self.steps[j]

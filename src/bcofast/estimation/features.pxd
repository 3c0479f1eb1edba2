cimport cython

from bcofast.core.state cimport Stateful
from bcofast.estimation.observations cimport Observations


cdef struct Column:
    # A value from `low` to `high` is taken as it is. Beyond those it grows as a logarithm, on the
    # scale `spread`, but only as far as the values seen so far: equation (16) of docs/method.md.
    double low
    double high
    double spread
    double least
    double most
    double mean  # of the values so taken. It stands in for a missing one
    double sd


# What a feature makes of a column's value x.
cdef enum:
    UNUSED
    LINEAR
    MISSING  # whether x is missing
    HAT  # a triangle of half-width `second` about `first`
    LOG
    EXTREME  # whether x is beyond the column's end on the side `first`
    TAIL  # by how much
    PRODUCT  # of x - `first` and column `other`'s value - `second`
    KINDS


cdef struct Feature:
    double kind
    double column
    double other
    double first
    double second
    double lean  # this multiple of x is subtracted, so that only the nonlinear part is left


@cython.final
cdef class Features(Stateful):
    # Turns a raw context into `count` features. A stored action ends with its context.
    cdef Observations store
    cdef Py_ssize_t size, count
    cdef Column *columns
    cdef Feature *features
    cdef double *tamed

    cdef void measure(self, bint only_widens) noexcept nogil
    cdef bint is_novel(self, const double *context) noexcept nogil
    cdef double tame(self, Py_ssize_t column, double x) noexcept nogil
    cdef double evaluate(self, const Feature *feature, const double *context,
                         const double *tamed) noexcept nogil
    cdef void write(self, double *values, const double *context) noexcept nogil
    cdef bint write_candidate(self, Feature *feature, Py_ssize_t column,
                              Py_ssize_t number) noexcept nogil

    cdef inline const double *context(self, Py_ssize_t row) noexcept nogil:
        return self.store.action(row + 1) - self.size

cimport cython
from libc.stdint cimport int64_t

from bcofast.core.state cimport Stateful


@cython.final
cdef class Tableau(Stateful):
    # The variables are the columns' and then the rows' of `matrix`. The caller sets their bounds,
    # spans and tolerances, and the columns' values, and then calls `restart`.
    cdef Py_ssize_t height, width
    cdef double *matrix
    cdef double *low
    cdef double *high
    cdef double *values
    cdef double *spans  # the size of a usual move
    cdef double *tolerances
    cdef int64_t work_left  # in multiplications, roughly

    cdef double *rates  # of each basic variable with each nonbasic one
    cdef int64_t *basic  # by row
    cdef int64_t *nonbasic  # by column
    cdef int64_t *places  # by variable: its column, or the width plus its row

    cdef void restart(self) noexcept nogil
    cdef bint make_feasible(self) noexcept nogil
    cdef bint push(self, Py_ssize_t variable, double to) noexcept nogil
    cdef Py_ssize_t entering(self, Py_ssize_t row, double sign) noexcept nogil
    cdef Py_ssize_t advance(self, Py_ssize_t column, double step) noexcept nogil
    cdef void pivot(self, Py_ssize_t row, Py_ssize_t column) noexcept nogil

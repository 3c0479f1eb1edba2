cimport cython

from bcofast.core.state cimport Stateful


# The columns of a row. The measurements follow them, and then the action and its context.
cdef enum:
    ROUND  # as the store numbers them
    LOSS
    SEED  # or NaN
    MEASURED


@cython.final
cdef class Table(Stateful):
    # Rounds that are kept outside the store of observations.
    cdef Py_ssize_t measured_size, record_size, width, capacity, count
    cdef double *rows

    cdef int reserve(self, Py_ssize_t capacity) except -1
    cdef double *append(self) noexcept nogil
    cdef void write(self, double *row, double round, double loss, double seed,
                    const double *measured, const double *record) noexcept nogil

    cdef inline double *row(self, Py_ssize_t number) noexcept nogil:
        return self.rows + number * self.width

    cdef inline double *record(self, Py_ssize_t number) noexcept nogil:
        return self.row(number) + MEASURED + self.measured_size

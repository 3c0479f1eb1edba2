cimport cython

from bcofast.adaptive.tables cimport Table
from bcofast.core.state cimport Stateful


# A row of the table, as in tables.pxd. The cell's action follows it.
cdef struct Cell:
    double round  # the latest
    double mean  # of the finite losses
    double seed  # the latest, or NaN
    double count
    double faults  # rounds that failed, were refused, or were over a limit
    double least
    double most
    double is_remote  # whether the search for other valleys found it


cdef enum:
    MOST_LOCAL = 32
    MOST_REMOTE = 64


@cython.final
cdef class Cells(Stateful):
    # The losses that were measured at each place, with no model. A cell is one action, with any
    # that differ from it by very little. The owner derives `points` from the actions.
    cdef Table table
    cdef Py_ssize_t size, curved, most_cells
    cdef double *points
    cdef const double *widths
    cdef double *tolerances  # by which the points of one cell may differ

    cdef Py_ssize_t find(self, const double *point) noexcept nogil
    cdef Py_ssize_t add(self, const double *action, const double *point,
                        bint is_remote) noexcept nogil
    cdef void note(self, Py_ssize_t i, double round, double loss, double seed,
                   bint is_fault) noexcept nogil
    cdef double noise_range(self, double level) noexcept nogil

    cdef inline Cell *cell(self, Py_ssize_t i) noexcept nogil:
        return <Cell *>self.table.row(i)

    cdef inline double *point(self, Py_ssize_t i) noexcept nogil:
        return self.points + i * self.size

    cdef inline bint is_sound(self, Py_ssize_t i) noexcept nogil:
        return 4 * self.cell(i).faults < self.cell(i).count

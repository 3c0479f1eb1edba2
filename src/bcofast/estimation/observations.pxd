cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int64_t

from bcofast.core.state cimport Stateful


cdef inline double bounded_loss(double loss) noexcept nogil:
    """Squares of losses must stay finite, so any over 1e100 counts as infinite."""
    return INFINITY if loss > 1e100 else -1e100 if loss < -1e100 else loss


cdef enum:
    MOST_COLUMNS = 80
    MOST_PARTNERS = 11


@cython.final
cdef class Observations(Stateful):
    # The latest rounds, in the order in which they were told. A loss is NaN for a failed
    # measurement, and +inf for a refusal. Row i is round `dropped` + i of all that were stored.
    cdef Py_ssize_t dim, action_size, capacity
    cdef int64_t count, dropped
    cdef int64_t inferred  # the rounds before this one never ran, but stand in for an older model
    cdef double *actions  # in the user's terms
    cdef double *points  # in the model's coordinates; the owner derives them from the actions
    cdef double *losses
    # More values for each row, which their owners write. Those with a name are saved.
    cdef Py_ssize_t column_count
    cdef double *columns[MOST_COLUMNS]
    cdef dict named_columns

    cdef double *add_column(self, str name) except NULL
    cdef double *append(self, const double *action, double loss) noexcept nogil

    cdef inline double *point(self, Py_ssize_t row) noexcept nogil:
        return self.points + row * self.dim

    cdef inline double *action(self, Py_ssize_t row) noexcept nogil:
        return self.actions + row * self.action_size

    cdef inline int64_t total(self) noexcept nogil:
        return self.dropped + self.count

    cdef inline Py_ssize_t row_of(self, int64_t number) noexcept nogil:
        """The first row that is this round or a later one."""
        return min(max(number - self.dropped, 0), self.count)


@cython.final
cdef class Contrasts(Stateful):
    # Each loss less the mean of the earlier ones with its seed: equation (26) of docs/method.md.
    cdef Observations store
    cdef double *seeds  # NaN for a row without one
    cdef double *values  # NaN for a row that failed, or is the first with its seed
    cdef double *gaps  # the rows back to the latest success with the same seed, or 0
    cdef double highest_seed
    cdef int64_t dropped, linked  # the store's, when the rows were last linked

    # Of the latest row to be kriged: its partners, their weights, and its loss less their blend.
    cdef Py_ssize_t count
    cdef Py_ssize_t[MOST_PARTNERS] partners
    cdef double[MOST_PARTNERS] weights
    cdef double value
    cdef double *steps

    cdef double krige(self, Py_ssize_t row, const double *widths, Py_ssize_t outputs,
                      double nugget) noexcept nogil
    cdef void update(self) noexcept nogil
    cdef void link(self, Py_ssize_t row) noexcept nogil

    cdef inline Py_ssize_t partner(self, Py_ssize_t row) noexcept nogil:
        """The row before this one in its group. It is negative if there is none."""
        return row - <Py_ssize_t>self.gaps[row] if self.gaps[row] else -1

cimport cython
from libc.stdint cimport int64_t

from bcofast.adaptive.tables cimport Table
from bcofast.core.state cimport Stateful
from bcofast.estimation.model cimport LossModel


cdef struct StartLosses:
    # Of the present epoch: the losses at the start, and their excess over the centre's level.
    double epoch_start
    double count
    double total
    double paired_count
    double paired_total
    double is_unsafe  # whether the latest failed, or was over a limit


@cython.final
cdef class Baseline(Stateful):
    # Measures the start again, now and then, while the gain over it is in doubt.
    cdef LossModel model
    cdef StartLosses now
    cdef int64_t due

    cdef void follow_epoch(self) noexcept nogil
    cdef void note(self, double loss, const double *center, bint is_safe) noexcept nogil
    cdef bint is_due(self, const double *center) noexcept nogil


@cython.final
cdef class Confirmation(Stateful):
    # A randomised comparison. Row 2 i of the table is the start's in pair i, and row 2 i + 1 the
    # recommendation's. A row's loss is NaN until it is told.
    cdef Table table
    cdef double *action  # the recommendation, if there is no context
    cdef int64_t asked, starts_first  # the second is of the present pair
    cdef int64_t first_tag  # an ask's tag is this plus its row; lower ones are of an earlier table
    cdef int64_t expires  # the round up to which `action` stays the recommendation

    cdef int extend(self, const double *action, Py_ssize_t pairs, bint is_same) except -1

    cdef inline bint is_asking(self) noexcept nogil:
        return self.asked < self.table.count

    cdef inline Py_ssize_t next_row(self) noexcept nogil:
        return self.asked ^ (not self.starts_first)

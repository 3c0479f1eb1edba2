cimport cython
from libc.stdint cimport int64_t, uint64_t

from bcofast.core.state cimport Stateful
from bcofast.tuning._codec cimport Codec
from bcofast.tuning._formulas cimport Formulas
from bcofast.tuning._grid cimport Grid


@cython.final
cdef class Rules(Stateful):
    # The constraints that are not linear, of which there may be none. A point is all the positions.
    # Each answer depends on the arguments alone.
    cdef Codec codec
    cdef Grid grid
    cdef Formulas formulas
    cdef Py_ssize_t count
    cdef int64_t *is_equality
    cdef int64_t *is_used  # by variable
    cdef double *values  # of the point that was loaded last
    cdef double *gradient  # by position
    # A variable's scale, in positions, is its value's size within these limits.
    cdef double *least_scales
    cdef double *most_scales

    # The search.
    cdef double *origin
    cdef double *trial
    cdef double *scales
    cdef double *lowest
    cdef double *highest
    cdef int64_t *is_suspect  # by variable
    cdef double latest_excess
    cdef int64_t work_left  # in steps of the formulas
    cdef uint64_t random

    cdef void load(self, const double *point) noexcept nogil
    cdef void write_gradient(self, Py_ssize_t k) noexcept nogil
    cdef Py_ssize_t broken(self, const double *point, Py_ssize_t first) noexcept nogil
    # `point` is `target`, rounded by the grid. It is changed to one nearby, within the bounds, that
    # keeps the rules too. If none is found, it stays as it is and the answer is False.
    cdef bint settle(self, const double *target, double *point, double *lowest,
                     double *highest) noexcept nogil
    cdef void begin(self, const double *point, double *lowest, double *highest) noexcept nogil
    cdef void scatter(self, double reach, double steps, double share) noexcept nogil
    cdef bint descend(self, bint prefers_reals) noexcept nogil
    cdef bint move_reals(self, Py_ssize_t k, double amount) noexcept nogil
    cdef void move_one(self, Py_ssize_t k, double amount, Py_ssize_t turn) noexcept nogil
    cdef void shift(self, Py_ssize_t j, double step) noexcept nogil

    cdef inline double excess(self, Py_ssize_t k) noexcept nogil:
        return self.formulas.excess(k, self.values, self.codec.conditions.is_active)

    cdef inline bint holds(self, const double *point) noexcept nogil:
        return not self.count or self.broken(point, 0) < 0

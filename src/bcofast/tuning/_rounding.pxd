from libc.stdint cimport int64_t

from bcofast.adaptive.optimizer cimport Optimizer
from bcofast.tuning._codec cimport Codec
from bcofast.tuning._grid cimport Grid
from bcofast.tuning._rules cimport Rules


cdef class RoundingOptimizer(Optimizer):
    # Its action is the positions; see `_space`.
    cdef readonly Codec codec
    cdef readonly Rules rules
    cdef Grid grid
    # The point whose coordinates an inactive parameter takes. At the models' origin its terms are
    # zero, so that the round says nothing about it.
    cdef const double *resting
    cdef double *resting_coordinates
    # A number's default start, or NaN. No step limit ties an inactive one to that, as it never ran.
    cdef double *unplaced
    cdef double *chosen  # a point
    cdef double *ranges  # the length of each of the model's own axes, in its parameter's coordinate
    cdef double *coordinates
    cdef double *target
    cdef double *neighbour
    cdef double *unsettled
    # A revision has moved the previous ask into the new space, which uses up the next ask's step.
    cdef public int64_t has_stepped

    cdef int set_up_rounding(self, object space, object start, object limits, object rng) except -1
    cdef void rest_coordinates(self, const int64_t *is_active) noexcept nogil
    cdef void rest(self, double *action) noexcept nogil
    cdef bint settle(self, const double *target, double *action) noexcept nogil
    cdef double try_categories(self, double margins, bint is_central, double least,
                               double most_shortfall) except? -1 nogil
    cdef double cost(self) noexcept nogil

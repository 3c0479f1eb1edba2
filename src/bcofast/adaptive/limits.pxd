cimport cython
from libc.stdint cimport int64_t

from bcofast.adaptive.planning cimport Planner
from bcofast.adaptive.trust_region cimport TrustRegion
from bcofast.core.state cimport Stateful
from bcofast.estimation.curvature cimport Curvature
from bcofast.estimation.limit cimport Limit
from bcofast.estimation.model cimport LossModel


cdef struct Linearised:
    # One limit, at the point that a step is taken from.
    double mean
    double excess  # its upper confidence bound
    double length  # of its gradient
    double demand  # by how much the step must lower it. It is negative where there is room


@cython.final
cdef class Limits(Stateful):
    # Steps that keep the measured limits: equation (25) of docs/method.md. There may be none.
    cdef Py_ssize_t count, curved
    cdef void **limits
    cdef LossModel loss
    cdef TrustRegion region
    cdef Curvature curvature  # the Lagrangian's, which without limits is the loss's own
    cdef double *prices  # the Lagrange multipliers, as of the latest refit
    cdef double *next_prices
    cdef int64_t is_breached  # by the centre
    cdef int64_t breaches  # rounds in a row that were measured to be over a limit
    cdef int64_t returned  # the round of the latest return to a point that had kept them

    cdef Linearised *linearised
    cdef bint is_settled  # whether the latest step needs no correction
    cdef double *gradient
    cdef double *coefficients
    cdef double *work

    # Learning.
    cdef void begin(self) noexcept nogil
    cdef void note(self, const double *measured) noexcept nogil
    cdef bint is_due(self) noexcept nogil
    cdef void refit(self) noexcept nogil
    cdef void restart(self, int64_t first) noexcept nogil
    cdef Py_ssize_t safe_row(self, Py_ssize_t first) noexcept nogil
    cdef double noise(self) noexcept nogil
    cdef bint was_over(self) noexcept nogil
    cdef bint has_held(self, Py_ssize_t row, double noises) noexcept nogil
    cdef bint is_unknown(self) noexcept nogil
    cdef Py_ssize_t flat_breaches(self) noexcept nogil

    # Planning. A point is in the model's coordinates, with its features.
    cdef void add_draws(self, double *slopes, const double *normals,
                        const double *point) noexcept nogil
    cdef void add_prices(self, double *slopes, const double *point) noexcept nogil
    cdef double shortfall(self, const double *point, double margins, bint may_step) noexcept nogil
    cdef bint write_retreat(self, double *direction, const double *point,
                            double margins) noexcept nogil
    cdef double reach(self, Py_ssize_t k) noexcept nogil
    cdef void linearise(self, Planner planner, const double *point, double margins) noexcept nogil
    cdef int solve(self, Planner planner, double *step, double *point, const double *slopes,
                   double margins, bint is_central) except -1 nogil
    cdef double correct(self, Planner planner, Py_ssize_t k, const double *step,
                        const double *point, double margins) noexcept nogil
    cdef void note_prices(self, Planner planner) noexcept nogil
    cdef void place(self, double *point, const double *step) noexcept nogil

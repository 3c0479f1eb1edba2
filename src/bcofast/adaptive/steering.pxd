cimport cython

from bcofast.adaptive.solving cimport Solver
from bcofast.adaptive.trust_region cimport TrustRegion
from bcofast.core.state cimport Stateful
from bcofast.estimation.policy cimport PolicyModel


@cython.final
cdef class Steering(Stateful):
    # Moves the trust region with the context, and the policy towards the best actions.
    cdef Py_ssize_t curved
    cdef PolicyModel model
    cdef TrustRegion region
    # On each axis, the ends of the points that have given a loss.
    cdef double *least_played
    cdef double *most_played

    # Of the context at hand.
    cdef double *situation  # its features' offset, c in equation (14) of docs/method.md
    cdef double *pull  # the curvature times the policy's shift
    cdef double *slopes
    cdef double *work
    cdef double *planned

    cdef void note(self, const double *point) noexcept nogil
    cdef int aim(self, Solver solver, double *point, const double *context) except -1 nogil
    cdef int focus(self, Solver solver, double *point) except -1 nogil
    cdef int advance(self, Solver solver, double *point, double margins) except -1 nogil
    cdef void write_slopes(self, double *slopes, const double *coefficients) noexcept nogil
    cdef int plan_policy(self, Solver solver, double *point, double margins) except -1 nogil

cimport cython

from bcofast.adaptive.curves cimport Curves
from bcofast.adaptive.limits cimport Limits
from bcofast.adaptive.planning cimport Planner
from bcofast.adaptive.trust_region cimport TrustRegion
from bcofast.adaptive.warping cimport Warp
from bcofast.core.state cimport Stateful
from bcofast.estimation.failures cimport Failures
from bcofast.estimation.model cimport LossModel
from bcofast.sets._maps cimport AffineMap
from bcofast.sets._projectors cimport Projector


@cython.final
cdef class Solver(Stateful):
    # Finds the model's least point within the borders and the planner's bounds, and takes it to
    # the user's coordinates. Its state is warm starts, which change only an answer's last bits.
    cdef Py_ssize_t curved, set_dim
    cdef LossModel model
    cdef TrustRegion region
    cdef Failures failures
    cdef Limits limits
    cdef Curves curves
    cdef Py_ssize_t first_border
    cdef Planner planner  # its half-spaces are the limits, the curves' cuts, and then the borders
    # `warp` takes a point to the user's coordinates. Where a point may lie outside the set, it is
    # then projected in the set's chart. Otherwise `projector` is None.
    cdef Warp warp
    cdef AffineMap chart_map
    cdef Projector projector
    cdef double *set_lb
    cdef double *set_ub
    cdef double *step
    cdef double *x
    cdef double *work
    cdef double *chart_work

    cdef void prepare(self, bint keeps_start) noexcept nogil
    cdef int solve(self, double *point, const double *slopes, double margins,
                   bint is_central) except -1 nogil
    cdef int to_set(self, const double *point, double *x) except -1 nogil
    cdef int bring_inside(self, double *point) except -1 nogil

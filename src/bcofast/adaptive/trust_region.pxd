cimport cython

from bcofast.adaptive.open_ranges cimport OpenRanges
from bcofast.adaptive.planning cimport Planner
from bcofast.adaptive.warping cimport Warp
from bcofast.core.state cimport Stateful
from bcofast.estimation.model cimport LossModel


@cython.final
cdef class TrustRegion(Stateful):
    # A box about `center`, `radius` widths long each way: equation (12) of docs/method.md.
    # Only the first `curved` of its `size` axes are bounded, and the others are categories.
    cdef Py_ssize_t size, curved
    cdef LossModel model
    cdef Warp warp
    cdef OpenRanges ranges
    cdef bint has_own_axes  # whether the axes are the user's, and so have the bounds below
    cdef double *lowest
    cdef double *highest
    cdef double *zeros  # where each of the user's coordinates is zero
    cdef double *least_steps  # the distance between two allowed values, or 0
    cdef double *first_widths
    cdef double *center
    cdef double *focus  # what steps are taken from: the centre, or its like for a context
    cdef double *widths
    cdef double *has_effect  # whether the axis has ever had a clear slope
    cdef double zoom  # it scales the widths that the bounds suggest
    cdef double radius
    cdef double *inside  # the focus as an offset from the model's origin, as `bound` wrote it

    cdef void begin(self, const double *start) noexcept nogil
    cdef void lend_axes(self, LossModel model) noexcept nogil
    cdef double scale_at(self, Py_ssize_t axis, double value) noexcept nogil
    cdef void move_to(self, const double *point) noexcept nogil
    cdef void adapt(self) noexcept nogil
    cdef double room(self, Py_ssize_t axis, double value, double sign) noexcept nogil
    cdef double step_from(self, Py_ssize_t axis, double value, double sign) noexcept nogil
    cdef void bound(self, Planner planner, double radius) noexcept nogil
    cdef void bound_center(self, Planner planner) noexcept nogil
    cdef void keep_to_ends(self, Planner planner, double more) noexcept nogil
    cdef void bound_by_set(self, Planner planner) noexcept nogil
    cdef double nudge(self, Py_ssize_t axis, double share) noexcept nogil

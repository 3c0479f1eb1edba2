cimport cython

from bcofast.core.state cimport Stateful
from bcofast.sets._maps cimport AffineMap


@cython.final
cdef class Warp(Stateful):
    # The map between the user's coordinates and the model's. It is the frame's, but for the axes
    # whose scale is unknown, which are logarithmic: equation (27) of docs/method.md.
    cdef AffineMap map
    cdef Py_ssize_t dim
    cdef bint is_affine
    cdef double *knees  # an axis is linear this near to its anchor; 0 if it is so throughout
    cdef double *is_geometric  # whether an axis is logarithmic, here or in the frame
    cdef double *anchors
    cdef double *offsets
    cdef double *work
    cdef double *map_work

    cdef void to_user(self, const double *point, double *x) noexcept nogil
    cdef void to_model(self, const double *x, double *point) noexcept nogil
    cdef double forward(self, Py_ssize_t axis, double value) noexcept nogil
    cdef double derivative(self, Py_ssize_t axis, double warped) noexcept nogil

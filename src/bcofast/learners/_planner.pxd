cimport cython
from libc.stdint cimport int64_t

from bcofast.core.kernels cimport vec
from bcofast.core.state cimport Stateful
from bcofast.learners._surrogate cimport Surrogate
from bcofast.sets._projectors cimport Projector


@cython.final
cdef class Planner(Stateful):
    # A convex stand-in for the model's curvature, and the step that minimises it within the set.
    cdef Surrogate model
    cdef Projector projector
    cdef Py_ssize_t dim
    cdef int64_t fine_steps  # since the latest infinite loss
    cdef double *axes  # H's eigenvectors, one a row; NULL if they are the coordinate axes
    cdef double *curvatures  # along each axis, raised to be safely positive
    cdef double typical  # their geometric mean
    # A factor of the slopes' covariance along the axes: triangular, or in the ROUND form diagonal.
    cdef double *root
    cdef double *pressure  # the part of the slope that the set's faces hold back at the centre
    cdef double *repulsion  # an added slope, which leads away from infinite losses

    cdef double *matrix
    cdef double *tilted
    cdef double *half
    cdef double *turned
    cdef double *force
    cdef double *free
    cdef double *held
    cdef double *trial
    cdef double *nearest

    cdef void find_axes(self) noexcept nogil
    cdef void find_curvatures(self, double radius) noexcept nogil
    cdef double *slope_covariance_along(self, Py_ssize_t axis) noexcept nogil
    cdef void find_root(self) noexcept nogil
    cdef void draw_slopes(self, double *slopes, const float *normals, double size) noexcept nogil
    cdef void add_along_axes(self, double *vector, double share) noexcept nogil
    cdef void respond(self, double *step, const double *force, double damping) noexcept nogil
    cdef int solve(self, double *step, const double *center, const double *slopes,
                   int turns) except -1 nogil
    cdef double bend(self, const double *step) noexcept nogil
    cdef void repel(self, const double *step) noexcept nogil
    cdef void relax(self, const double *step) noexcept nogil
    cdef void clear(self) noexcept nogil

    cdef inline bint is_repelled(self) noexcept nogil:
        return vec.dot(self.repulsion, self.repulsion, self.dim) > 0

cimport cython
from libc.stdint cimport int64_t

from bcofast.core.rng cimport Sphere
from bcofast.core.state cimport Stateful
from bcofast.learners._planner cimport Planner


@cython.final
cdef class Prober(Stateful):
    # Chooses the points to play about the centre, within a trust region.
    cdef Planner planner
    cdef Sphere sphere
    cdef Py_ssize_t dim
    cdef double radius, first_radius
    cdef int64_t was_capped  # the region held the latest probe back
    cdef int64_t has_drawn  # a draw outlives a projection that raises
    cdef float *normals
    cdef double *slopes
    cdef double *step

    # A probe is `draw`, then `guided` or `blind`, then `finish`.
    cdef void draw(self, bint mirrored) noexcept nogil
    cdef int guided(self, double *point, const double *center, double noise) except -1 nogil
    cdef int blind(self, double *point, const double *center, double radius) except -1 nogil
    cdef void finish(self, double *point, double company) noexcept nogil

    cdef void adjust(self, const double *step, double surprise) noexcept nogil
    cdef void shrink(self) noexcept nogil
    cdef bint widen(self) noexcept nogil

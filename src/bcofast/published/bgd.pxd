from libc.math cimport fabs

from bcofast.core.learner cimport PointLearner
from bcofast.core.rng cimport Sphere
from bcofast.sets._maps cimport AffineMap
from bcofast.sets._projectors cimport Projector


cdef class _SphereDescent(PointLearner):
    # Probes at y + δu for a uniform unit vector u, and steps along u. In a memo, a direction is
    # its inverse norm, then its single-precision entries, padded to a multiple of four.
    cdef readonly double alpha, delta, eta
    cdef Sphere sphere
    cdef AffineMap map
    cdef Projector projector
    cdef double *iterate  # y, in the chart's coordinates
    cdef double *work
    cdef Py_ssize_t local_dim, direction_size
    cdef double probe_radius, steepest

    cdef int set_up(self, object chart, object schedule, object rng) except -1

    cdef inline void probe(self, double *action, double *direction) noexcept nogil:
        """Draw a direction, and play along it."""
        cdef const float *u = self.sphere.draw(direction)
        self.map.probe(self.iterate, self.probe_radius * direction[0], u, action,
                       <float *>(direction + 1), self.work)

    cdef inline int descend(self, double slope, const double *direction) except -1 nogil:
        """Move y to the projection of y - η slope u."""
        if fabs(slope) > self.steepest:
            slope = self.steepest if slope > 0 else -self.steepest
        return self.projector.step(
            self.iterate, -self.eta * direction[0] * slope, <const float *>(direction + 1)
        )

"""Brings the fitted weights into their set, changing most those that are least known."""

cimport cython

from bcofast.core.kernels cimport vec
from bcofast.estimation.matrices cimport clear
from bcofast.estimation.score cimport PROBE

cdef double INSIDE = 1e-20  # a squared distance from the set that is only rounding error

cdef enum:
    CUTS = 60
    RECENT = 128  # contexts, for which the weights keep within the borders


@cython.final
cdef class NearestWeights(Stateful):
    def __init__(self, ScoreModel model not None, Failures failures not None, Projector projector,
                 start):
        self.model, self.failures, self.projector = model, failures, projector
        self.dim, self.start = model.features_size, self.constant(start)
        self.weights = self.scratch(self.dim)
        self.normal, self.response = self.scratch(self.dim), self.scratch(self.dim)
        self.old_normal, self.old_response = self.scratch(self.dim), self.scratch(self.dim)

    cdef int find(self, double *out) except -1 nogil:
        """Haugazeau's method: project onto the latest cut, and one that sums up the earlier ones.

        The metric is the posterior's precision. A response is its covariance times a normal.
        """
        cdef Py_ssize_t n = self.dim
        cdef double excess, old, both, new, gap, share, step
        self.model.write_weights(self.weights)
        vec.add_scaled(self.weights, 1, self.start, n)
        clear(self.old_normal, n)
        clear(self.old_response, n)
        for _ in range(CUTS):
            excess = self.find_cut(out)
            if not excess:
                return 0
            self.model.write_covariance_times(self.response, self.normal)
            old = vec.dot(self.old_normal, self.old_response, n)
            both = vec.dot(self.normal, self.old_response, n)
            new = vec.dot(self.normal, self.response, n)
            gap = old * new - both * both
            if not new > 0:
                break
            if gap > 1e-12 * old * new and gap >= excess * both:
                share, step = 1 - excess * both / gap, excess * old / gap
            elif both >= 0:
                share, step = 0, (excess + both) / new
            else:
                break
            vec.add_scaled(self.weights, 1 - share, self.old_response, n)
            vec.add_scaled(self.weights, -step, self.response, n)
            vec.combine(self.old_normal, share, self.old_normal, step, self.normal, n)
            vec.combine(self.old_response, share, self.old_response, step, self.response, n)
        return self.projector.project(self.weights, out)

    cdef double find_cut(self, double *out) except -1 nogil:
        """Write `normal`, and return how far the weights lie beyond it. `out` gets their projection."""
        cdef Py_ssize_t row, n = self.dim
        cdef double excess = 0, score, gap
        cdef const double *point
        self.projector.project(self.weights, out)
        vec.combine(self.normal, 1, self.weights, -1, out, n)
        if vec.dot(self.normal, self.normal, n) > INSIDE:
            return vec.dot(self.normal, self.normal, n)
        for row in range(max(self.model.store.count - RECENT, 0), self.model.store.count):
            if self.failures.count and self.model.sloped:
                point = self.model.store.point(row)
                score = vec.dot(self.weights, point + PROBE, n) - vec.dot(self.start, point + PROBE, n)
                gap = score - self.failures.keep_within(point, score, self.failures.margin())
                if gap * gap > max(excess, 1e-6 * self.model.now.typical):
                    excess = gap * gap
                    vec.affine(self.normal, 0, gap, point + PROBE, n)
        return excess

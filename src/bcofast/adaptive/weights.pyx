"""The weights that `ContextualOptimizer` plays, and the nearest ones that it may recommend."""

cimport cython
from libc.string cimport memcpy

from bcofast.core.kernels cimport vec
from bcofast.estimation.constants cimport tuned
from bcofast.estimation.matrices cimport clear, scale
from bcofast.estimation.shape cimport PROBE

cdef double INSIDE = 1e-24  # a squared distance from the set that is only rounding error

cdef enum:
    CUTS = 60
    RECENT = 128  # contexts, for which a recommendation keeps within the borders


@cython.final
cdef class TrustedWeights(Stateful):
    def __init__(self, ScoreModel model not None, Failures failures not None, Projector projector,
                 start):
        """The projector is for recommendations alone, so that they change no later play."""
        self.model, self.failures, self.projector = model, failures, projector
        self.keep_part("projector", projector)
        self.dim, self.start = model.columns, self.constant(start)
        model.played = self.values = self.keep_doubles("values", self.dim)
        self.work = self.scratch(self.dim)
        self.normal, self.response = self.scratch(self.dim), self.scratch(self.dim)
        self.old_normal, self.old_response = self.scratch(self.dim), self.scratch(self.dim)

    cdef void follow(self, double pace) noexcept nogil:
        """Move towards the model's best weights, by at most this share of its reach."""
        cdef Py_ssize_t j, n = self.dim
        cdef double *step = self.work
        cdef const double *anchor = self.model.anchor
        cdef double reach = self.model.now.reach
        for j in range(n):
            step[j] = self.model.weights[j] + self.model.filter.slopes[j] - anchor[j]
        cdef double share = tuned.roam * reach / self.model.distance(step)
        memcpy(self.normal, self.values, n * sizeof(double))
        self.model.scaling.convert(self.normal, 1)
        for j in range(n):
            step[j] = anchor[j] + (share if share < 1 else 1) * step[j] - self.normal[j]
        share = pace * reach / self.model.distance(step)
        self.model.scaling.convert(step, -1)
        if share > 0:  # and so not NaN
            vec.add_scaled(self.values, min(share, 1.0), step, n)

    cdef double travel(self) noexcept nogil:
        """The typical distance of a score from the anchor's. It leaves the change in `work`."""
        memcpy(self.work, self.values, self.dim * sizeof(double))
        self.model.scaling.convert(self.work, 1)
        vec.add_scaled(self.work, -1, self.model.anchor, self.dim)
        return self.model.distance(self.work)

    cdef void retreat(self) noexcept nogil:
        """Go half of the way back to the anchor."""
        self.travel()
        self.model.scaling.convert(self.work, -1)
        vec.add_scaled(self.values, -0.5, self.work, self.dim)

    cdef void leap(self, const double *x, double change) noexcept nogil:
        """Take the nearest weights that change this context's score by so much."""
        cdef double squared = vec.dot(x, x, self.dim)
        if 1e-280 < squared < 1e280:
            vec.add_scaled(self.values, change / squared, x, self.dim)

    cdef void correct(self, const double *x, double change) noexcept nogil:
        """The same for the likeliest weights, and the model's own follow."""
        self.model.write_covariance_times(self.work, x)
        cdef double variance = vec.dot(self.work, x, self.dim)
        if 1e-280 < variance < 1e280:
            scale(self.work, change / variance, self.dim)
            if self.model.distance(self.work) < self.model.now.reach:
                vec.add_scaled(self.values, 1, self.work, self.dim)
                self.model.scaling.convert(self.work, 1)
                vec.add_scaled(self.model.filter.slopes, 1, self.work, self.dim)

    cdef int recommend(self, double *out) except -1 nogil:
        """The nearest weights within the set and the borders, as the posterior measures distance.

        It is Haugazeau's method: project onto the latest cut, and one that sums up the earlier
        ones. A response is the covariance times a normal.
        """
        cdef Py_ssize_t n = self.dim
        cdef double excess, old, both, new, gap, share, step
        vec.combine(self.work, 1, self.values, 1, self.start, n)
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
            if gap > 1e-12 * old * new and gap >= excess * both:
                share, step = 1 - excess * both / gap, excess * old / gap
            elif both >= 0 and new > 1e-290:
                share, step = 0, (excess + both) / new
            else:
                break
            if not step * step * vec.dot(self.response, self.response, n) < 1e200:
                break
            vec.add_scaled(self.work, 1 - share, self.old_response, n)
            vec.add_scaled(self.work, -step, self.response, n)
            scale(self.old_normal, share, n)
            scale(self.old_response, share, n)
            vec.add_scaled(self.old_normal, step, self.normal, n)
            vec.add_scaled(self.old_response, step, self.response, n)
        return self.projector.project(self.work, out)

    cdef double find_cut(self, double *out) except -1 nogil:
        """Write `normal`, and return how far `work` lies beyond it. `out` gets its projection."""
        cdef Py_ssize_t row, n = self.dim, rows = self.model.store.count
        cdef double score, gap
        cdef const double *point
        self.projector.project(self.work, out)
        vec.combine(self.normal, 1, self.work, -1, out, n)
        cdef double excess = vec.dot(self.normal, self.normal, n)
        if excess > INSIDE:
            return excess
        excess = 0
        if not (self.failures.count and self.model.sloped):
            return 0
        for row in range(max(rows - RECENT, 0), rows):
            point = self.model.store.point(row)
            score = vec.dot(self.work, point + PROBE, n) - vec.dot(self.start, point + PROBE, n)
            gap = score - self.failures.keep_within(point, score, self.failures.margin())
            if gap * gap > max(excess, 1e-12 * self.model.now.reach**2):
                excess = gap * gap
                vec.affine(self.normal, 0, gap, point + PROBE, n)
        return excess

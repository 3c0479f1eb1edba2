"""Thompson sampling within a trust region."""

cimport cython
from libc.math cimport fabs, sqrt
from libc.string cimport memcpy

from bcofast.core.kernels cimport vec
from bcofast.learners._surrogate cimport ROUND, SLOPES

# The trust region. Its first radius is in the set's standard deviations, on each axis.
cdef double FIRST_RADIUS = 0.35
cdef double LEAST_RADIUS = 1e-3, MOST_RADIUS = 2.2  # in first radii
cdef double GROWTH = 1.08  # after a probe that it held back
cdef double RECOVERY = 1.002  # in any other round
cdef double SHRINKAGE = 0.85  # after a long probe that went badly
cdef double LONG_PROBE = 0.2  # in radii
cdef double BAD_SURPRISE = 2.7
# While there is nothing to go by, the search widens by this in each round, up to the whole set.
cdef double WIDENING = 1.1, WIDEST = 12

cdef double BLIND_PROBE = 0.7  # in radii
cdef double BOLDNESS = 0.7  # scales Thompson's draw
cdef double SIZE_VARIATION = 1.6  # of the draws in the ROUND form
# A signal far above the noise teaches no more. So a probe risks at most this many noises, times
# √d, though it keeps LEAST_PROBE of its length.
cdef double MOST_STAKE = 0.6, LEAST_PROBE = 0.1
cdef double APART = 1e-6  # how far open asks are kept apart, where they would share a vertex
cdef enum:
    TURNS = 8  # of the planner's solver


@cython.final
cdef class Prober(Stateful):
    def __init__(self, Planner planner not None, rng):
        self.planner, self.dim, self.sphere = planner, planner.dim, Sphere(rng, planner.dim)
        self.keep_part("sphere", self.sphere)
        self.first_radius = FIRST_RADIUS * planner.model.spread * sqrt(self.dim)
        self.keep_double("radius", &self.radius)
        self.keep_int("was_capped", &self.was_capped)
        self.keep_int("has_drawn", &self.has_drawn)
        self.normals = <float *>self.allocate("normals", self.dim, "float32")
        self.slopes, self.step = self.scratch(self.dim), self.scratch(self.dim)

    cdef void draw(self, bint mirrored) noexcept nogil:
        cdef Py_ssize_t i
        cdef double inverse_norm
        if self.has_drawn:
            return
        if mirrored:
            for i in range(self.dim):
                self.normals[i] = -self.normals[i]
        else:
            memcpy(self.normals, self.sphere.draw(&inverse_norm), self.dim * sizeof(float))
        self.has_drawn = True

    cdef int guided(self, double *point, const double *center, double noise) except -1 nogil:
        """Step towards the least point for slopes that the model finds plausible."""
        cdef Py_ssize_t d = self.dim
        cdef double boldness = BOLDNESS, allowed = MOST_STAKE * noise * sqrt(d)
        if self.planner.model.form == ROUND:
            # All draws are about as long here, so curvature shows only if their size is varied.
            boldness *= SIZE_VARIATION if self.normals[0] * self.normals[1] > 0 else (
                1 / SIZE_VARIATION
            )
        self.planner.draw_slopes(self.slopes, self.normals, boldness)
        self.planner.solve(self.step, center, self.slopes, TURNS)
        cdef double length = sqrt(vec.dot(self.step, self.step, d))
        self.was_capped = length > self.radius
        cdef double share = self.radius / length if self.was_capped else 1
        vec.add_scaled(self.slopes, -1, self.planner.model.terms + SLOPES, d)
        cdef double stake = fabs(vec.dot(self.slopes, self.step, d))
        if stake * share * share > allowed and not self.planner.is_repelled():
            share = max(sqrt(allowed / stake), LEAST_PROBE * share)
        vec.combine(point, 1, center, share, self.step, d)
        return 0

    cdef int blind(self, double *point, const double *center, double radius) except -1 nogil:
        vec.probe(self.step, center, BLIND_PROBE * radius / sqrt(self.dim), self.normals, self.dim)
        return self.planner.projector.project(self.step, point)

    cdef void finish(self, double *point, double company) noexcept nogil:
        """Move a little towards a random point of the unit ball, by `company` times the usual."""
        cdef double shrink = 1 / (7 * sqrt(self.dim))  # no normal reaches 7
        cdef Py_ssize_t i
        if company:
            for i in range(self.dim):
                point[i] += company * APART * (shrink * self.normals[i] - point[i])
        self.has_drawn = False

    cdef void adjust(self, const double *step, double surprise) noexcept nogil:
        cdef double far = LONG_PROBE * self.radius
        if surprise > BAD_SURPRISE and vec.dot(step, step, self.dim) > far * far:
            self.shrink()
        else:
            self.radius *= GROWTH if self.was_capped else RECOVERY
            self.radius = min(self.radius, MOST_RADIUS * self.first_radius)

    cdef void shrink(self) noexcept nogil:
        self.radius = max(SHRINKAGE * self.radius, LEAST_RADIUS * self.first_radius)

    cdef bint widen(self) noexcept nogil:
        """Returns whether the search is now at its widest."""
        self.radius = min(WIDENING * self.radius, WIDEST * self.first_radius)
        return self.radius == WIDEST * self.first_radius

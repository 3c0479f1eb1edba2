"""The range of w·x over a set: in closed form where there is one, and otherwise by projection."""

cimport cython
from libc.math cimport copysign, sqrt
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from bcofast.sets._maps cimport AffineMap
from bcofast.sets._projectors cimport Projector

from bcofast.sets import Ball, Box, Simplex

# The projection of a point this many radii away misses the greatest score by under 1/FAR radii.
cdef double FAR = 1e7
cdef double OVERSHOOT = 1.2

cdef enum:
    SHORT = 32  # on this many coordinates, a test that may save a pass costs more than the pass
    CORNERS = 48
    FEW = 8  # dimensions


cdef Reach new_reach(object domain):
    closed_forms = {Ball: BallReach, Box: BoxReach, Simplex: SimplexReach}
    return closed_forms.get(type(domain), ProjectedReach)(domain)


cdef inline int intersect(Interval *scores, double low, double high) noexcept nogil:
    scores.low, scores.high = max(scores.low, low), min(scores.high, high)
    return 0


cdef class Reach(Stateful):
    def __init__(self, domain):
        self.dim, self.center = domain.dim, self.constant(domain.center)
        self.at_origin = not domain.center.any()

    cdef int narrow(self, Interval *scores, const double *x, double length) except -1 nogil:
        raise NotImplementedError

    cdef int extreme(self, const double *x, double sign, double *w) except -1 nogil:
        raise NotImplementedError


@cython.final
cdef class BallReach(Reach):
    cdef double radius

    def __init__(self, domain):
        Reach.__init__(self, domain)
        self.radius, self.is_cheap = domain.radius, True

    cdef int narrow(self, Interval *scores, const double *x, double length) except -1 nogil:
        cdef double middle = self.middle(x)
        return intersect(scores, middle - self.radius * length, middle + self.radius * length)

    cdef int extreme(self, const double *x, double sign, double *w) except -1 nogil:
        cdef double length = sqrt(vec.dot(x, x, self.dim))
        vec.combine(w, 1, self.center, sign * self.radius / length if length else 0, x, self.dim)
        return 0


@cython.final
cdef class BoxReach(Reach):
    cdef double *half_widths
    cdef double narrowest

    def __init__(self, domain):
        Reach.__init__(self, domain)
        self.half_widths = self.constant(domain._half_widths)
        self.narrowest, self.is_cheap = domain._half_widths.min(), self.dim <= SHORT

    cdef int narrow(self, Interval *scores, const double *x, double length) except -1 nogil:
        cdef double middle = self.middle(x), radius = self.narrowest * length
        if scores.low < middle - radius or scores.high > middle + radius:
            radius = vec.dot_absolute(x, self.half_widths, self.dim)
        return intersect(scores, middle - radius, middle + radius)

    cdef int extreme(self, const double *x, double sign, double *w) except -1 nogil:
        cdef Py_ssize_t i
        for i in range(self.dim):
            w[i] = self.center[i] + (copysign(self.half_widths[i], sign * x[i]) if x[i] else 0)
        return 0


@cython.final
cdef class SimplexReach(Reach):
    cdef double total

    def __init__(self, domain):
        Reach.__init__(self, domain)
        self.total, self.is_cheap = domain.total, True

    cdef int narrow(self, Interval *scores, const double *x, double length) except -1 nogil:
        cdef double[2] ends
        vec.extremes(ends, x, NULL, self.dim)
        return intersect(scores, self.total * ends[0], self.total * ends[1])

    cdef int extreme(self, const double *x, double sign, double *w) except -1 nogil:
        cdef Py_ssize_t i, best = 0
        for i in range(self.dim):
            if sign * x[i] > sign * x[best]:
                best = i
        memset(w, 0, self.dim * sizeof(double))
        w[best] = self.total
        return 0


@cython.final
cdef class ProjectedReach(Reach):
    """Only a score beyond the inscribed ellipsoid's and recent corners' costs a projection."""

    cdef AffineMap map
    cdef Projector projector
    cdef double far
    cdef double *pulled
    cdef double *query
    cdef double *corner
    cdef double *corners
    cdef int64_t oldest

    def __init__(self, domain):
        Reach.__init__(self, domain)
        chart = domain.rounded()
        self.map, self.projector = chart._map, chart.domain._new_projector()
        self.keep_part("projector", self.projector)
        self.far = FAR * chart.domain.outer_radius
        self.pulled, self.query = self.scratch(self.dim), self.scratch(self.dim)
        self.corner = self.scratch(self.dim)
        self.corners = self.keep_doubles("corners", CORNERS * self.map.local_dim)
        self.keep_int("oldest", &self.oldest, 0, CORNERS - 1)

    cdef double pull(self, const double *x) noexcept nogil:
        self.map.pull(x, self.pulled)
        return sqrt(vec.dot(self.pulled, self.pulled, self.map.local_dim))

    cdef double find_corner(self, double sign, double radius, double far) except -1 nogil:
        """How far the projection of a point this `far` out moves the score; at least `radius`."""
        cdef Py_ssize_t k = self.map.local_dim
        vec.combine(self.query, sign * far / radius, self.pulled, 0, self.pulled, k)
        self.projector.project(self.query, self.corner)
        cdef double gain = sign * vec.dot(self.corner, self.pulled, k)
        if gain < radius:
            vec.combine(self.corner, sign / radius, self.pulled, 0, self.pulled, k)
        return max(gain, radius)

    cdef double extend(self, double sign, double radius, double needed) except -1 nogil:
        """How far the score can move in this direction, or else at least as far as is `needed`."""
        cdef Py_ssize_t k = self.map.local_dim
        cdef double gain = 0
        if k > FEW:  # a corner then takes many steps, and a nearer point often serves
            gain = self.find_corner(sign, radius, min(OVERSHOOT * needed / radius, self.far))
            if gain >= needed:
                return gain
        gain = self.find_corner(sign, radius, self.far)
        memcpy(self.corners + self.oldest * k, self.corner, k * sizeof(double))
        self.oldest = (self.oldest + 1) % CORNERS
        return gain

    cdef int narrow(self, Interval *scores, const double *x, double length) except -1 nogil:
        cdef double middle = self.middle(x), radius = self.pull(x), below = radius, above = radius
        cdef double[CORNERS] gains
        cdef double[2] ends
        cdef Py_ssize_t k = self.map.local_dim
        if radius and (scores.low < middle - radius or scores.high > middle + radius):
            vec.multiply(gains, self.corners, k, NULL, CORNERS, self.pulled, k)
            vec.extremes(ends, gains, NULL, CORNERS)
            below, above = max(below, -ends[0]), max(above, ends[1])
            if scores.low < middle - below:
                below = self.extend(-1, radius, middle - scores.low)
            if scores.high > middle + above:
                above = self.extend(1, radius, scores.high - middle)
        return intersect(scores, middle - below, middle + above)

    cdef int extreme(self, const double *x, double sign, double *w) except -1 nogil:
        cdef double radius = self.pull(x)
        if radius:
            self.find_corner(sign, radius, self.far)
            self.map.apply(self.corner, w)
        else:
            memcpy(w, self.center, self.dim * sizeof(double))
        return 0

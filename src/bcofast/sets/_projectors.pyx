"""The projector interface, and the projections that need no solver."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport fabs, sqrt
from libc.string cimport memcpy

from bcofast.core.arrays cimport (
    address,
    all_finite,
    copy_vector,
    count_points,
    new_points,
    read_rows,
    read_vector,
)
from bcofast.core.kernels cimport vec
from bcofast.sets._maps cimport AffineMap

import numpy as np

cdef enum:
    BATCH = 2048  # numbers that are checked and projected at once, so that they stay in the cache
    BATCHES = 8  # between looks for Ctrl-C
    SHORTEST_RUN = 128  # a box's bounds are repeated to this length, to clip several points at once


cdef class Projector(Stateful):
    def __init__(self, Py_ssize_t dim):
        self.dim = dim
        self.query = self.scratch(dim)

    cdef int project(self, const double *y, double *x) except -1 nogil:
        raise NotImplementedError

    cdef int advance(self, double *w, double a, const double *x) except -1 nogil:
        vec.combine(self.query, 1, w, a, x, self.dim)
        return self.project(self.query, w)

    cdef int plain_step(self, double *w, double b, const float *u) except -1 nogil:
        vec.probe(self.query, w, b, u, self.dim)
        return self.project(self.query, w)

    cdef int project_batch(self, const double *y, double *x, Py_ssize_t count) except -1 nogil:
        if not all_finite(y, count * self.dim):
            raise ValueError("y holds NaN or infinity")
        return self.project_rows(y, x, count)

    cdef int project_rows(self, const double *y, double *x, Py_ssize_t count) except -1 nogil:
        cdef Py_ssize_t i
        for i in range(count):
            self.project(y + i * self.dim, x + i * self.dim)
        return 0

    def project_points(self, y):
        """Project one point, or one point per row."""
        queries = read_rows(y, self.dim, "y")
        nearest = new_points(queries, self.dim)
        cdef double *source = <double *>address(queries)
        cdef double *target = <double *>address(nearest)
        cdef Py_ssize_t size, done = 0, count = count_points(queries)
        if count == 1:
            self.project_batch(source, target, 1)
            return nearest
        while done < count:
            with nogil:
                for _ in range(BATCHES):
                    size = min(BATCH // (self.dim + 1) + 1, count - done)
                    self.project_batch(source + done * self.dim, target + done * self.dim, size)
                    done += size
            PyErr_CheckSignals()
        return nearest


@cython.final
cdef class BallProjector(Projector):
    cdef double *center
    cdef double radius

    def __init__(self, center, double radius):
        Projector.__init__(self, len(center))
        self.center, self.radius = self.constant(center), radius

    cdef int project(self, const double *y, double *x) except -1 nogil:
        cdef double squared = vec.squared_distance(y, self.center, self.dim)
        cdef double unit = 0, shrink
        cdef Py_ssize_t i
        if 1e-290 < squared < 1e290:
            shrink = 1 if squared <= self.radius * self.radius else self.radius / sqrt(squared)
        else:  # the squares may have overflowed or underflowed
            for i in range(self.dim):
                unit = max(unit, fabs(y[i] - self.center[i]))
            squared = 0
            for i in range(self.dim):
                squared += ((y[i] - self.center[i]) / unit) ** 2
            shrink = self.radius / sqrt(squared) / unit if unit else 1
        if shrink >= 1:
            memcpy(x, y, self.dim * sizeof(double))
        else:
            vec.combine(x, shrink, y, 1 - shrink, self.center, self.dim)
        return 0

    cdef int advance(self, double *w, double a, const double *x) except -1 nogil:
        if vec.advance(w, a, x, self.center, self.dim) < self.radius * self.radius:
            return 0
        return self.pull_in(w)

    cdef int plain_step(self, double *w, double b, const float *u) except -1 nogil:
        if vec.step_from(w, b, u, self.center, self.dim) < self.radius * self.radius:
            return 0
        return self.pull_in(w)

    cdef int pull_in(self, double *w) except -1 nogil:
        memcpy(self.query, w, self.dim * sizeof(double))
        return self.project(self.query, w)


@cython.final
cdef class BoxProjector(Projector):
    cdef Py_ssize_t run  # in numbers

    def __init__(self, lb, ub):
        Projector.__init__(self, len(lb))
        copies = SHORTEST_RUN // self.dim + 1
        self.run = copies * self.dim
        self.box_lb = self.constant(np.full((copies, self.dim), lb).ravel())
        self.box_ub = self.constant(np.full((copies, self.dim), ub).ravel())
        self.is_cube = (lb == lb[0]).all() and (ub == ub[0]).all()

    cdef int project(self, const double *y, double *x) except -1 nogil:
        vec.clip(x, y, self.box_lb, self.box_ub, self.dim)
        return 0

    cdef int project_rows(self, const double *y, double *x, Py_ssize_t count) except -1 nogil:
        cdef Py_ssize_t at = 0, end = count * self.dim
        while at < end:
            vec.clip(x + at, y + at, self.box_lb, self.box_ub, min(self.run, end - at))
            at += self.run
        return 0

    cdef int advance(self, double *w, double a, const double *x) except -1 nogil:
        vec.advance_in_box(w, a, x, self.box_lb, self.box_ub, self.dim)
        return 0


@cython.final
cdef class SimplexProjector(Projector):
    """Onto {x ≥ 0, Σx = total}, by Michelot's search for the common shift."""

    cdef double total

    def __init__(self, Py_ssize_t dim, double total):
        Projector.__init__(self, dim)
        self.total = total

    cdef int project(self, const double *y, double *x) except -1 nogil:
        cdef double[2] ends, above
        # Measuring from the largest coordinate keeps the digits that matter in a far query.
        vec.extremes(ends, y, NULL, self.dim)
        cdef double top = ends[1], shift = -self.total, before = self.dim + 1
        while True:
            vec.sum_above(above, y, top, shift, self.dim)
            if not 0 < above[1] < before:
                break
            shift, before = shift + (above[0] - self.total) / above[1], above[1]
            if ends[0] - top >= shift:  # no coordinate is at zero
                break
        vec.above(x, y, top, shift, self.dim)
        return 0


@cython.final
cdef class CallbackProjector(Projector):
    """Calls the user's Python function."""

    cdef object function

    def __init__(self, Py_ssize_t dim, function):
        Projector.__init__(self, dim)
        self.function = function

    cdef int project(self, const double *y, double *x) except -1 nogil:
        with gil:
            nearest = read_vector(
                self.function(copy_vector(y, self.dim)), self.dim, "the result of project"
            )
            memcpy(x, address(nearest), self.dim * sizeof(double))
        return 0


@cython.final
cdef class LocalProjector(Projector):
    """Projects in a set's own coordinates, through a map that preserves angles."""

    cdef Projector outer
    cdef AffineMap map
    cdef double *image
    cdef double *nearest
    cdef bint spans_simplex  # every image then has the right sum, and needs only its signs checked

    def __init__(self, Projector outer not None, AffineMap map not None):
        Projector.__init__(self, map.local_dim)
        self.outer, self.map = outer, map
        self.spans_simplex = isinstance(outer, SimplexProjector) and map.local_dim < map.dim
        self.keep_part("outer", outer)
        self.image, self.nearest = self.scratch(map.dim), self.scratch(map.dim)

    cdef int project(self, const double *y, double *x) except -1 nogil:
        cdef double[2] ends
        self.map.apply(y, self.image)
        if self.spans_simplex:
            vec.extremes(ends, self.image, NULL, self.map.dim)
            if ends[0] >= 0:
                memcpy(x, y, self.dim * sizeof(double))
                return 0
        self.outer.project(self.image, self.nearest)
        self.map.invert(self.nearest, x, self.image)
        return 0

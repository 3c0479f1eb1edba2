"""Logarithmic axes, for coordinates whose best value may be of any order of magnitude."""

cimport cython
from libc.math cimport asinh, cosh, sinh

from bcofast.estimation.constants cimport tuned
from bcofast.estimation.matrices cimport clamp

import numpy as np

cdef double FURTHEST = 100  # e-folds


@cython.final
cdef class Warp(Stateful):
    def __init__(self, frame, bint is_seeded, spacings=0.0):
        """`spacings` are between allowed values, in the frame's units. NaN marks a logarithm."""
        self.map, self.dim = frame.map, frame.map.local_dim
        self.work, self.map_work = self.scratch(self.dim), self.scratch(self.map.dim)
        room = np.minimum(-frame.lb, frame.ub)
        # A bound is the anchor if the start's distance from it shows a scale.
        is_anchored = (frame.hints / 2 < room) & (room < np.inf)
        # Common seeds show a slope at any scale, so with them a generous range gains too.
        is_warped = frame.is_open | (is_anchored & (tuned.span * room < 1) & is_seeded)
        if frame.rows is None:
            is_warped[:] = False
        else:
            is_warped &= ~frame.rows.any(axis=0) & ~np.isnan(spacings)
        anchors = np.where(is_anchored, np.where(room == frame.ub, frame.ub, frame.lb), 0)
        knees = np.where(is_anchored, tuned.knee * room, frame.hints)
        self.knees = self.hold(np.where(is_warped, np.maximum(knees, spacings), 0))
        self.anchors, self.offsets = self.hold(anchors), self.scratch(self.dim)
        self.is_geometric = self.hold(is_warped | (frame.is_open & np.isnan(spacings)))
        self.is_affine = not is_warped.any()
        for axis in np.flatnonzero(is_warped):
            self.offsets[axis] = asinh(-self.anchors[axis] / self.knees[axis])

    cdef void to_user(self, const double *point, double *x) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(0 if self.is_affine else self.dim):
            self.work[i] = point[i]
            if self.knees[i]:
                self.work[i] = self.anchors[i] + self.knees[i] * sinh(
                    clamp(tuned.folds * point[i] + self.offsets[i], -FURTHEST, FURTHEST)
                )
        self.map.apply(point if self.is_affine else self.work, x)

    cdef void to_model(self, const double *x, double *point) noexcept nogil:
        cdef Py_ssize_t i
        self.map.invert(x, point, self.map_work)
        for i in range(0 if self.is_affine else self.dim):
            point[i] = self.forward(i, point[i])

    cdef double forward(self, Py_ssize_t axis, double value) noexcept nogil:
        """From the frame's coordinate to the model's."""
        if not self.knees[axis]:
            return value
        value = asinh((value - self.anchors[axis]) / self.knees[axis])
        return (value - self.offsets[axis]) / tuned.folds

    cdef double derivative(self, Py_ssize_t axis, double warped) noexcept nogil:
        """Of `forward`, where that has this value."""
        if not self.knees[axis]:
            return 1
        warped = tuned.folds * warped + self.offsets[axis]
        return 1 / (tuned.folds * self.knees[axis] * cosh(warped))

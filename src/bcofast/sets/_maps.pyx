"""Affine maps from a set's own coordinates to the user's. Only `DenseMap` costs more than O(d)."""

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport sqrt
from libc.string cimport memcpy, memset

from bcofast.core.arrays cimport address, count_points, new_points, new_vector, read_points
from bcofast.core.kernels cimport BCO_PANEL, vec

import numpy as np

from bcofast.core.checks import set_point
from bcofast.storage.saveable import saved_array, saved_size


cdef class AffineMap(Stateful):
    def __init__(self, center, Py_ssize_t local_dim):
        self.dim, self.local_dim = len(center), local_dim
        self.center = self.constant(np.concatenate([center, np.zeros(BCO_PANEL)]))

    def __reduce__(self):
        return type(self), self.arguments

    def _to_tree(self):
        names = ("center", "matrix", "inverse") if len(self.arguments) == 3 else ("center", "scale")
        return dict(zip(names, self.arguments))

    cdef void apply(self, const double *z, double *x) noexcept nogil:
        pass

    cdef void invert(self, const double *x, double *z, double *work) noexcept nogil:
        pass

    cdef void pull(self, const double *x, double *z) noexcept nogil:
        pass

    def scaled(self, factor):
        """The map with M multiplied by `factor`."""
        center, scale = self.arguments
        return type(self)(center, scale * factor)

    def backward(self, z):
        points = read_points(z, self.local_dim, "z")
        images = new_points(points, self.dim)
        cdef Py_ssize_t i
        for i in range(count_points(points)):
            self.apply(<double *>address(points) + i * self.local_dim,
                       <double *>address(images) + i * self.dim)
            PyErr_CheckSignals()
        return images

    def forward(self, x):
        points = read_points(x, self.dim, "x")
        images, work = new_points(points, self.local_dim), new_vector(self.dim)
        cdef Py_ssize_t i
        for i in range(count_points(points)):
            self.invert(<double *>address(points) + i * self.dim,
                        <double *>address(images) + i * self.local_dim, <double *>address(work))
            PyErr_CheckSignals()
        return images


cdef class AxisMap(AffineMap):
    """Stretches each axis by its own `scale`. Axes whose scale is zero are left out of z."""

    def __init__(self, center, scale):
        axes = np.flatnonzero(scale)
        AffineMap.__init__(self, center, len(axes))
        self.arguments = center, scale
        self.axes = self.hold_ints(axes)
        self.scale = self.constant(scale[axes])
        self.diagonal = self.scale if self.local_dim == self.dim else NULL

    @classmethod
    def _from_tree(cls, tree, given):
        center = saved_array(tree, "center", None)
        return cls(center, saved_array(tree, "scale", len(center)))

    cdef void apply(self, const double *z, double *x) noexcept nogil:
        cdef Py_ssize_t i
        if self.diagonal != NULL:
            vec.stretch(x, self.center, self.scale, z, self.dim)
        else:
            memcpy(x, self.center, self.dim * sizeof(double))
            for i in range(self.local_dim):
                x[self.axes[i]] += self.scale[i] * z[i]

    cdef void invert(self, const double *x, double *z, double *work) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.local_dim):
            z[i] = (x[self.axes[i]] - self.center[self.axes[i]]) / self.scale[i]

    cdef void pull(self, const double *x, double *z) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.local_dim):
            z[i] = self.scale[i] * x[self.axes[i]]


cdef class SumZeroMap(AffineMap):
    """`scale` times an orthonormal basis of the directions whose coordinates sum to zero.

    The basis is all but the last column of the reflection that swaps the last axis with the
    direction of (-1, ..., -1).
    """

    def __init__(self, center, double scale):
        AffineMap.__init__(self, center, len(center) - 1)
        self.arguments = center, scale
        self.scale = scale
        self.lean = 1 / sqrt(self.dim)
        self.share = 1 / (self.dim + sqrt(self.dim))

    @classmethod
    def _from_tree(cls, tree, given):
        return cls(set_point(tree["center"], "center"), saved_size(tree, "scale"))

    cdef void apply(self, const double *z, double *x) noexcept nogil:
        cdef Py_ssize_t last = self.local_dim
        cdef double total = self.scale * vec.sum(z, last)
        vec.affine(x, self.center[0] - self.share * total, self.scale, z, last)
        x[last] = self.center[0] - self.lean * total

    cdef void invert(self, const double *x, double *z, double *work) noexcept nogil:
        # The centre is a multiple of (1, ..., 1), to which the basis is orthogonal.
        self.reflect(x, z, 1 / self.scale)

    cdef void pull(self, const double *x, double *z) noexcept nogil:
        self.reflect(x, z, self.scale)

    cdef void reflect(self, const double *x, double *z, double factor) noexcept nogil:
        cdef Py_ssize_t i, last = self.local_dim
        cdef double shift = self.share * vec.sum(x, last) + self.lean * x[last]
        for i in range(last):
            z[i] = (x[i] - shift) * factor


cdef class DenseMap(AffineMap):
    """Any `matrix`, with a left inverse. An upper triangular one costs half as much."""

    def __init__(self, center, matrix, inverse):
        AffineMap.__init__(self, center, matrix.shape[1])
        self.arguments = center, matrix, inverse
        self.matrix, self.inverse = self.hold(matrix), self.hold(inverse)
        padded = np.pad(matrix, ((0, BCO_PANEL), (0, 0)))
        panels = [padded[row:row + BCO_PANEL] for row in range(0, self.dim, BCO_PANEL)]
        starts = [np.append(panel.any(axis=0), True).argmax() for panel in panels]
        packed = np.concatenate([panel.T[start:].ravel() for panel, start in zip(panels, starts)])
        self.starts = self.hold_ints(starts)
        self.panels = self.constant(packed)

    @classmethod
    def _from_tree(cls, tree, given):
        center = set_point(tree["center"], "center")
        matrix = saved_array(tree, "matrix", len(center), None)
        return cls(center, matrix, saved_array(tree, "inverse", *matrix.T.shape))

    def scaled(self, factor):
        center, matrix, inverse = self.arguments
        return DenseMap(center, matrix * factor, inverse / factor)

    cdef void apply(self, const double *z, double *x) noexcept nogil:
        vec.multiply_panels(x, self.center, self.panels, self.starts, self.dim, z, self.local_dim)

    cdef void invert(self, const double *x, double *z, double *work) noexcept nogil:
        vec.combine(work, 1, x, -1, self.center, self.dim)
        vec.multiply(z, self.inverse, self.dim, NULL, self.local_dim, work, self.dim)

    cdef void pull(self, const double *x, double *z) noexcept nogil:
        memset(z, 0, self.local_dim * sizeof(double))
        vec.add_rows(z, 1, x, self.matrix, self.local_dim, NULL, self.dim, self.local_dim)

"""The curvature that steps are planned with."""

cimport cython
from libc.math cimport copysign, fabs, sqrt

from bcofast.core.kernels cimport vec
from bcofast.estimation.matrices cimport clear

import numpy as np

# Jacobi's method leaves a pair alone below this squared correlation.
cdef double DIAGONAL = 1e-4
cdef enum:
    SWEEPS = 6


@cython.final
cdef class Curvature(Stateful):
    def __init__(self, Py_ssize_t dim, bint is_dense):
        self.dim = dim
        self.values = self.keep_doubles("values", dim)
        self.kept["values"][:] = 1
        if is_dense:
            self.axes = self.keep_doubles("axes", dim * dim)
            self.kept["axes"][:] = np.eye(dim).ravel()
        else:
            self.stiff = self.keep_doubles("stiff", dim)
        self.work = self.scratch(dim * dim if is_dense else dim)

    cdef void decompose(self, const double *matrix) noexcept nogil:
        """Jacobi's method, from the last axes. It rotates the axes and their images alike."""
        cdef Py_ssize_t i, j, d = self.dim
        cdef double *V = self.axes
        cdef double *images = self.work
        cdef double *values = self.values
        cdef double cross, ratio, t, c
        cdef bint has_turned
        for i in range(d):
            vec.multiply(images + i * d, matrix, d, NULL, d, V + i * d, d)
            values[i] = vec.dot(images + i * d, V + i * d, d)
        for _ in range(SWEEPS):
            has_turned = False
            for i in range(d):
                for j in range(i):
                    cross = vec.dot(images + i * d, V + j * d, d)
                    if cross * cross > DIAGONAL * fabs(values[i] * values[j]):
                        ratio = (values[i] - values[j]) / (2 * cross)
                        t = copysign(1, ratio) / (fabs(ratio) + sqrt(1 + ratio * ratio))
                        c = 1 / sqrt(1 + t * t)
                        vec.rotate(V + i * d, V + j * d, c, c * t, d)
                        vec.rotate(images + i * d, images + j * d, c, c * t, d)
                        values[i], values[j] = values[i] + t * cross, values[j] - t * cross
                        has_turned = True
            if not has_turned:
                break

    cdef void add_to(self, double *total, double weight) noexcept nogil:
        """Add a multiple of the matrix, or without `axes` a multiple of its diagonal."""
        cdef Py_ssize_t i, k, d = self.dim
        for i in range(d):
            if self.axes == NULL:
                total[i] += weight * self.diagonal(i)
            for k in range(0 if self.axes == NULL else d):
                vec.add_scaled(total + i * d, weight * self.values[k] * self.axes[k * d + i],
                               self.axes + k * d, d)

    cdef void solve(self, double *out, const double *x, double damping) noexcept nogil:
        """out = (H + damping)⁻¹ x"""
        cdef Py_ssize_t i, d = self.dim
        cdef double *work = self.work
        if self.axes != NULL:
            vec.multiply(work, self.axes, d, NULL, d, x, d)
            for i in range(d):
                work[i] /= self.values[i] + damping
            clear(out, d)
            vec.add_rows(out, 1, work, self.axes, d, NULL, d, d)
            return
        for i in range(d):
            work[i] = 1 / (self.values[i] + damping)
            out[i], work[i] = work[i] * x[i], work[i] * self.stiff[i]
        vec.add_scaled(out, -vec.dot(work, x, d) / (1 + vec.dot(work, self.stiff, d)), work, d)

    cdef void apply(self, double *out, const double *x) noexcept nogil:
        """out = H x"""
        cdef Py_ssize_t i, d = self.dim
        if self.axes == NULL:
            vec.affine(out, 0, vec.dot(self.stiff, x, d), self.stiff, d)
            for i in range(d):
                out[i] += self.values[i] * x[i]
            return
        vec.multiply(self.work, self.axes, d, NULL, d, x, d)
        for i in range(d):
            self.work[i] *= self.values[i]
        clear(out, d)
        vec.add_rows(out, 1, self.work, self.axes, d, NULL, d, d)

    cdef double diagonal(self, Py_ssize_t i) noexcept nogil:
        cdef Py_ssize_t k
        cdef double total = 0
        if self.axes == NULL:
            return self.values[i] + self.stiff[i] * self.stiff[i]
        for k in range(self.dim):
            total += self.values[k] * self.axes[k * self.dim + i] ** 2
        return total

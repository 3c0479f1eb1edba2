"""Uniform points, one per row: of a ball, a box, a simplex, and by hit-and-run of a polytope."""

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport pow
from libc.string cimport memcpy

from bcofast.core.arrays cimport address, read_vector
from bcofast.core.kernels cimport vec
from bcofast.core.rng cimport Sphere, Uniforms
from bcofast.core.state cimport Stateful

import numpy as np


def in_ball(center, double radius, Py_ssize_t n, rng):
    cdef Py_ssize_t i, j, dim = len(center)
    cdef Sphere sphere = Sphere(rng, dim)
    cdef Uniforms uniforms = Uniforms(rng)
    cdef const float *u
    cdef double length
    points, center = np.empty((n, dim)), read_vector(center, dim, "center")
    cdef double *x = <double *>address(points)
    cdef const double *middle = <double *>address(center)
    for i in range(n):
        u = sphere.draw(&length)
        length *= radius * pow(uniforms.draw(), 1.0 / dim)
        for j in range(dim):
            x[i * dim + j] = middle[j] + length * u[j]
    return points


def in_box(center, half_widths, Py_ssize_t n, rng):
    cdef Py_ssize_t i, j, dim = len(center)
    cdef Uniforms uniforms = Uniforms(rng)
    points, center = np.empty((n, dim)), read_vector(center, dim, "center")
    half_widths = read_vector(half_widths, dim, "half_widths")
    cdef double *x = <double *>address(points)
    cdef const double *middle = <double *>address(center)
    cdef const double *half = <double *>address(half_widths)
    for i in range(n):
        for j in range(dim):
            x[i * dim + j] = middle[j] + half[j] * (2 * uniforms.draw() - 1)
    return points


def in_simplex(Py_ssize_t dim, double total, Py_ssize_t n, rng):
    """The squared lengths of a direction's pairs of coordinates are uniform shares."""
    cdef Sphere sphere = Sphere(rng, 2 * dim)
    cdef Py_ssize_t i, j
    cdef const float *u
    cdef double scale
    points = np.empty((n, dim))
    cdef double *x = <double *>address(points)
    for i in range(n):
        u = sphere.draw(&scale)
        scale = total * scale * scale
        for j in range(dim):
            x[i * dim + j] = scale * (<double>u[j] * u[j] + <double>u[dim + j] * u[dim + j])
    return points


cdef enum:
    BURN_IN_POINTS = 20
    LEAST_SWEEPS = 5


cdef class Walk(Stateful):
    """A Markov chain in {z: rows @ z ≤ 1}, whose stationary distribution is uniform."""

    cdef Py_ssize_t count, dim
    cdef double *columns
    cdef double *z
    cdef double *slack
    cdef Uniforms uniforms

    def __init__(self, rows, rng):
        self.count, self.dim = rows.shape
        self.columns = self.hold(rows.T)
        self.z, self.slack = self.scratch(self.dim), self.scratch(self.count)
        self.uniforms = Uniforms(rng)

    cdef void refresh_slack(self) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.count):
            self.slack[i] = 1
        vec.add_rows(self.slack, -1, self.z, self.columns, self.count, NULL, self.dim, self.count)

    cdef void sweep(self) noexcept nogil:
        """Redraw each coordinate in turn, uniformly on its chord."""
        cdef double[2] rates
        cdef double *column
        cdef double share, move
        cdef Py_ssize_t axis
        for axis in range(self.dim):
            column = self.columns + axis * self.count
            vec.extremes(rates, column, self.slack, self.count)
            # Staying clear of the chord's ends keeps every slack positive in spite of rounding.
            share = self.uniforms.draw()
            move = (1 - 1e-9) * (share / rates[0] + (1 - share) / rates[1])
            self.z[axis] += move
            vec.add_scaled(self.slack, -move, column, self.count)


def hit_and_run(rows, Py_ssize_t n, rng):
    """`n` points of {z: rows @ z ≤ 1}. About d² steps lie between one and the next."""
    cdef Walk walk = Walk(rows, rng)
    cdef Py_ssize_t i, dim = walk.dim
    points = np.empty((n, dim))
    for i in range(-BURN_IN_POINTS if n else 0, n):
        walk.refresh_slack()
        for _ in range(LEAST_SWEEPS + dim):
            walk.sweep()
            PyErr_CheckSignals()
        if i >= 0:
            memcpy(<double *>address(points) + i * dim, walk.z, dim * sizeof(double))
    return points

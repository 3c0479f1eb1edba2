"""Uniform points of a rounded polytope, by coordinate hit-and-run."""

from cpython.exc cimport PyErr_CheckSignals
from libc.string cimport memcpy

from bcofast.core.arrays cimport address
from bcofast.core.kernels cimport vec
from bcofast.core.rng cimport Uniforms
from bcofast.core.state cimport Stateful

import numpy as np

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

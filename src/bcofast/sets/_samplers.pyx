"""Uniform points of a ball, a box and a simplex, one per row."""

from libc.math cimport pow

from bcofast.core.arrays cimport address, read_vector
from bcofast.core.rng cimport Sphere, Uniforms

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

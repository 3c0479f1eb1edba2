# Small dense symmetric matrices, row-major, for use inside the compiled loop.

from libc.math cimport sqrt

from bcofast._kernels cimport vec


cdef inline void add_outer(
    double *matrix, Py_ssize_t stride, double a, const double *x, Py_ssize_t n
) noexcept nogil:
    """matrix += a x x'"""
    cdef Py_ssize_t i
    for i in range(n):
        vec.add_scaled(matrix + i * stride, a * x[i], x, n)


cdef inline bint factor_cholesky(double *matrix, Py_ssize_t stride, Py_ssize_t n) noexcept nogil:
    """Replace the lower triangle by L, with L L' the matrix. False unless that is definite.

    A direction without positive variance gets a zero column.
    """
    cdef bint definite = True
    cdef double *row
    cdef double *pivot
    cdef double rest
    cdef Py_ssize_t i, j
    for i in range(n):
        row = matrix + i * stride
        for j in range(i):
            pivot = matrix + j * stride
            row[j] = (row[j] - vec.dot(row, pivot, j)) / pivot[j] if pivot[j] else 0
        rest = row[i] - vec.dot(row, row, i)
        if not rest > 1e-14 * row[i]:
            rest, definite = 0, False
        row[i] = sqrt(rest)
    return definite

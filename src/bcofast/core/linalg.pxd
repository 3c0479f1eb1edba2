# Small dense symmetric matrices, row-major, for use inside the compiled loop.

from libc.math cimport sqrt

from bcofast.core.kernels cimport vec


cdef inline void factor_cholesky(double *matrix, Py_ssize_t stride, Py_ssize_t n) noexcept nogil:
    """Replace the lower triangle by L, with L L' the matrix.

    A direction without positive variance gets a zero column.
    """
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
        row[i] = sqrt(rest) if rest > 1e-14 * row[i] > 0 else 0

# Dense matrices for the regressions. They are row-major, with a stride that is a multiple of eight
# and at least that many rows. A symmetric matrix is held in its upper triangle.

from libc.math cimport sqrt
from libc.stdlib cimport qsort
from libc.string cimport memset

from bcofast.core.kernels cimport vec


cdef inline Py_ssize_t padded(Py_ssize_t n) noexcept nogil:
    return (n + 7) // 8 * 8


cdef inline double clamp(double x, double low, double high) noexcept nogil:
    """NaN gives `low`."""
    return min(high, x) if x > low else low


cdef inline void clear(double *values, Py_ssize_t n) noexcept nogil:
    memset(values, 0, n * sizeof(double))


cdef inline void scale(double *values, double factor, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        values[i] *= factor


cdef inline int compare_doubles(const void *first, const void *second) noexcept nogil:
    cdef double a = (<const double *>first)[0], b = (<const double *>second)[0]
    return (a > b) - (a < b)


cdef inline void sort(double *values, Py_ssize_t n) noexcept nogil:
    qsort(values, n, sizeof(double), compare_doubles)


cdef inline void add_gram(double *out, double a, const double *rows, Py_ssize_t count,
                          Py_ssize_t n, Py_ssize_t stride) noexcept nogil:
    """out += a X' X, where X is the first n columns of `count` rows."""
    cdef Py_ssize_t i, left
    for i in range(0, n, 4):
        left = i // 8 * 8
        vec.add_products(out + i * stride + left, a, rows + i, rows + left, stride, count,
                         padded(n) - left)


cdef inline void factor(double *U, Py_ssize_t rows, Py_ssize_t n, Py_ssize_t stride) noexcept nogil:
    """The first `rows` rows of Cholesky's factor of an n-by-n matrix, in place.

    A direction without positive variance gets a zero row. Up to three later rows are spoilt.
    """
    cdef Py_ssize_t first, i, r, left
    cdef double *row
    cdef double[4] diagonal
    for first in range(0, rows, 4):
        left = first // 8 * 8
        for i in range(4):
            diagonal[i] = U[(first + i) * (stride + 1)]
        vec.add_products(U + first * stride + left, -1, U + first, U + left, stride, first,
                         padded(n) - left)
        for i in range(first, min(first + 4, rows)):
            row = U + i * stride
            for r in range(first, i):
                vec.add_scaled(row + left, -U[r * stride + i], U + r * stride + left,
                               padded(n) - left)
            clear(row, i)
            scale(row + left, 1 / sqrt(row[i]) if row[i] > 1e-14 * diagonal[i - first] > 0 else 0,
                  padded(n) - left)


cdef inline void solve_lower(double *B, const double *U, Py_ssize_t rows, Py_ssize_t columns,
                             Py_ssize_t stride, bint is_triangular) noexcept nogil:
    """B = U'⁻¹ B. A lower triangular B takes less work."""
    cdef Py_ssize_t first, i, r, n
    cdef double pivot
    for first in range(0, rows, 4):
        n = padded(first + 4 if is_triangular else columns)
        vec.add_products(B + first * stride, -1, U + first, B, stride, first, n)
        for i in range(first, min(first + 4, rows)):
            for r in range(first, i):
                vec.add_scaled(B + i * stride, -U[r * stride + i], B + r * stride, n)
            pivot = U[i * (stride + 1)]
            scale(B + i * stride, 1 / pivot if pivot else 0, n)

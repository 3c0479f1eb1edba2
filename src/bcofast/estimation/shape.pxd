# The loss as a function of one miss: equation (21) of docs/method.md.

from libc.math cimport sqrt


# The even terms come first: a square, and then hyperbolas that are ever nearer to a kink.
cdef enum:
    HYPERBOLAS = 4
    EVEN_TERMS = 5
    SHAPE_TERMS = 8


cdef inline double write_shape(double *terms, const double *coefficients, double miss,
                               double variance) noexcept nogil:
    """The terms for a miss that is known up to this variance. Returns the slope over the miss."""
    cdef Py_ssize_t i
    cdef double[HYPERBOLAS] radii = [1, 0.25, 0.0625, 0], roots, inverses
    cdef double square = miss * miss, even = coefficients[0]
    terms[0] = 0.5 * (square + variance)
    for i in range(HYPERBOLAS):
        roots[i] = sqrt(square + variance + radii[i] * radii[i] + 1e-280)
        inverses[i] = 1 / roots[i]
        terms[1 + i] = (square + variance) / (roots[i] + radii[i])
        even += coefficients[1 + i] * inverses[i]
    # Each odd term is cubic at zero, so the least loss stays there.
    cdef double wide = miss * inverses[0], middle = miss * inverses[1], sharp = miss * inverses[3]
    terms[5], terms[6], terms[7] = 0.5 * square * wide, miss * middle**2, miss * sharp**2
    cdef double odd = (
        coefficients[5] * wide * (1.5 - 0.5 * wide**2)
        + coefficients[6] * middle * inverses[1] * (3 - 2 * middle**2)
        + coefficients[7] * sharp * inverses[3] * (3 - 2 * sharp**2)
    )
    return max(even + odd, 0.1 * even)

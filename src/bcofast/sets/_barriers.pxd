from bcofast.core.state cimport Stateful


cdef class Barrier(Stateful):
    # A self-concordant barrier Φ of one set, and a point x in it, which starts where Φ is least.
    # Directions and gradients have `size` entries. A is a matrix with AA' the inverse of Φ''(x).
    cdef Py_ssize_t size
    cdef double parameter  # ν

    # Write x + radius A u, which is in the set if radius < 1. The unit vector u becomes A'⁻¹u.
    cdef void probe(self, double *u, double radius, double *point) noexcept nogil
    # Move x so that Φ'(x) grows by a times the gradient.
    cdef void move(self, double a, const double *gradient) noexcept nogil
    cdef void locate(self, double *point) noexcept nogil

# NumPy arrays at the Python boundary, through the C API: memoryviews cost more than a round.

cdef void *address(object array) noexcept
cdef object new_vector(Py_ssize_t n)
cdef object copy_vector(const double *values, Py_ssize_t n)
cdef object view(void *data, Py_ssize_t n, object dtype)

# The readers return C-contiguous float64 arrays of finite numbers, or raise.
cdef object read_vector(object values, Py_ssize_t n, str name)
cdef object read_points(object values, Py_ssize_t n, str name)
# As `read_points`, but the caller checks that the numbers are finite.
cdef object read_rows(object values, Py_ssize_t n, str name)
cdef Py_ssize_t count_points(object points) noexcept
cdef object new_points(object like, Py_ssize_t n)

cdef bint all_finite(const double *values, Py_ssize_t n) noexcept nogil

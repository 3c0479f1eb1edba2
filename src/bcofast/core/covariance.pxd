from bcofast.core.state cimport Stateful


cdef class Covariance(Stateful):
    # The covariance P of a Kalman filter. It starts at `prior` times the identity, and inflation
    # cannot take a coordinate's variance far beyond that or WIDEST, whichever is more.
    cdef Py_ssize_t dim
    cdef double prior, widest
    cdef bint is_full
    cdef double breadth  # the number of directions that the doubt about a score is spread over
    cdef double *gain  # P x, for the x of the latest `aim`
    cdef double aimed  # x'Px, likewise

    # x'Px. This spoils the latest `aim`.
    cdef double variance(self, const double *x) noexcept nogil
    # Set `gain` and `aimed`, and return the latter.
    cdef double aim(self, const double *x) noexcept nogil
    # Multiply x'Px by `ratio`, as a measurement along the latest `aim` would; then P by `growth`.
    cdef void update(self, const double *x, double ratio, double growth) noexcept nogil
    # Multiply P by a factor that may be large.
    cdef void reopen(self, double growth) noexcept nogil


cdef Covariance new_covariance(Py_ssize_t dim, double prior, bint always_full=*)

cimport cython

from bcofast.core.state cimport Stateful
from bcofast.sets._projectors cimport Projector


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


@cython.final
cdef class Estimate(Stateful):
    # A Gaussian belief about the best weights, in rounded coordinates. Its mean is in the set.
    cdef Py_ssize_t dim
    cdef double *mean
    cdef double *momentum  # a fading sum of the mean's steps
    cdef Covariance covariance
    cdef Projector projector
    cdef double *moved
    cdef double *normal
    cdef double *planned

    # After `covariance.aim(x)`: set `planned` to the likeliest weights whose score is `shift` more
    # than the mean's, brought into the set. This can fail, and changes no belief.
    cdef int plan(self, const double *x, double shift) except -1 nogil
    # Move the mean to `planned`. The momentum first loses the share `fading` of itself.
    cdef void move(self, double fading) noexcept nogil
    # The same for a move that is no evidence of drift.
    cdef void leap(self) noexcept nogil
    cdef int bring_inside(self) except -1 nogil

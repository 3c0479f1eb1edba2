cimport cython
from libc.stdint cimport int64_t

from bcofast.estimation.features cimport Features
from bcofast.estimation.polynomial cimport PolynomialModel
from bcofast.estimation.relevance cimport Relevance
from bcofast.estimation.selection cimport Selection


@cython.final
cdef class PolicyModel(PolynomialModel):
    # The polynomial is about origin + policy @ c, where c is the offset of the context's features:
    # equation (14) of docs/method.md. `policy` has a row of `steering` for each curved axis.
    cdef Py_ssize_t steering
    cdef Features context
    cdef Selection selection  # None for a follower, which takes its features and its policy
    cdef PolicyModel follower  # the next in a chain, or None
    cdef Relevance slope_prior, level_prior
    cdef double *policy
    cdef double *next_policy  # which the next refit adopts
    cdef double *anchor  # the policy that the prior expects: none, or that before the latest change
    cdef double *strays  # on each curved axis, the largest recent offset
    cdef double *spans  # each feature's scale, or 0 while it has had only one value
    cdef int64_t review_due
    cdef double *new_origin
    cdef double *new_widths
    cdef double *slope_covariance  # among the curved axes, for a typical context

    cdef void locate(self, double *point, const double *context) noexcept nogil
    cdef void write_slopes(self, double *slopes, const double *coefficients,
                           const double *offset) noexcept nogil
    cdef void lead(self) noexcept nogil
    cdef void adopt_policy(self) noexcept nogil
    cdef void measure(self, Py_ssize_t feature, bint only_widens) noexcept nogil
    cdef void encode_rows(self) noexcept nogil
    cdef void write_scores(self) noexcept nogil
    cdef void renew(self, Py_ssize_t feature) noexcept nogil
    cdef double policy_guess(self) noexcept nogil
    cdef double level_guess(self) noexcept nogil

cimport cython

from bcofast.core.covariance cimport Covariance
from bcofast.core.state cimport Stateful


@cython.final
cdef class Baseline(Stateful):
    # Its features are the standardised context and, last, the recent residuals.
    cdef Py_ssize_t size  # of the context
    cdef double count
    cdef double *means
    cdef double *variances
    cdef double *features
    cdef double *coefficients
    cdef Covariance covariance
    cdef double recent
    # Running means of the regression's output squared, and of its product with the residual.
    cdef double power, agreement

    # From the latest `predict`: the regression's output, and the share of it that is trusted.
    cdef double output, trust

    # The residual to expect. This changes no state.
    cdef double predict(self, const double *context) noexcept nogil
    # The part of that which the context explains.
    cdef double from_context(self) noexcept nogil
    # How high the output is for this context, in its standard deviations.
    cdef double height(self) noexcept nogil
    # After `predict`. `residual` is what its answer left over, with this `variance`; it counts as
    # no more than `clip` standard deviations. Returns the constant that has left the prediction
    # because the context's mean moved.
    cdef double learn(self, const double *context, double residual, double variance,
                      double clip) noexcept nogil

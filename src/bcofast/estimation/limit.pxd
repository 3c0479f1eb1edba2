cimport cython
from libc.stdint cimport int64_t

from bcofast.core.state cimport Stateful
from bcofast.estimation.model cimport LossModel
from bcofast.estimation.observations cimport Contrasts


cdef struct Estimate:
    # Of how far the mean measurement is over the limit, in the units of the model's responses.
    double mean
    double sd
    double misfit  # the likely error of the model's form


@cython.final
cdef class Limit(Stateful):
    # An upper bound on the mean of a measured quantity: equation (24) of docs/method.md.
    cdef double bound
    cdef LossModel model  # its responses are zero at the bound
    cdef double *measured  # a column of the store
    cdef int64_t is_log  # whether the responses are logarithms
    cdef double gap  # what the mean adds to the model's prediction
    cdef Contrasts seeds  # the loss's, or None
    cdef double design_effect  # by which shared seeds multiply the estimate's variance
    cdef double caution  # the share of its margins that there is room for
    cdef double least, latest  # response
    cdef int64_t repeats  # responses in a row that have equalled it
    # The responses so far, their mean and their squared deviations, while all have been over the
    # limit and none has stood out. After that the count is negative.
    cdef int64_t plateau
    cdef double plateau_mean, plateau_squares

    cdef double response(self, double measured) noexcept nogil
    cdef double value(self, double response) noexcept nogil
    cdef void write_responses(self) noexcept nogil
    cdef void note(self, double measured) noexcept nogil
    cdef void watch_plateau(self, double response) noexcept nogil
    cdef bint has_held(self, Py_ssize_t row, double noises) noexcept nogil
    cdef void refit(self, const double *center, const double *widths, double radius) noexcept nogil
    cdef double measure_design_effect(self) noexcept nogil
    cdef Estimate estimate(self, const double *point) noexcept nogil
    cdef double upper_bound(self, Estimate found, double margins) noexcept nogil
    cdef double excess(self, const double *point, double margins) noexcept nogil
    cdef void write_gradient(self, double *gradient, const double *point) noexcept nogil

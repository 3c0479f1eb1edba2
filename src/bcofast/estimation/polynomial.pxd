from bcofast.estimation.refitting cimport RefittedModel
from bcofast.estimation.regression cimport Terms


cdef class PolynomialModel(RefittedModel):
    cdef Terms terms
    cdef double *remembered  # the curvature before the latest jump, or zeros
    cdef double *prior_ratios  # each group's fitted prior deviation, over its guess
    cdef double *ratios  # of the new widths to the old, during a move

    # `ratios` is NULL for the guesses themselves.
    cdef void write_prior_sds(self, double slope, double bend, const double *ratios) noexcept nogil
    # The posterior's, for the slope along a unit direction, or else along a coordinate axis.
    cdef double slope_variance(self, const double *direction, Py_ssize_t axis) noexcept nogil
    cdef double curvature_sd(self, Py_ssize_t axis) noexcept nogil
    cdef void find_curvature(self, double radius) noexcept nogil
    cdef void find_stiff_direction(self) noexcept nogil

cimport cython

from bcofast.estimation.refitting cimport RefittedModel
from bcofast.estimation.relevance cimport Relevance
from bcofast.estimation.scaling cimport Scaling
from bcofast.estimation.shape cimport Probe


cdef struct ScoreScales:
    double reach  # the prior's distance to the best score; 0 until the model begins
    double unit  # of a miss, in the shape's terms
    double least_curvature  # of the shape
    double typical  # the variance of the best score, as of the latest refit
    double test_size  # of a probe whose rise stands out from the noise


cdef class ScoreModel(RefittedModel):
    # The loss is a shape of the miss, which is the played score less the best one: equation (20) of
    # docs/method.md. A point is a `Probe` and then its context x. The best score is linear in x.
    # The filter holds the weights' change since the latest refit, and the level's dependence on x.
    cdef Py_ssize_t columns  # of x
    cdef double set_sd  # of a weight, over the set
    cdef ScoreScales now
    cdef Scaling scaling
    cdef Relevance weight_prior, level_prior
    cdef double *weights  # for the features, as is the anchor
    cdef double *anchor  # the weights that the prior expects
    cdef double *sizes  # a weight's effect on a typical score, over the weight
    cdef double *remembered  # the shape before the latest jump, or zeros
    cdef const double *played  # the weights for x that the owner plays, which an epoch starts from
    cdef double *centered
    cdef double *tamed
    cdef double variance_sum  # over the rows of a refit

    cdef bint keep(self, const double *record, const double *point, double loss) noexcept nogil
    cdef void begin(self, double reach) noexcept nogil
    cdef double locate(self, const double *x, double *variance) noexcept nogil
    cdef double probe_variance(self, const double *x) noexcept nogil
    cdef double distance(self, const double *change) noexcept nogil
    cdef void write_covariance_times(self, double *out, const double *x) noexcept nogil

    cdef double write_row(self, double *terms, double *shape, const Probe *probe, double best,
                          double variance) noexcept nogil
    cdef double rise(self, double length) noexcept nogil
    cdef void convert(self, double sign) noexcept nogil
    cdef void find_units(self) noexcept nogil
    cdef double weight_guess(self) noexcept nogil
    cdef double level_guess(self) noexcept nogil
    cdef void find_scales(self) noexcept nogil


@cython.final
cdef class DiagonalScoreModel(ScoreModel):
    # A stored point is the probe, taken from the best score when it was told, and its variance.
    pass

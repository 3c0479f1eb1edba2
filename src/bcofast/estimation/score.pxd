cimport cython
from libc.stdint cimport int64_t

from bcofast.estimation.moments cimport Moments
from bcofast.estimation.refitting cimport RefittedModel
from bcofast.estimation.relevance cimport Relevance


cdef struct Probe:
    # The score was drawn from center ± size, and center ± `near` times that.
    double score
    double center
    double size
    double variance  # of the best score, at the time


cdef enum:
    PROBE = 4  # its members


cdef struct ScoreScales:
    double reach  # the prior's distance to the best score
    double unit  # of a miss, in the shape's terms
    double flatness  # curvature that is added to the shape's, to bring it up to its floor
    double curvature_error  # the standard error of the curvature over a probe, as a share of it
    double test_size  # of a probe whose rise stands out from the noise
    double tolerated  # the mean loss above which the reach does not grow
    double is_wild
    double tried  # the largest such probe whose loss is known
    double typical  # the variance of the best score, as of the latest refit


cdef class ScoreModel(RefittedModel):
    # The loss is a shape of the miss, which is the played score less weights @ x: equation (20) of
    # docs/method.md. A point is that score and then x. The filter holds the weights' change since
    # the latest refit, and the level's dependence on x.
    # The model's own features are x less `leans` times its column `pivot`, which centres them.
    cdef Py_ssize_t features_size
    cdef double set_sd  # of a weight, over the set
    cdef ScoreScales now
    cdef Moments moments
    cdef Relevance weight_prior, level_prior
    cdef int64_t pivot
    cdef double *leans
    cdef double *weights
    cdef double *trusted  # the weights that are played, which follow the best ones at a bounded pace
    cdef double *anchor  # the weights that the prior expects
    cdef double *remembered  # the shape before the latest jump, or zeros
    cdef double *wildness
    cdef double *sizes  # of each feature, as they count towards a typical score
    cdef double *centered
    cdef double *tamed
    cdef double variance_sum

    cdef bint keep(self, const double *record, const double *point, double loss) noexcept nogil
    cdef void begin(self, double reach) noexcept nogil
    cdef double locate(self, const double *x, double *variance) noexcept nogil
    cdef double distance(self, const double *change) noexcept nogil
    cdef void follow(self, double pace) noexcept nogil
    cdef double trusted_score(self, const double *x) noexcept nogil
    cdef double probe_variance(self, const double *x) noexcept nogil
    cdef void leap(self, const double *point) noexcept nogil
    cdef void write_weights(self, double *weights) noexcept nogil
    cdef void write_covariance_times(self, double *out, const double *x) noexcept nogil

    cdef void center(self, double *out, const double *x) noexcept nogil
    cdef void lean(self, double *weights, double sign) noexcept nogil
    cdef void lean_all(self, double sign) noexcept nogil
    cdef void find_units(self) noexcept nogil
    cdef double write_row(self, double *terms, double *shape, const Probe *probe, double best,
                          double variance) noexcept nogil
    cdef double rise(self, double length, double variance) noexcept nogil
    cdef double weight_guess(self) noexcept nogil
    cdef double length_for(self, double wanted) noexcept nogil
    cdef void find_floor(self) noexcept nogil


@cython.final
cdef class DiagonalScoreModel(ScoreModel):
    # A stored point is only the miss and its variance, as they were when the loss was told.
    cdef double *latest

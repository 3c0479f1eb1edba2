from libc.stdint cimport int64_t

from bcofast.estimation.model cimport LossModel
from bcofast.estimation.noise cimport Caps, Excess
from bcofast.estimation.regression cimport Information, Posterior


cdef enum:
    MOST_PRIOR_ODDS = 4  # that outliers depend on the point


cdef class RefittedModel(LossModel):
    # Of the `size` terms, the first `sloped` are slopes, which may drift. Those up to `tracked`
    # move only the level, and the filter holds both kinds. The others give the curvature, but
    # for the last `nuisance` of them, which also move only the level.
    cdef Py_ssize_t sloped, tracked, nuisance, size, stride
    cdef double budget  # the multiplications that refits may take while the rounds grow e-fold
    cdef double sharing  # how far rows share their misfit, for each row per term
    cdef Information data, archive
    cdef Posterior posterior
    cdef int64_t archived  # the first round that is not in the archive
    cdef double faded  # the factor by which an archive of past rows has shrunk; 0 for any other
    cdef double *coefficients

    # Of the refit in progress, with a row or a value for each finite loss that is not archived.
    cdef Py_ssize_t rows, retiring
    cdef bint is_refitted
    cdef Caps caps
    cdef double *design
    cdef double *differenced
    cdef double *losses
    cdef double *predictions
    cdef double *residuals
    cdef double *doubts
    cdef double *squared_rises
    cdef double *leverages
    cdef double *features
    cdef double *variances  # of the coefficients
    cdef double *work

    # A subclass supplies the terms and their prior. A refit calls these in order.
    # Rewrite the coefficients and the archive about this origin. Returns the level there.
    cdef double move(self, const double *center, const double *widths) noexcept nogil
    # Returns an error of the terms that their rise does not show, as a rise in equation (5).
    cdef double write_terms(self, double *terms, const double *point) noexcept nogil
    # Once the first scales have been guessed. Returns whether the coefficients are still unknown.
    cdef bint begin_prior(self) noexcept nogil
    # The prior odds that outliers of this mean size depend on the point.
    cdef double excess_odds(self, double size) noexcept nogil
    # A prior of mean zero, with slopes of this scale.
    cdef void set_wide_prior(self, double slope) noexcept nogil
    cdef void set_prior(self, bint is_first) noexcept nogil
    # It may change the posterior's mean.
    cdef void correct_curvature(self) noexcept nogil
    cdef void update_prior(self) noexcept nogil
    # A review may change terms whose coefficients are then zero, in view of a fit's residuals.
    cdef bint is_due_a_review(self) noexcept nogil
    cdef void review(self) noexcept nogil
    # Prepare the filter, and what a step is planned with.
    cdef void finish(self, double radius) noexcept nogil

    cdef double test(self, const double *part) noexcept nogil
    cdef void fade(self) noexcept nogil
    cdef int64_t gather(self) noexcept nogil
    cdef double innovation(self, Py_ssize_t row) noexcept nogil
    cdef double fit(self, double level, bint is_first, bint is_last) noexcept nogil
    cdef void weigh(self, bint is_first) noexcept nogil
    cdef Excess split(self, double level) noexcept nogil
    cdef void accumulate(self, bint retires) noexcept nogil
    cdef void weigh_excess(self, Excess excess, double kept) noexcept nogil
    cdef double excess_chance(self, Excess excess) noexcept nogil
    cdef void find_leverages(self) noexcept nogil
    cdef void seed_filter(self) noexcept nogil

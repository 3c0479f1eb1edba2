cimport cython
from libc.stdint cimport int64_t

from bcofast.core.kalman cimport Covariance, Estimate
from bcofast.core.state cimport Stateful


@cython.final
cdef class Scout(Stateful):
    # A *test* is a probe of about the current `size`; a *control* is one far too small to matter.
    # Sizes are in the score's own units, so that a long context does not lengthen a probe. A
    # context's *spread* is the prior's standard deviation of its score.
    cdef Py_ssize_t dim
    cdef int64_t done, count
    cdef double size  # 0 until a test's loss is in
    cdef double helpful  # the largest test that plainly lowered the loss
    cdef double last_z  # the latest test's z-score
    cdef double *sizes
    cdef double *offsets
    cdef double *losses
    cdef double typical, doubt  # the spreads' geometric mean, and their mean square
    cdef int64_t suspect  # the test that began the present run of high losses; 0 if there is none
    cdef int64_t owed  # controls to play before that run is judged

    # Once it is done: the losses' mean and standard deviation, with a lone outlier trimmed, and
    # the most variance that a score should be thought to have.
    cdef double level, unit, ceiling
    cdef double lowest, highest  # the trim

    # The probe for ask number `turn`, while `waiting` other asks are open. `x` is the score's
    # gradient in rounded coordinates.
    cdef double next_probe(self, int64_t turn, const double *x, double spread,
                           Py_ssize_t waiting) noexcept nogil
    # The size of a test before any has been told, over FIRST_PROBE.
    cdef double first_scale(self, const double *x, double spread) noexcept nogil
    cdef void climb(self, double size, Py_ssize_t waiting) noexcept nogil
    cdef void record(self, double size, double offset, const double *x, double spread, double loss,
                     Py_ssize_t waiting) noexcept nogil
    # Set the next size from test `i`, and return its z-score.
    cdef double steer(self, Py_ssize_t i, Py_ssize_t waiting) noexcept nogil
    # End scouting if this test, which is not under suspicion, shows the prior to be narrow enough.
    cdef void top_out(self, double size, double z, Py_ssize_t waiting) noexcept nogil
    # The most that the ceiling may grow to: more would serve only the longest contexts.
    cdef double widest(self) noexcept nogil
    cdef void judge(self) noexcept nogil
    cdef double z_score(self, Py_ssize_t i) noexcept nogil
    cdef double trimmed(self, Py_ssize_t i) noexcept nogil
    cdef void summarise(self, double limit) noexcept nogil


@cython.final
cdef class Bearings(Stateful):
    cdef Estimate estimate
    cdef Py_ssize_t dim
    cdef double *start  # the estimate's first mean
    cdef double *samples  # a few earlier x, in a ring; none unless the covariance is full
    cdef int64_t turn

    cdef void sample(self, const double *x) noexcept nogil
    # After `covariance.aim(x)`: the mean square of the shifts in the samples' scores that come with
    # a unit shift in that of x.
    cdef double leverage(self) noexcept nogil
    # The mean's score, less the start's.
    cdef double travel(self, const double *x) noexcept nogil


# The loss is taken to rise with the miss u as kink |u| + bowl u². A `Pair` has one number for each
# of the two terms: their coefficients, or their expected values.
cdef struct Pair:
    double kink
    double bowl


# What is expected of one played number.
cdef struct Forecast:
    Pair terms
    double loss
    double slope  # of the loss, in the played score
    double variance  # of the loss, from doubt about the best score alone


@cython.final
cdef class Shape(Stateful):
    # A weighted regression of the loss on the two terms, which forgets.
    cdef double age  # in rounds
    cdef double trend_rounds  # the age at which the fit turns from the trend to the contrast
    cdef double weight, level
    cdef Pair means
    cdef double kink_kink, kink_bowl, bowl_bowl  # centred sums of products
    cdef Pair with_loss
    cdef Pair fitted  # never negative
    cdef Pair assumed  # `fitted`, unless that is too small to tell from zero
    cdef double evidence  # the fit's squared t-statistic

    # `offset` is the played score less the expected best, and `doubt` the latter's variance.
    cdef Forecast forecast(self, double offset, double doubt) noexcept nogil
    cdef Pair deviation(self, Pair terms) noexcept nogil
    # Take in a loss from before the first fit.
    cdef void seed(self, double offset, double doubt, double loss, double weight) noexcept nogil
    # `contrast` is the part of the terms that came from the random choice of radius.
    cdef void learn(self, Pair terms, Pair contrast, double residual, double weight) noexcept nogil
    cdef void add(self, Pair deviation, double loss, double weight) noexcept nogil
    cdef void recentre(self, Pair deviation, double loss, double share) noexcept nogil
    # Keep only this share of the weight of the data behind the coefficients.
    cdef void discount(self, double share) noexcept nogil
    cdef void fit(self) noexcept nogil
    # The loss that a miss of this variance is seen to add, and the variance behind such a loss.
    cdef double cost(self, double doubt) noexcept nogil
    cdef double doubt_for(self, double cost) noexcept nogil
    # The doubt has been multiplied by `growth`; `weight` is that of a fresh loss.
    cdef void reopen(self, double growth, double weight) noexcept nogil


cdef Pair expected_terms(double offset, double doubt) noexcept nogil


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


@cython.final
cdef class Noise(Stateful):
    # At a baseline of some `height`, the variance is `typical` times exp(tilt height).
    cdef double typical, tilt, count
    cdef double lowest  # the least variance that is still believed

    # `cost` is the loss that a typical miss adds.
    cdef double variance(self, double height, double cost) noexcept nogil
    # `surprise` is a squared residual over its variance, of which the noise had this `share`.
    # Returns the share of their weight that earlier losses deserve to keep.
    cdef double learn(self, double surprise, double share, double height,
                      double cost) noexcept nogil


@cython.final
cdef class Watch(Stateful):
    cdef double count
    cdef double level, scatter  # running means of the loss, and of its squared residual
    cdef double best_level, best_scatter  # their least values, slowly forgotten
    cdef double run  # grows while outliers follow one another, and widens their clip
    cdef double last  # residual
    cdef double streak, nearest  # residuals in a row far off on one side, and the least of them
    cdef double drift  # the rate at which doubt grows in a round
    cdef double credit  # the growth that agreement has brought: all that disagreement may undo
    cdef double calm  # rounds since the belief was reopened

    # The loss that a move of the best weights seems to be adding; 0 if there is no sign of one.
    cdef double added_loss(self, double loss, double residual, double variance,
                           double clip) noexcept nogil
    # How far the loss's level has stepped, once a streak of residuals shows it; otherwise 0.
    cdef double level_step(self, double residual, double variance) noexcept nogil
    # Doubt was multiplied by `growth` in answer to that. `breadth` is the covariance's.
    cdef void reopened(self, double growth, double breadth) noexcept nogil
    # The logarithm of this round's growth in doubt. `agreement` is that of the step with those
    # before it, and `pace` the share of its doubt that the belief loses in a round.
    cdef double follow(self, double agreement, double pace, double breadth) noexcept nogil

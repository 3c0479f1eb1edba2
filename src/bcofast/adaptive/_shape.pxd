cimport cython

from bcofast.core.state cimport Stateful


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

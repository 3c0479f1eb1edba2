"""Which parameters there is evidence for moving. The others are recommended at their start."""

cimport cython
from libc.math cimport INFINITY, isnan, log, sqrt

from bcofast.core.kernels cimport vec
from bcofast.estimation.constants cimport tuned
from bcofast.estimation.limit cimport Limit
from bcofast.estimation.matrices cimport clear

import numpy as np

# Log-likelihood ratios: one that need not be shown again, and one that is clear for one axis.
cdef double CONCLUSIVE = 14, CLEAR = 4.5
cdef double UNTESTED = 10

cdef enum:
    FIRST_ROUNDS = 10  # of an epoch, beyond the dimension, in which the noise is not yet known
    SPACING = 5  # rounds between two forced plays of a start's value


cdef inline double evidence(Score score) noexcept nogil:
    """As a log-likelihood ratio. Where there is no test, every axis is taken to matter."""
    if isnan(score.value):
        return UNTESTED
    return score.value**2 / score.variance / 2 if score.value > 0 < score.variance else 0


@cython.final
cdef class Significance(Stateful):
    def __init__(self, Limits limits not None, rivals):
        """`rivals` has an entry for each value of each choice."""
        self.limits, self.size, self.curved = limits, limits.region.size, limits.curved
        self.rivals = self.hold_ints(np.r_[np.arange(self.curved), rivals])
        self.is_needed = self.keep_doubles("is_needed", self.size)
        self.is_proven = self.keep_doubles("is_proven", self.size)
        self.kept["is_needed"][:] = True
        self.earlier = <Score *>self.keep_doubles("earlier", 2 * self.curved)
        self.keep_int("epoch_start", &self.epoch_start)
        self.keep_int("age", &self.age)
        self.strengths = self.keep_doubles("strengths", self.size)
        self.peaks = self.keep_doubles("peaks", self.size)
        self.is_chosen = self.scratch(limits.loss.filter.stride)

    cdef void prove(self) noexcept nogil:
        """Keep the present verdicts, as the rounds behind them are about to be forgotten."""
        cdef Py_ssize_t i
        for i in range(self.size if self.age > FIRST_ROUNDS + self.size else 0):
            self.is_proven[i] = self.is_needed[i]

    cdef bint is_doubtful(self, Py_ssize_t axis) noexcept nogil:
        """Whether the evidence is only for the axes together, and not for this one."""
        return not self.is_proven[axis] and max(self.strengths[axis], self.peaks[axis]) < CLEAR

    cdef void favour_starts(self, double *slopes, const double *center, int64_t now) noexcept nogil:
        """Now and then, force the start's value of a choice whose best value lacks the evidence.

        Thompson sampling stops playing a value well before the evidence against it is enough.
        """
        cdef Py_ssize_t i
        for i in range(self.curved, self.size if self.age > FIRST_ROUNDS + self.size else 0):
            if center[i] and self.rivals[i] != i and not (self.is_needed[i] or (now + i) % SPACING):
                slopes[self.rivals[i]] = -INFINITY

    cdef void update(self) noexcept nogil:
        """Call it straight after the models' refit."""
        cdef Py_ssize_t i, k
        cdef double total = 0
        if self.limits.loss.epoch_start != self.epoch_start or self.limits.loss.drift.now.wins > 1:
            self.prove()
        self.epoch_start, self.age = self.limits.loss.epoch_start, <int64_t>self.limits.loss.age()
        if not self.limits.loss.has_fit():
            return
        for i in range(self.size):
            if self.is_proven[i] or self.rivals[i] == i >= self.curved:
                continue
            clear(self.is_chosen, self.limits.loss.filter.stride)
            if i < self.curved:
                self.is_chosen[i] = True
                self.strengths[i] = self.axes_evidence(self.earlier + i)
            else:
                self.strengths[i] = self.value_evidence(self.limits.loss, i)
                for k in range(self.limits.count):
                    self.strengths[i] = max(self.strengths[i], self.value_evidence(
                        (<Limit>self.limits.limits[k]).model, i
                    ))
                self.is_needed[i] = self.strengths[i] > (
                    tuned.choice_evidence**2 + log(max(self.size - self.curved - 1, 1))
                ) / 2
            if self.age > FIRST_ROUNDS + self.size:
                self.peaks[i] = max(self.peaks[i], self.strengths[i])
            if self.peaks[i] > CONCLUSIVE:
                self.is_proven[i] = self.is_needed[i] = True
        for i in range(self.curved):
            self.is_chosen[i] = True
            total += CONCLUSIVE * self.curved if self.is_proven[i] else self.strengths[i]
        # An axis that does nothing adds about 1 to the total, which is hard to tell in a few.
        cdef double needed = min(self.curved + tuned.axis_evidence * sqrt(self.curved),
                                 tuned.axis_evidence * (self.curved - 0.6))
        cdef bint is_any_clear = total > needed or (
            self.curved > 1 and self.axes_evidence(NULL) > needed
        )
        for i in range(self.curved):
            self.is_needed[i] = is_any_clear

    cdef double axes_evidence(self, Score *earlier) noexcept nogil:
        """For the chosen axes, in whichever model has most. `earlier` may be NULL."""
        cdef Py_ssize_t k
        cdef Score score = self.limits.loss.test_axes(self.is_chosen)
        cdef double most = evidence(score)
        if earlier != NULL and not isnan(score.value):
            most = evidence(Score(score.value + earlier.value, score.variance + earlier.variance))
            if self.limits.loss.store.count == self.limits.loss.store.capacity:  # half will leave
                earlier.value += score.value / 2
                earlier.variance += score.variance / 2
        for k in range(self.limits.count):
            if (<Limit>self.limits.limits[k]).model.has_fit():
                score = (<Limit>self.limits.limits[k]).model.test_axes(self.is_chosen)
                most = max(most, evidence(score))
        return most

    cdef double value_evidence(self, LossModel model, Py_ssize_t value) noexcept nogil:
        """Half the squared z-score by which the value beats the start's, in the best context."""
        cdef Py_ssize_t j, rival = self.rivals[value]
        cdef Py_ssize_t features = model.steering_features()
        cdef double gain, most = 0
        cdef double *contrast = self.is_chosen
        for j in range(1 + features if model.has_fit() else 0):
            clear(contrast, model.filter.stride)
            if j:  # the dependence on a feature, which favours the value in some contexts
                contrast[self.size + value * features + j - 1] = -1
                contrast[self.size + rival * features + j - 1] = 1
            else:
                contrast[value], contrast[rival] = -1, 1
            gain = vec.dot(contrast, model.filter.slopes, model.filter.size)
            if gain > 0 or j and gain:
                most = max(most, gain * gain / model.filter.variance(contrast) / 2 - (j > 0))
        return most

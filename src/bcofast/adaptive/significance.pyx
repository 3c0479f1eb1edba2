"""Which parameters there is evidence for moving. The others are recommended at their start."""

cimport cython
from libc.math cimport log

from bcofast.core.kernels cimport vec
from bcofast.estimation.constants cimport tuned
from bcofast.estimation.limit cimport Limit
from bcofast.estimation.matrices cimport clear

import numpy as np

cdef double CONCLUSIVE = 25  # a log-likelihood ratio that need not be shown again

cdef enum:
    FIRST_ROUNDS = 10  # of an epoch, beyond the dimension, in which the noise is not yet known


@cython.final
cdef class Significance(Stateful):
    def __init__(self, Limits limits not None, rivals):
        """`rivals` has an entry for each value of each choice."""
        self.limits, self.size, self.curved = limits, limits.region.size, limits.curved
        self.rivals = self.hold_ints(np.r_[np.arange(self.curved), rivals])
        self.is_needed = self.keep_doubles("is_needed", self.size)
        self.is_proven = self.keep_doubles("is_proven", self.size)
        self.kept["is_needed"][:] = True
        self.keep_int("epoch_start", &self.epoch_start)
        self.keep_int("age", &self.age)
        self.strengths = self.scratch(self.size)
        self.is_chosen = self.scratch(limits.loss.filter.stride)

    cdef void prove(self) noexcept nogil:
        """Keep the present verdicts, as the rounds behind them are about to be forgotten."""
        cdef Py_ssize_t i
        for i in range(self.size if self.age > FIRST_ROUNDS + self.size else 0):
            self.is_proven[i] = self.is_needed[i]

    cdef void update(self) noexcept nogil:
        """Call it straight after the models' refit."""
        cdef Py_ssize_t i, k, open_axes = 0, idle = 0
        cdef double needed
        if (self.limits.loss.epoch_start != self.epoch_start or self.limits.loss.drift.now.wins > 1
                or (self.limits.loss.store.count == self.limits.loss.store.capacity and not self.limits.loss.store.dropped)):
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
                self.strengths[i], open_axes = self.axes_evidence(), open_axes + 1
            else:
                self.strengths[i] = self.value_evidence(self.limits.loss, i)
                for k in range(self.limits.count):
                    self.strengths[i] = max(self.strengths[i], self.value_evidence(
                        (<Limit>self.limits.limits[k]).model, i
                    ))
                self.is_needed[i] = self.strengths[i] > (
                    tuned.choice_evidence**2 + log(max(self.size - self.curved - 1, 1))
                ) / 2
            if self.strengths[i] > tuned.x3 and self.age > FIRST_ROUNDS + self.size:
                self.is_proven[i] = self.is_needed[i] = True
        # The more axes matter, the likelier it is that the next one does too.
        for i in range(self.curved):
            idle += not self.is_proven[i] and self.strengths[i] < tuned.axis_evidence
        needed = tuned.axis_evidence + tuned.x4 * log((idle + 0.5) / (self.curved - idle + 1))
        while open_axes:
            idle = 0
            for i in range(self.curved):
                self.is_needed[i] = self.is_proven[i] or not self.strengths[i] < needed
                self.is_chosen[i] = not self.is_needed[i]
                idle += not self.is_needed[i]
            # Axes that are each too weak to show may be clear together.
            if idle < 2 or self.axes_evidence() < tuned.axis_evidence + tuned.x5 * idle:
                break
            needed -= 1

    cdef double axes_evidence(self) noexcept nogil:
        """For the chosen axes, in whichever model has most."""
        cdef Py_ssize_t k
        cdef double most = self.limits.loss.evidence_for(self.is_chosen)
        for k in range(self.limits.count):
            if (<Limit>self.limits.limits[k]).model.has_fit():
                most = max(most, (<Limit>self.limits.limits[k]).model.evidence_for(self.is_chosen))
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

"""The model of one measured quantity, whose mean must stay under a limit."""

cimport cython
from libc.math cimport INFINITY, NAN, exp, isfinite, log, sqrt
from libc.stdint cimport INT32_MAX

from bcofast.core.kernels cimport vec
from bcofast.estimation.constants cimport tuned
from bcofast.estimation.model cimport Description
from bcofast.estimation.observations cimport bounded_loss

cdef double MOST_MISFIT = 0.5  # or a step away from the limit would seem to gain nothing
cdef double SLOPING = 4  # the responses' variance over the noise's, on what is no plateau
cdef double STANDS_OUT = 16  # a squared z-score

cdef enum:
    CONSTANT = 4  # equal measurements in a row
    RECENT = 64  # rows


@cython.final
cdef class Limit(Stateful):
    def __init__(self, LossModel leader not None, double bound, str name):
        self.bound, self.is_log, self.model = bound, bound > 0, leader.new_follower()
        self.measured = leader.store.add_column(name)
        self.model.responses, self.model.is_limit = leader.store.add_column(None), True
        self.seeds, self.model.is_steady = leader.contrasts, leader.is_steady
        self.keep_double("design_effect", &self.design_effect)
        self.keep_part("model", self.model)
        self.keep_int("is_log", &self.is_log, 0, self.is_log)
        self.keep_int("repeats", &self.repeats, 0)
        self.keep_int("plateau", &self.plateau)
        self.keep_double("plateau_mean", &self.plateau_mean)
        self.keep_double("plateau_squares", &self.plateau_squares)
        self.keep_double("gap", &self.gap)
        self.keep_double("caution", &self.caution)
        self.keep_double("least", &self.least)
        self.keep_double("latest", &self.latest)

    cdef double response(self, double measured) noexcept nogil:
        cdef double shift = tuned.limit_shift
        if self.is_log:
            return log((measured / self.bound + shift) / (1 + shift))
        return bounded_loss(measured - self.bound)

    cdef double value(self, double response) noexcept nogil:
        """The inverse of `response`."""
        cdef double shift = tuned.limit_shift
        if self.is_log:
            return self.bound * max(exp(response) * (1 + shift) - shift, 0.0)
        return response + self.bound

    cdef void write_responses(self) noexcept nogil:
        cdef Py_ssize_t row
        for row in range(self.model.store.count):
            self.model.responses[row] = self.response(self.measured[row])

    cdef void note(self, double measured) noexcept nogil:
        """Learn from the measurement that belongs to the store's latest row."""
        cdef Py_ssize_t row = self.model.store.count - 1
        self.measured[row] = measured = measured if isfinite(measured) else NAN
        if self.is_log and measured <= 0:  # a count, a rate or a signed quantity
            self.is_log, self.gap, self.least = False, 0, 0
            self.write_responses()
            self.model.restart(max(self.model.epoch_start, self.model.store.dropped), False)
        cdef double response = self.response(measured)
        self.model.responses[row] = response
        if not isfinite(response):
            return
        if self.plateau >= 0:
            self.watch_plateau(response)
        self.repeats = self.repeats + 1 if response == self.latest else 1
        self.latest, self.least = response, min(self.least, response)
        if self.model.has_fit():
            self.model.observe()
        elif self.repeats < CONSTANT:  # which gives nothing to fit
            self.model.due = 0

    cdef void watch_plateau(self, double response) noexcept nogil:
        """A measurement that saturates, as in an overloaded queue, shows no way out."""
        cdef double gap = response - self.plateau_mean, n = self.plateau
        if response <= 0 or (n >= CONSTANT and gap * gap > STANDS_OUT * self.plateau_squares / n
                             and gap < 0):
            self.plateau = -1
            return
        self.plateau += 1
        self.plateau_mean += gap / self.plateau
        self.plateau_squares += gap * (response - self.plateau_mean)

    cdef bint has_held(self, Py_ssize_t row, double noises) noexcept nogil:
        """Whether the row was this far within the limit. The noise is known only in this epoch."""
        if noises and self.model.store.dropped + row < self.model.epoch_start:
            return False
        return self.model.responses[row] <= -noises * self.model.noise.now.sd

    cdef void refit(self, const double *center, const double *widths, double radius) noexcept nogil:
        if self.model.refit(center, widths, radius):
            if self.plateau > CONSTANT and self.plateau_squares > (
                SLOPING * self.plateau * self.model.noise.now.sd**2
            ):
                self.plateau = -1
            self.gap = self.model.log_mean_gap() if self.is_log else 0
            self.design_effect = 1 if self.seeds is None else self.measure_design_effect()
            # No setting takes a rate under zero, so a margin must leave most of the way there.
            self.caution = 1 if self.least == 0 else min(
                1.0, -tuned.limit_room * self.least / self.estimate(self.model.origin).sd
            )
        else:
            self.model.due = self.model.store.total() + INT32_MAX

    cdef double measure_design_effect(self) noexcept nogil:
        """From the likeness of the latest residuals that share a seed."""
        cdef Py_ssize_t row, other, end = self.model.store.count
        cdef double error, earlier, differences = 0, pairs = 0, rows = 0
        for row in range(max(end - RECENT, 0), end):
            other, rows = self.seeds.partner(row), rows + 1
            if other >= 0 and isfinite(self.model.responses[row] + self.model.responses[other]):
                error = self.model.responses[row] - self.model.predict(self.model.store.point(row))
                earlier = self.model.responses[other]
                earlier -= self.model.predict(self.model.store.point(other))
                differences, pairs = differences + (error - earlier) ** 2 / 2, pairs + 1
        cdef double unshared = differences / (pairs + 1) / self.model.noise.now.sd**2
        return 1 + pairs / max(rows - pairs, 1.0) * max(1 - unshared, 0.0)

    cdef Estimate estimate(self, const double *point) noexcept nogil:
        """It leaves the point's terms in the model's `described`."""
        cdef Py_ssize_t i
        cdef double *terms = self.model.described
        cdef double sd, bend = 0
        if not self.model.has_fit():
            sd = 0 if self.repeats >= CONSTANT else INFINITY
            return Estimate(self.latest if self.repeats else NAN, sd, 0)
        cdef Description at = self.model.describe(terms, point)
        cdef double mean = at.untracked + self.model.filter.predict(terms) + self.gap
        cdef double variance = self.model.filter.variance(self.model.filter.centered)
        for i in range(self.model.curved):
            bend += 0.5 * self.model.curvature_sds[i] * terms[i] * terms[i]
        variance += self.model.filter.level.variance + bend * bend / 2
        cdef double rise = sqrt(at.linear_rise**2 + at.curved_rise**2)
        return Estimate(mean, sqrt(self.design_effect * variance) + self.model.least_noise(),
                        min(self.model.noise.now.misfit, MOST_MISFIT) * rise)

    cdef double upper_bound(self, Estimate found, double margins) noexcept nogil:
        return found.mean + margins * self.caution * tuned.limit_margin * found.sd + (
            tuned.limit_misfit * found.misfit * (margins > 0)
        )

    cdef double excess(self, const double *point, double margins) noexcept nogil:
        """An upper confidence bound on how far the point is over the limit. It needs a fit."""
        return self.upper_bound(self.estimate(point), margins)

    cdef void write_gradient(self, double *gradient, const double *point) noexcept nogil:
        """In the action's offset. The point must be the latest that was estimated."""
        self.model.slopes_for(gradient, self.model.filter.slopes, point)
        self.model.curvature.apply(self.model.earlier, self.model.described)
        vec.add_scaled(gradient, 1, self.model.earlier, self.model.curved)

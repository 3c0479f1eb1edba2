"""A spike-and-slab prior, which switches off the features that do not matter."""

cimport cython
from libc.math cimport exp, log, sqrt

from bcofast.estimation.matrices cimport clamp

# A feature keeps this chance of mattering, so that its evidence can still be measured.
cdef double LEAST_CHANCE = 0.003
cdef double UNUSED = 1e-150  # the deviation of a feature that is not live


@cython.final
cdef class Relevance(Stateful):
    def __init__(self, Py_ssize_t first, Py_ssize_t count, Py_ssize_t copies):
        self.first, self.count, self.copies = first, count, copies
        self.keep_struct("slab", &self.slab, sizeof(Slab))
        self.variances = self.keep_doubles("variances", count)
        self.units, self.strengths = self.scratch(count), self.scratch(count)

    cdef void begin(self, double variance, double share) noexcept nogil:
        cdef Py_ssize_t j
        self.slab = Slab(variance, share)
        for j in range(self.count):
            self.variances[j] = share * variance

    cdef void renew(self, Py_ssize_t feature) noexcept nogil:
        """For a feature that has been chosen because it seems to matter."""
        self.variances[feature] = self.slab.variance

    cdef double sd(self, Py_ssize_t feature) noexcept nogil:
        return self.units[feature] * sqrt(self.variances[feature])

    cdef void write(self, double *sds, double factor) noexcept nogil:
        """Each coefficient's prior deviation, times the factor."""
        cdef Py_ssize_t i, j
        cdef double sd
        for j in range(self.count):
            sd = max(factor * self.sd(j), UNUSED)
            for i in range(self.copies):
                sds[self.first + i * self.count + j] = sd

    cdef void update(self, Posterior posterior, const double *variances,
                     Slab guess, double weight) noexcept nogil:
        """Expectation propagation, from a posterior with these variances.

        Dividing out a coefficient's prior leaves what the data say of it. Its new prior is the
        Gaussian that would shrink that estimate as much as the mixture does. The slab is held at
        `guess` by `weight` pseudo-observations.
        """
        cdef Py_ssize_t i, j, term
        cdef double slab = self.slab.variance, squares = weight * guess.variance, used = weight
        cdef double chosen = 2 * weight * guess.share, live = 2 * weight
        cdef double prior, decided, precision, estimate, kept, chance
        cdef double evidence, strength, own_squares, own_used
        for j in range(self.count):
            self.strengths[j] = 0
            if not self.units[j]:
                self.variances[j] = self.slab.share * slab
                continue
            prior = self.variances[j]
            evidence = strength = own_squares = own_used = 0
            for i in range(self.copies):
                term = self.first + i * self.count + j
                decided = 1 - variances[term] / posterior.prior_sd[term] ** 2
                decided = clamp(decided, 1e-9, 1 - 1e-15)
                precision = decided / (1 - decided) / prior
                estimate = (posterior.mean[term] - posterior.prior_mean[term]) / (
                    self.units[j] * decided
                )
                kept = slab * precision / (1 + slab * precision)
                strength += estimate * estimate * precision - 1
                evidence += 0.5 * (estimate**2 * precision * kept - log(1 + slab * precision))
                own_squares, own_used = own_squares + (kept * estimate) ** 2, own_used + kept
            chance = 1 / (1 + (1 / self.slab.share - 1) * exp(-clamp(evidence, -50, 50)))
            squares, used = squares + chance * own_squares, used + chance * own_used
            chosen, live = chosen + chance, live + 1
            chance, kept = max(chance, LEAST_CHANCE), own_used / self.copies
            # Features that overlap would take turns, were the whole step taken at once.
            self.variances[j] = sqrt(prior) * sqrt(
                slab * chance * (1 - kept + 1e-15) / (1 - chance * kept + 1e-15)
            )
            self.strengths[j] = strength
        self.slab = Slab(squares / used, chosen / live)

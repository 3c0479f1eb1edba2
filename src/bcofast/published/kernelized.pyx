"""Kernelized exponential weights."""

from libc.stdint cimport int64_t

from bcofast.core.pseudo1d_learner cimport Ask, Pseudo1dLearner
from bcofast.core.reach cimport Interval
from bcofast.published._kernelized_parts cimport BLOCK, Belief, Play

from bcofast.core.checks import count
from bcofast.published._kernelized_parts import Gaussian, Particles
from bcofast.theory import kernelized_schedule

PARTICLES = 1024
# Up to this affine dimension the default is particles.
PARTICLE_DIMENSIONS = 3
# The cloud and the covariance are limited to this many numbers.
MAX_NUMBERS = 10**8

# The variance-reduced variant: its longer step, its cap on a rise in any log-weight, and how many
# rounds its running mean of the loss remembers.
cdef double REDUCED_SPEEDUP = 4
cdef double REDUCED_CAP = 1
cdef double BASELINE_MEMORY = 200


cdef struct Notes:
    Play play
    Interval span
    double serial


cdef class KernelizedEXP3(Pseudo1dLearner):
    """Kernelized exponential weights (Saha, Natarajan, Netrapalli and Jain, 2021).

    It holds a distribution p over the weights. Each round it draws a score from p, plays a number
    between that and the mean score, and reweights p by an unbiased estimate of the smoothed loss.

    Exact weights have regret of order √(dT), and `regret_bound` is theirs. Both ways to hold p are
    approximations, for which there is no proof.

    Parameters
    ----------
    domain : ConvexSet
    horizon : int
    loss_bound : float
    lipschitz : float
    context_bound : float
    model : Model or str, optional
        All as for `Pseudo1dOGD`.
    method : {"particles", "gaussian"}, optional
        Particles are reweighted exactly, but smoothed whenever they are resampled. They suit any
        model, in few dimensions. The Gaussian keeps only p's mean and covariance, at O(d²) a
        round, and needs a linear score. The default is particles up to 3 dimensions, for a custom
        model, or if `particles` is given.
    particles : int, optional
        How many; 1,024 by default. It is rounded up to a multiple of 32.
    variance_reduced : bool
        Subtract a running mean from the loss, and learn four times as fast. Regret is usually far
        lower, but the theorem does not apply, so `regret_bound` is the trivial 2CT.
    rng : seed or Generator, optional

    Attributes
    ----------
    method : str
    epsilon, eta : float
        The kernel's least width, and the learning rate.
    """

    cdef readonly str method
    cdef readonly double epsilon, eta
    cdef Belief belief
    cdef bint variance_reduced
    cdef double baseline, memory
    # The asks are numbered; the line and its kernel values still belong to the one `in_view`.
    cdef int64_t serial, in_view

    def __init__(self, domain, *, horizon, loss_bound, lipschitz, context_bound=1.0, model=None,
                 method=None, particles=None, variance_reduced=False, rng=None):
        random = self.prepare(domain, model, rng)
        schedule = kernelized_schedule(
            dim=domain.affine_dim,
            **self.constants(domain, horizon, loss_bound, lipschitz, context_bound),
        )
        self.variance_reduced, self.epsilon = variance_reduced, schedule.epsilon
        self.eta = schedule.eta * (REDUCED_SPEEDUP if variance_reduced else 1)
        bound = 2 * float(loss_bound) * float(horizon)
        if self.model.has_linear_score and not variance_reduced:
            bound = min(bound, schedule.regret_bound)
        self.promised_regret, self.loss_bound = bound, loss_bound

        self.build_belief(domain, method, particles, random)
        self.keep_part("belief", self.belief)
        self.in_view = -1
        self.keep_double("baseline", &self.baseline)
        self.keep_double("memory", &self.memory)
        self.keep_int("serial", &self.serial)
        self.finish(
            dict(domain=domain, horizon=horizon, loss_bound=loss_bound, lipschitz=lipschitz,
                 context_bound=context_bound, method=self.method, particles=particles,
                 variance_reduced=self.variance_reduced),
            sizeof(Notes) // sizeof(double),
        )

    cdef int build_belief(self, domain, method, particles, random) except -1:
        dim, is_linear = domain.affine_dim, self.model.has_linear_score
        if method is None:
            is_wide = dim > PARTICLE_DIMENSIONS and is_linear and particles is None
            method = "gaussian" if is_wide else "particles"
        if method not in ("particles", "gaussian"):
            raise ValueError(f'method must be "particles" or "gaussian", not {method!r}')
        if method == "gaussian" and (particles is not None or not is_linear):
            raise ValueError('a custom model, or a number of particles, needs method="particles"')
        size = dim
        if method == "particles":
            size = PARTICLES if particles is None else count(particles, "particles", most=10**7)
            size = (size + BLOCK - 1) // BLOCK * BLOCK
        if dim * max(size, dim) > MAX_NUMBERS:
            raise ValueError(
                f"the distribution would exceed {MAX_NUMBERS:,} numbers in {dim:,} dimensions; "
                "Pseudo1dOGD has no such limit"
            )
        self.method = method
        self.belief = (
            Gaussian(domain) if method == "gaussian"
            else Particles(domain, self.model, size, random)
        )

    cdef int choose(self, Ask *ask) except -1 nogil:
        cdef Notes *notes = <Notes *>ask.notes
        self.in_view = -1
        self.belief.prepare(ask, &notes.span)
        self.belief.line.draw(ask.uniforms, self.epsilon, &notes.play)
        ask.score = notes.play.mean + notes.play.offset
        self.serial += 1
        notes.serial = self.in_view = self.serial
        return 0

    cdef int update(self, double loss, const double *context, const double *memo) except -1 nogil:
        cdef const Notes *notes = <const Notes *>memo
        cdef bint is_in_view = notes.serial == self.in_view
        if not notes.play.density:
            return 0
        self.in_view = -1
        if not is_in_view:
            self.belief.look(context, notes.span)
            self.belief.line.find_kernel(&notes.play)
        if self.memory or not self.variance_reduced:
            self.belief.line.reweight(
                &notes.play, self.eta * (loss - self.baseline),
                REDUCED_CAP if self.variance_reduced else 0,
            )
            self.belief.absorb()
        self.follow_baseline(min(max(loss, -self.loss_bound), self.loss_bound))
        return 0

    cdef void follow_baseline(self, double loss) noexcept nogil:
        if self.variance_reduced:
            self.memory = min(self.memory + 1, BASELINE_MEMORY)
            self.baseline += (loss - self.baseline) / self.memory
        else:
            # The estimates must not be negative. Any larger shift would only add noise.
            self.baseline = min(self.baseline, loss)

    cdef int guess(self, double *point) except -1 nogil:
        return self.belief.mean(point)

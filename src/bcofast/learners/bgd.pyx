"""Bandit Gradient Descent."""

from libc.string cimport memcpy

from bcofast._rng cimport Sphere
from bcofast.learners.base cimport PointLearner, checked_domain
from bcofast.sets._maps cimport AffineMap
from bcofast.sets._projectors cimport Projector

from bcofast._checks import positive
from bcofast.theory import bgd_schedule

# A probe can touch the boundary. Pulling it in by this much keeps rounding from pushing it over.
cdef double INSIDE = 1 - 2.0**-48
# In outer radii. A longer step would end at much the same point, and could overflow.
cdef double LONGEST_STEP = 1e9

cdef enum:
    CHUNK = 8  # floats; a direction is copied in whole chunks


cdef class BGD(PointLearner):
    """Bandit Gradient Descent (Flaxman, Kalai and McMahan, 2005).

    Each round draws u from the unit sphere, plays x = y + δu, and moves y to the projection of
    y - η f(x) u on the set shrunk by 1 - α. `recommend` gives y.

    Parameters
    ----------
    domain : ConvexSet
    horizon : int
        The number of rounds T that the schedule and `regret_bound` are for. Play may go on longer.
    loss_bound : float
        c, with |f| ≤ c. A larger loss is used as it is, but warns and voids `regret_bound`.
    lipschitz : float, optional
        L, in the user's coordinates. With it regret grows as T^(3/4), and without as T^(5/6).
    reshape : bool
        Learn in the coordinates of `domain.rounded()`, which helps on long thin sets.
    alpha, delta, eta : float, optional
        Replace the schedule's values. They are in the user's units, so any of them turns
        reshaping off. They must satisfy delta / inner_radius ≤ alpha ≤ 1.
    rng : seed or Generator, optional

    Attributes
    ----------
    alpha, delta, eta : float
        The values in use; in the rounded coordinates, if `reshape` is true.
    reshape : bool
    """

    cdef readonly double alpha, delta, eta
    cdef readonly bint reshape
    cdef Sphere sphere
    cdef AffineMap map
    cdef Projector projector
    cdef double *iterate  # y, in the chart's coordinates
    cdef double *work
    cdef Py_ssize_t local_dim
    cdef double probe_radius, largest_loss

    def __init__(self, domain, *, horizon, loss_bound, lipschitz=None, reshape=True, alpha=None,
                 delta=None, eta=None, rng=None):
        self.reshape = reshape and alpha is None and delta is None and eta is None
        chart = checked_domain(domain).rounded() if self.reshape else (
            checked_domain(domain)._rigid_chart
        )
        local, local_lipschitz = chart.domain, None
        if lipschitz is not None:
            local_lipschitz = chart.stretch * positive(lipschitz, "lipschitz", or_zero=True)
        schedule = bgd_schedule(
            dim=local.dim, inner_radius=local.inner_radius, outer_radius=local.outer_radius,
            horizon=horizon, loss_bound=loss_bound, lipschitz=local_lipschitz,
            alpha=alpha, delta=delta, eta=eta,
        )
        self.alpha, self.delta, self.eta = schedule.alpha, schedule.delta, schedule.eta
        self.promise(schedule.regret_bound, "loss_bound", loss_bound)
        self.probe_radius = INSIDE * self.delta
        self.largest_loss = LONGEST_STEP * local.outer_radius / self.eta if self.eta else 0

        self.local_dim, self.map = local.dim, chart._map
        self.sphere = Sphere(rng, local.dim)
        self.projector = local.scaled(INSIDE * (1 - self.alpha))._new_projector()
        self.keep_part("sphere", self.sphere)
        self.keep_part("projector", self.projector)
        self.iterate, self.work = self.keep_doubles("iterate", local.dim), self.scratch(local.dim)
        # The memo is the direction: its inverse norm, then its single-precision entries.
        self.build(
            dict(domain=domain, horizon=horizon, loss_bound=loss_bound, lipschitz=lipschitz,
                 reshape=self.reshape, alpha=alpha, delta=delta, eta=eta),
            1 + (local.dim + CHUNK - 1) // CHUNK * CHUNK // 2,
        )

    cdef int propose(self, const double *context, double *action, double *memo) except -1 nogil:
        cdef const float *u = self.sphere.draw(memo)
        cdef Py_ssize_t i = 0
        self.map.probe(self.iterate, self.probe_radius * memo[0], u, action, self.work)
        if self.local_dim > 4 * CHUNK:
            memcpy(memo + 1, u, self.local_dim * sizeof(float))
        else:
            while i < self.local_dim:
                memcpy(<float *>(memo + 1) + i, u + i, CHUNK * sizeof(float))
                i += CHUNK
        return 0

    cdef int learn(self, const double *feedback, const double *memo) except -1 nogil:
        cdef double loss = feedback[0]
        if not -self.largest_loss <= loss <= self.largest_loss:
            loss = self.largest_loss if loss > 0 else -self.largest_loss
        return self.projector.step(
            self.iterate, -self.eta * memo[0] * loss, <const float *>(memo + 1)
        )

    cdef int guess(self, double *point) except -1 nogil:
        self.map.apply(self.iterate, point)
        return 0

"""Bandit Gradient Descent, and the base class that it shares with its two-point form."""

from libc.math cimport fabs

from bcofast.core.kernels cimport bco_descent, vec
from bcofast.sets._projectors cimport LONGEST_STEP

from bcofast.core.checks import positive
from bcofast.sets.base import checked_domain
from bcofast.theory import bgd_schedule

# A probe can touch the boundary. Pulling it in by this much keeps rounding from pushing it over.
cdef double INSIDE = 1 - 2.0**-48

cdef enum:
    BLOCKS = 4  # of directions at once; rounds this short notice the cost of starting a refill


cdef class _SphereDescent(PointLearner):
    cdef int set_up(self, object chart, object schedule, object rng) except -1:
        local = chart.domain
        self.alpha, self.delta, self.eta = schedule.alpha, schedule.delta, schedule.eta
        self.probe_radius = INSIDE * self.delta
        self.steepest = LONGEST_STEP * local.outer_radius / self.eta if self.eta else 0
        self.local_dim, self.map = local.dim, chart._map
        self.direction_size = 1 + (local.dim + 3) // 4 * 2
        self.sphere = Sphere(rng, local.dim, BLOCKS)
        self.projector = local.scaled(INSIDE * (1 - self.alpha))._new_projector()
        self.keep_part("sphere", self.sphere)
        self.keep_part("projector", self.projector)
        self.iterate, self.work = self.keep_doubles("iterate", local.dim), self.scratch(local.dim)

    cdef int guess(self, double *point) except -1 nogil:
        self.map.apply(self.iterate, point)
        return 0


cdef class BGD(_SphereDescent):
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

    cdef readonly bint reshape
    # In a cube a step waits for the next probe, and one pass does both. `due.last` is NULL, or else
    # the step's direction, in a memo that nothing overwrites before then.
    cdef bco_descent due
    cdef double due_loss
    cdef bint defers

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
        self.set_up(chart, schedule, rng)
        self.promised_regret, self.loss_bound = schedule.regret_bound, loss_bound
        self.defers = self.projector.is_cube and self.map.diagonal != NULL
        if self.defers:
            self.due = bco_descent(
                self.iterate, self.map.center, self.map.diagonal, NULL, NULL, 0,
                self.projector.box_lb[0], self.projector.box_ub[0], self.local_dim,
            )
        self.build(
            dict(domain=domain, horizon=horizon, loss_bound=loss_bound, lipschitz=lipschitz,
                 reshape=self.reshape, alpha=alpha, delta=delta, eta=eta),
            self.direction_size,
        )

    cdef int propose(self, const double *context, double *action, double *memo) except -1 nogil:
        cdef const float *u
        if self.due.last == NULL:
            self.probe(action, memo)
        else:
            u = self.sphere.draw(memo)
            vec.step_and_probe(action, <float *>(memo + 1), &self.due,
                               self.probe_radius * memo[0], u)
            self.due.last = NULL
        return 0

    cdef int learn(self, const double *feedback, const double *memo) except -1 nogil:
        if self.due.last != NULL:
            self.catch_up()
        # With other asks open, the next one could move this memo.
        if not self.defers or self.tickets.open_count > 1 or fabs(feedback[0]) > self.steepest:
            return self.descend(feedback[0], memo)
        self.due.last, self.due.rate = <const float *>(memo + 1), -self.eta * memo[0]
        self.due.loss = feedback  # a run leaves it alone until the next probe is made
        if not self.is_running:
            self.due_loss, self.due.loss = feedback[0], &self.due_loss
        return 0

    cdef void catch_up(self) noexcept nogil:
        if self.due.last != NULL:
            vec.step_in_cube(self.iterate, self.due.rate * self.due.loss[0], self.due.last,
                             self.due.lo, self.due.hi, self.local_dim)
            self.due.last = NULL

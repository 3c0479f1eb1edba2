"""Bandit Gradient Descent."""

from bcofast.learners._descent cimport SphereDescent

from bcofast._checks import positive
from bcofast.sets.base import checked_domain
from bcofast.theory import bgd_schedule


cdef class BGD(SphereDescent):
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
        self.build(
            dict(domain=domain, horizon=horizon, loss_bound=loss_bound, lipschitz=lipschitz,
                 reshape=self.reshape, alpha=alpha, delta=delta, eta=eta),
            self.direction_size,
        )

    cdef int propose(self, const double *context, double *action, double *memo) except -1 nogil:
        self.probe(action, memo)
        return 0

    cdef int learn(self, const double *feedback, const double *memo) except -1 nogil:
        return self.descend(feedback[0], memo)

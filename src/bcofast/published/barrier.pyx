"""Bandit gradient descent inside a self-concordant barrier."""

from bcofast.core.kernels cimport vec
from bcofast.core.learner cimport PointLearner
from bcofast.core.rng cimport Sphere
from bcofast.sets._barriers cimport Barrier

from bcofast.sets.base import checked_domain
from bcofast.theory import barrier_schedule

# In the barrier's own norm, where the schedule's steps are at most 1/4.
cdef double LONGEST_STEP = 100


cdef class BarrierBGD(PointLearner):
    """The barrier method for smooth losses (Saha and Tewari, 2011), with regret of order T^(2/3).

    Each round plays a point x + δAu of the Dikin ellipsoid, where AA' inverts the barrier's
    curvature at x. The next x minimises the barrier plus η times the summed gradient estimates, so
    it needs no projection. A round costs O(d), or O(rows × d²) on a polytope. A `CustomSet` has no
    barrier, and is refused.

    Parameters
    ----------
    domain : ConvexSet
    horizon : int
        The number of rounds T that the schedule and `regret_bound` are for.
    loss_bound : float
        c, with |f| ≤ c. A larger loss is used as it is, but warns and voids `regret_bound`.
    smoothness : float
        H, the Lipschitz constant of the loss's gradient. It is zero for a linear loss.
    rng : seed or Generator, optional

    Attributes
    ----------
    delta, eta : float
        The values in use.
    """

    cdef readonly double delta, eta
    cdef Barrier barrier
    cdef Sphere sphere
    cdef double gain  # the step for a loss of 1
    cdef double *work

    def __init__(self, domain, *, horizon, loss_bound, smoothness, rng=None):
        self.barrier = checked_domain(domain)._new_barrier()
        schedule = barrier_schedule(
            dim=domain.affine_dim, outer_radius=domain.outer_radius,
            barrier_parameter=self.barrier.parameter, horizon=horizon, loss_bound=loss_bound,
            smoothness=smoothness,
        )
        self.delta, self.eta = schedule.delta, schedule.eta
        self.gain = self.eta * domain.affine_dim / self.delta
        self.promised_regret, self.loss_bound = schedule.regret_bound, loss_bound
        self.sphere, self.work = Sphere(rng, self.barrier.size), self.scratch(domain.dim)
        self.keep_part("sphere", self.sphere)
        self.keep_part("barrier", self.barrier)
        self.build(
            dict(domain=domain, horizon=horizon, loss_bound=loss_bound, smoothness=smoothness),
            self.barrier.size,
        )

    cdef int propose(self, const double *context, double *action, double *memo) except -1 nogil:
        cdef double inverse_norm
        cdef const float *u = self.sphere.draw(&inverse_norm)
        cdef Py_ssize_t i
        for i in range(self.barrier.size):
            memo[i] = inverse_norm * u[i]
        self.barrier.probe(memo, self.delta, self.work)
        vec.clip(action, self.work, self.lb, self.ub, self.dim)
        return 0

    cdef int learn(self, const double *feedback, const double *memo) except -1 nogil:
        self.barrier.move(min(max(-self.gain * feedback[0], -LONGEST_STEP), LONGEST_STEP), memo)
        return 0

    cdef int guess(self, double *point) except -1 nogil:
        self.barrier.locate(point)
        return 0

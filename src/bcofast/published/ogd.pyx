"""Online gradient descent, the full-information yardstick."""

from libc.math cimport isnan, sqrt
from libc.string cimport memcpy

from bcofast.core.arrays cimport address, new_vector, read_vector
from bcofast.core.kernels cimport vec
from bcofast.core.learner cimport PointLearner, read_loss
from bcofast.sets._projectors cimport Projector

from bcofast.core.checks import generator
from bcofast.sets.base import checked_domain
from bcofast.theory import ogd_schedule


cdef class OGD(PointLearner):
    """Projected gradient descent on unbiased gradients, with expected regret at most RG√T.

    It plays its iterate w, from the set's centre on, and moves it to the projection of w - ηg.

    Parameters
    ----------
    domain : ConvexSet
    horizon : int
        The number of rounds T that the step size and `regret_bound` are for.
    gradient_bound : float
        G, with |g| ≤ G. A longer gradient is used as it is, but warns and voids `regret_bound`.
    rng : seed or Generator, optional
        Unused; it is there so that all learners can be built alike.

    Attributes
    ----------
    eta : float
        The step size, R / (G√T).
    """

    cdef readonly double eta
    cdef double gradient_bound
    cdef Projector projector
    cdef double *iterate

    def __init__(self, domain, *, horizon, gradient_bound, rng=None):
        generator(rng)
        schedule = ogd_schedule(
            outer_radius=checked_domain(domain).outer_radius, horizon=horizon,
            gradient_bound=gradient_bound,
        )
        self.eta = schedule.eta
        self.promised_regret, self.gradient_bound = schedule.regret_bound, gradient_bound
        self.projector = domain._new_projector()
        self.keep_part("projector", self.projector)
        self.iterate = self.keep_doubles("iterate", domain.dim)
        self.kept["iterate"][:] = domain.center
        self.feedback_size = 1 + domain.dim
        self.build(dict(domain=domain, horizon=horizon, gradient_bound=gradient_bound), 0)

    def tell(self, loss, *, gradient=None, ticket=None):
        """Report the loss and the gradient at the played point.

        Parameters
        ----------
        loss : float
        gradient : array_like
            It may be left out if the loss is NaN.
        ticket : int, optional
            The ask's `ticket`. Without it, exactly one ask must be open.
        """
        values = new_vector(1 + self.dim)
        cdef double *feedback = <double *>address(values)
        feedback[0] = read_loss(loss)
        if not isnan(feedback[0]):
            if gradient is None:
                raise TypeError("OGD needs the gradient: tell(loss, gradient=g)")
            gradient = read_vector(gradient, self.dim, "gradient")
            memcpy(feedback + 1, address(gradient), self.dim * sizeof(double))
        self.close_ask(feedback, ticket)

    cdef int propose(self, const double *context, double *action, double *memo) except -1 nogil:
        # A copy. memcpy's loads would straddle the last step's stores, and wait for them to land.
        vec.affine(action, 0, 1, self.iterate, self.dim)
        return 0

    cdef int learn(self, const double *feedback, const double *memo) except -1 nogil:
        cdef double length = sqrt(vec.dot(feedback + 1, feedback + 1, self.dim))
        cdef bint breaks_bound = False
        if not length <= self.gradient_bound:
            if not length < 1e100:
                raise ValueError("the gradient is missing, holds NaN, or is longer than 1e100")
            breaks_bound = self.check_bound(length, self.gradient_bound, "gradient_bound")
        self.projector.advance(self.iterate, -self.eta, feedback + 1)
        self.bound_broken |= breaks_bound
        return 0

    cdef int guess(self, double *point) except -1 nogil:
        return self.propose(NULL, point, NULL)

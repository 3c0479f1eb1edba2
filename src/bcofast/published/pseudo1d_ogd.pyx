"""Careful gradient descent: explore the played number, and not the weights."""

from libc.math cimport INFINITY, fabs, sqrt
from libc.string cimport memcpy

from bcofast.core.kernels cimport vec
from bcofast.core.pseudo1d_learner cimport Ask, Pseudo1dLearner
from bcofast.core.reach cimport Interval, Reach, new_reach
from bcofast.sets._projectors cimport LONGEST_STEP, Projector

from bcofast.theory import pseudo1d_ogd_schedule


cdef class Pseudo1dOGD(Pseudo1dLearner):
    """Careful gradient descent (Saha, Natarajan, Netrapalli and Jain, 2021).

    Each round plays the score w·x moved by δu, for a random sign u, and moves w to the projection
    of w - η (loss / δ) u x. Near the end of the scores that the set can give, the probe's centre
    is moved inwards. Regret grows as T^(3/4), whatever the dimension.

    Parameters
    ----------
    domain : ConvexSet
        The weights' set.
    horizon : int
        The number of rounds T that the schedule and `regret_bound` are for.
    loss_bound : float
        C, with |loss| ≤ C.
    lipschitz : float
        L, the loss's Lipschitz constant in the played number.
    context_bound : float
        D, with |x| ≤ D; for a custom model, with |∇g| ≤ D. A loss or a context beyond its bound
        is used as it is, but warns and voids `regret_bound`.
    model : Model or str, optional
        Linear by default.
    rng : seed or Generator, optional

    Attributes
    ----------
    delta, eta : float
    """

    cdef readonly double delta, eta
    cdef Reach reach
    cdef Projector projector
    cdef double step_size, longest_step

    def __init__(self, domain, *, horizon, loss_bound, lipschitz, context_bound=1.0, model=None,
                 rng=None):
        self.prepare(domain, model, rng)
        schedule = pseudo1d_ogd_schedule(
            **self.constants(domain, horizon, loss_bound, lipschitz, context_bound)
        )
        self.delta, self.eta = schedule.delta, schedule.eta
        self.step_size = self.eta / self.delta if self.delta else 0
        self.longest_step = LONGEST_STEP * domain.outer_radius
        bound = 2 * float(loss_bound) * float(horizon)
        if self.model.has_linear_score:
            bound = min(bound, schedule.regret_bound)
            self.reach = new_reach(domain)
            self.keep_part("reach", self.reach)
        self.promised_regret, self.loss_bound = bound, loss_bound
        self.projector = domain._new_projector()
        self.keep_part("projector", self.projector)
        self.iterate = self.keep_doubles("iterate", self.dim)
        self.kept["iterate"][:] = domain.center
        # The notes are u and the gradient's length; then the gradient, unless it is the context.
        self.finish(
            dict(domain=domain, horizon=horizon, loss_bound=loss_bound, lipschitz=lipschitz,
                 context_bound=context_bound),
            2 if self.model.has_linear_score else 2 + self.dim,
        )

    cdef int choose(self, Ask *ask) except -1 nogil:
        cdef double sign = 2 * <int>(2 * ask.uniforms[0]) - 1
        ask.notes[0], ask.notes[1] = sign, ask.length
        if not self.model.has_linear_score:
            return self.probe_weights(ask, sign)
        cdef double score = ask.current
        # The whole range does not wait for the score, and so for the last round's loss.
        cdef Interval room = Interval(-INFINITY, INFINITY)
        if not self.reach.is_cheap:
            room = Interval(score - self.delta, score + self.delta)
        self.reach.narrow(&room, ask.context, ask.length)
        if room.low <= score - self.delta and score + self.delta <= room.high:
            ask.score = score + sign * self.delta
            return 0
        if not self.reach.is_cheap:  # the probe moves inwards, so one side needs more room
            room.low -= self.delta * (room.low == score - self.delta)
            room.high += self.delta * (room.high == score + self.delta)
            self.reach.narrow(&room, ask.context, ask.length)
        cdef double delta = min(self.delta, (room.high - room.low) / 2)
        ask.score = min(max(score, room.low + delta), room.high - delta) + sign * delta
        return 0

    cdef int probe_weights(self, Ask *ask, double sign) except -1 nogil:
        """For a custom model, play weights that move g by about δ."""
        cdef double *gradient = ask.notes + 2
        cdef double *probe = ask.witnesses
        self.model.slope(self.iterate, self.dim, ask.context, self.context_size, gradient)
        cdef double length = sqrt(vec.dot(gradient, gradient, self.dim))
        ask.breaks_bound = self.check_bound(length, self.context_bound, "context_bound")
        ask.notes[1] = length
        memcpy(probe, self.iterate, self.dim * sizeof(double))
        if length:
            self.projector.advance(
                probe, sign * min(self.delta / length, self.longest_step) / length, gradient
            )
        return self.play_witness(ask)

    cdef int update(self, double loss, const double *context, const double *notes) except -1 nogil:
        cdef double step = self.step_size * loss, length = notes[1]
        if not length:
            return 0
        if fabs(step * length) > self.longest_step:
            step = (self.longest_step if loss > 0 else -self.longest_step) / length
        return self.projector.advance(
            self.iterate, -notes[0] * step, context if self.model.has_linear_score else notes + 2
        )

    cdef int guess(self, double *point) except -1 nogil:
        memcpy(point, self.iterate, self.dim * sizeof(double))
        return 0

"""Gradient descent from two losses a round."""

from libc.float cimport DBL_EPSILON
from libc.math cimport NAN, fabs, isnan
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from bcofast.published.bgd cimport _SphereDescent

from bcofast.sets.base import checked_domain
from bcofast.theory import two_point_schedule

# The memo.
cdef enum:
    PAIR  # its serial number
    SIDE  # +1 for the first ask, and -1 for the second
    PARTNER_LOSS  # NaN until that has been told
    DIRECTION


cdef class TwoPointBGD(_SphereDescent):
    """Two-point feedback (Agarwal, Dekel and Xiao, 2010), with regret of order √(dT).

    A round is two asks, y + δu and then y - δu, which must be measured on the same loss function,
    noise included. It moves y to the projection of y - η (d/2δ)(f₊ - f₋) u on the set shrunk by
    1 - α. The two may be told in any order. A pair with a failed or cancelled half is dropped.

    Parameters
    ----------
    domain : ConvexSet
    horizon : int
        The number of rounds T, of two asks each, that the schedule and `regret_bound` are for.
    lipschitz : float
        L. A pair that shows a steeper slope is used as it is, but warns and voids `regret_bound`.
    rng : seed or Generator, optional

    Attributes
    ----------
    alpha, delta, eta : float
        The values in use.
    """

    cdef double lipschitz, inverse_span
    # Of the pair whose second ask is still to come: its memo, and the iterate at its first ask.
    cdef double *pending
    cdef double *origin
    cdef int64_t pairs

    def __init__(self, domain, *, horizon, lipschitz, rng=None):
        chart = checked_domain(domain)._rigid_chart
        schedule = two_point_schedule(
            dim=domain.affine_dim, inner_radius=domain.inner_radius,
            outer_radius=domain.outer_radius, horizon=horizon, lipschitz=lipschitz,
        )
        self.set_up(chart, schedule, rng)
        self.promised_regret = schedule.regret_bound
        self.lipschitz, self.asks_per_round = lipschitz, 2
        self.inverse_span = 0.5 / self.delta if self.delta else 0
        self.pending = self.keep_doubles("pending", DIRECTION + self.direction_size)
        self.origin = self.keep_doubles("origin", self.local_dim)
        self.keep_int("pairs", &self.pairs)
        self.keep_int("is_mid_round", &self.is_mid_round, 0, 1)
        self.build(dict(domain=domain, horizon=horizon, lipschitz=lipschitz),
                   DIRECTION + self.direction_size)

    cdef int propose(self, const double *context, double *action, double *memo) except -1 nogil:
        cdef double *pending = self.pending
        if self.is_mid_round:
            self.map.probe(self.origin, -self.probe_radius * pending[DIRECTION],
                           <const float *>(pending + DIRECTION + 1), action,
                           <float *>(memo + DIRECTION + 1), self.work)
            memo[PAIR], memo[SIDE], memo[PARTNER_LOSS] = pending[PAIR], -1, pending[PARTNER_LOSS]
            memo[DIRECTION] = pending[DIRECTION]
        else:
            self.probe(action, pending + DIRECTION)
            self.pairs += 1
            pending[PAIR], pending[PARTNER_LOSS] = self.pairs, NAN
            memo[PAIR], memo[SIDE], memo[PARTNER_LOSS] = self.pairs, 1, NAN
            if not self.is_running:  # in a run the second loss comes last, and takes the step
                memcpy(memo + DIRECTION, pending + DIRECTION, self.direction_size * sizeof(double))
            memcpy(self.origin, self.iterate, self.local_dim * sizeof(double))
        self.is_mid_round = not self.is_mid_round
        return 0

    cdef int learn(self, const double *feedback, const double *memo) except -1 nogil:
        cdef double loss = feedback[0], other = memo[PARTNER_LOSS]
        if isnan(other):
            self.leave_for_partner(loss, memo)
            return 0
        if not self.local_dim:
            return 0
        cdef double slope = memo[SIDE] * self.inverse_span * (loss - other)
        cdef bint breaks_bound = fabs(slope) > self.lipschitz and self.check_bound(
            fabs(slope) - 8 * DBL_EPSILON * max(fabs(loss), fabs(other)) * self.inverse_span,
            self.lipschitz, "lipschitz",
        )
        self.descend(self.local_dim * slope, memo + DIRECTION)
        self.bound_broken |= breaks_bound
        return 0

    cdef void leave_for_partner(self, double loss, const double *memo) noexcept nogil:
        cdef double *partner = self.pending
        if not (self.is_mid_round and partner[PAIR] == memo[PAIR]):
            partner = self.tickets.open_neighbour(memo, memo[SIDE] > 0)
        if partner != NULL and partner[PAIR] == memo[PAIR]:
            partner[PARTNER_LOSS] = loss

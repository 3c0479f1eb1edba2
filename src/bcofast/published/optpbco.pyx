"""The better of the two pseudo-1d methods, by their theorems."""

from bcofast.core.pseudo1d_learner cimport Ask, Pseudo1dLearner

from bcofast.published.kernelized import KernelizedEXP3
from bcofast.published.pseudo1d_ogd import Pseudo1dOGD
from bcofast.theory import kernelized_schedule, pseudo1d_ogd_schedule


cdef class OptPBCO(Pseudo1dLearner):
    """Runs `KernelizedEXP3` or `Pseudo1dOGD`, whichever has the smaller bound for these settings.

    Regret is then of order min(√(dT), T^(3/4)), which is the best possible up to logarithms. For a
    given seed it plays what the learner that it picked would play.

    Parameters
    ----------
    domain : ConvexSet
    horizon : int
    loss_bound : float
    lipschitz : float
    context_bound : float
    model : Model or str, optional
    rng : seed or Generator, optional
        All as for `Pseudo1dOGD`.

    Attributes
    ----------
    choice : str
        "KernelizedEXP3" or "Pseudo1dOGD".
    """

    cdef readonly str choice
    cdef Pseudo1dLearner inner

    def __init__(self, domain, *, horizon, loss_bound, lipschitz, context_bound=1.0, model=None,
                 rng=None):
        self.prepare(domain, model, 0)
        constants = self.constants(domain, horizon, loss_bound, lipschitz, context_bound)
        kernelized = kernelized_schedule(dim=domain.affine_dim, **constants).regret_bound
        descent = pseudo1d_ogd_schedule(**constants).regret_bound
        kind = KernelizedEXP3 if kernelized < descent else Pseudo1dOGD
        settings = dict(domain=domain, horizon=horizon, loss_bound=loss_bound, lipschitz=lipschitz,
                        context_bound=context_bound)
        self.inner, self.choice = kind(**settings, model=self.model, rng=rng), kind.__name__
        self.keep_part("inner", self.inner)
        self.uniforms, self.iterate = self.inner.uniforms, self.inner.iterate
        self.promised_regret, self.loss_bound = self.inner.promised_regret, loss_bound
        self.finish(settings, self.inner.memo_size - self.inner.notes_start)

    cdef int choose(self, Ask *ask) except -1 nogil:
        self.inner.bound_broken = self.bound_broken
        return self.inner.choose(ask)

    cdef int update(self, double loss, const double *context, const double *notes) except -1 nogil:
        return self.inner.update(loss, context, notes)

    cdef int guess(self, double *point) except -1 nogil:
        return self.inner.guess(point)

    def __repr__(self):
        return f"<OptPBCO running {self.choice} on {self.domain!r} after {self.rounds} rounds>"

cimport cython

from bcofast.adaptive.scouting cimport ScaleSearch, Staircase
from bcofast.adaptive.weights cimport TrustedWeights
from bcofast.core.reach cimport Interval
from bcofast.core.state cimport Stateful
from bcofast.estimation.failures cimport Failures
from bcofast.estimation.observations cimport Observations
from bcofast.estimation.score cimport ScoreModel
from bcofast.estimation.shape cimport Probe


cdef struct Schedule:
    double test_due  # a round, as the store numbers them
    double told  # losses since the latest ask


cdef struct Plan:
    # An ask that is not yet made. The scores may be narrowed, and then one is drawn.
    Interval scores
    double best
    double variance
    double excess  # of the best score, over the set's range; or before a model, over the bounds
    bint is_test
    # The state once it has been made.
    Schedule schedule
    Staircase staircase


@cython.final
cdef class Prober(Stateful):
    # Chooses and learns scores, in the set's rounded coordinates and as changes from the start's.
    cdef Py_ssize_t columns
    cdef ScoreModel model
    cdef Observations store
    cdef Failures failures
    cdef ScaleSearch search
    cdef TrustedWeights weights
    cdef Schedule schedule
    cdef double *origin
    cdef double *scales

    cdef Plan plan(self, double *point, double uniform, Py_ssize_t open_asks) noexcept nogil
    cdef Probe draw(self, const Plan *plan, double uniform) noexcept nogil
    cdef void commit(self, const Plan *plan, const double *x) noexcept nogil
    cdef void learn(self, const double *record, const double *point, double loss,
                    Py_ssize_t open_asks) noexcept nogil
    cdef void refit(self) noexcept nogil
    cdef void refit_borders(self) noexcept nogil
    cdef void resume(self, double reach) noexcept nogil

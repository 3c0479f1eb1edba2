from libc.stdint cimport int64_t

from bcofast.core.learner cimport PointLearner
from bcofast.learners._drift cimport Drift
from bcofast.learners._lens cimport Lens
from bcofast.learners._opening cimport Opening, Scales
from bcofast.learners._planner cimport Planner
from bcofast.learners._prober cimport Prober
from bcofast.learners._sentry cimport Sentry, Verdict
from bcofast.learners._surrogate cimport Surrogate
from bcofast.learners._two_values cimport TwoValues
from bcofast.sets._maps cimport AffineMap


# The memo. After the point comes its offset from the centre of that time.
cdef enum:
    PURPOSE
    ERA
    RETREATS
    POINT


cdef class Optimizer(PointLearner):
    cdef AffineMap map
    cdef Py_ssize_t local_dim
    cdef double *x0
    cdef double *home  # x0 in the lens's coordinates
    cdef Surrogate model
    cdef Lens lens
    cdef Opening opening
    cdef Planner planner
    cdef Drift drift
    cdef Sentry sentry
    cdef Prober prober
    cdef TwoValues two_values

    cdef Scales scales  # `slope` is zero until there is a model
    cdef double *center  # the model's origin, and the best guess
    # Each restart begins an era, and losses from an earlier one are ignored.
    cdef int64_t era, age, has_asked
    cdef int64_t retreats  # from infinite losses
    cdef int64_t planned_at, shaped_at, plan_is_due
    cdef double *step
    cdef double *work

    cdef Py_ssize_t set_up(self, object domain, object start, object region, object rng) except -1
    cdef int keep_state(self) except -1
    cdef void restart(self, const double *point, double loss) noexcept nogil
    cdef void refocus(self, const double *point, double loss) noexcept nogil
    cdef void begin_at(self, const double *point, double loss) noexcept nogil
    cdef bint is_due_home(self) noexcept nogil
    cdef int explore(self, double *point, int purpose) except -1 nogil
    cdef bint step_off_face(self, double *point) noexcept nogil
    cdef bint may_beat(self, double *point, double *other, double luck) noexcept nogil
    cdef void zoom_out(self, double loss) noexcept nogil
    cdef void search_wider(self) noexcept nogil
    cdef void search_on(self) noexcept nogil
    cdef void learn_without_model(self, const double *point, double loss) noexcept nogil
    cdef bint refit(self) noexcept nogil
    cdef void learn_with_model(self, const double *memo, double loss) noexcept nogil
    cdef bint obey(self, Verdict verdict, int purpose, const double *point,
                   double loss) noexcept nogil
    cdef void review(self) noexcept nogil
    cdef double plain_noise(self) noexcept nogil
    cdef void survey(self, const double *point, double loss) noexcept nogil
    cdef void survey_on(self) noexcept nogil
    cdef void back_away(self, const double *memo) noexcept nogil
    cdef void adapt(self, const double *offset, double residual, double sd,
                    double rise) noexcept nogil
    cdef void adapt_scales(self, double pull, double rise) noexcept nogil
    cdef bint doubts_center(self) noexcept nogil
    cdef int plan(self) except -1 nogil

from libc.stdint cimport int64_t

from bcofast.adaptive.comparisons cimport Baseline, Confirmation
from bcofast.adaptive.control cimport Control
from bcofast.adaptive.curves cimport Curves
from bcofast.adaptive.limits cimport Limits
from bcofast.adaptive.pacing cimport Pacing
from bcofast.adaptive.planning cimport Planner
from bcofast.adaptive.significance cimport Significance
from bcofast.adaptive.solving cimport Solver
from bcofast.adaptive.steering cimport Steering
from bcofast.adaptive.tables cimport Table
from bcofast.adaptive.trust_region cimport TrustRegion
from bcofast.adaptive.warping cimport Warp
from bcofast.core.learner cimport PointLearner
from bcofast.core.rng cimport Sphere
from bcofast.estimation.failures cimport Failures
from bcofast.estimation.model cimport LossModel
from bcofast.estimation.observations cimport Observations


cdef class Search(PointLearner):
    # An *action* is in the user's terms. With the context after it, it is a *record*. A memo is a
    # record, a tag, and then any seed. The tag is positive in a confirmation, negative for an ask
    # of `look_elsewhere`, and otherwise 0.
    # A *point* has the model's coordinates: `curved` of them for the set, up to `size` with any
    # that a subclass adds for categories, and then the context's features.
    cdef Py_ssize_t size, curved
    cdef Py_ssize_t drawn  # the filter's terms that a draw covers
    cdef bint is_discrete  # whether a mean of actions may be no action
    cdef bint is_box
    cdef bint is_comparable  # whether two losses show which action is better, without the model
    cdef double *max_steps  # or NULL
    cdef Observations store
    cdef LossModel model
    cdef Failures failures
    cdef TrustRegion region
    cdef Limits limiting
    cdef Pacing pacing
    cdef Solver solver
    cdef Planner planner  # the solver's
    cdef Control control
    cdef Significance significance
    cdef Baseline baseline
    cdef Confirmation confirmation
    cdef Table journal  # the rounds at or beside the start that have left the store
    cdef Table past  # added measurements
    cdef int64_t has_news  # whether the models have yet to learn from some of those
    cdef int64_t first_allowed  # the rounds before this one may lie outside the set
    cdef int64_t *variables  # the action's entry behind each axis, if the axes are the user's
    cdef Sphere sphere
    cdef Warp warp
    # Both are None without a context. Recommendations must not change the first solver's state.
    cdef Steering steering
    cdef Solver adviser

    cdef double *best  # the action at the centre, unless an earlier one is being held
    cdef double last_loss  # the latest finite one
    cdef int64_t has_asked, axis_probes
    # Rounds, as the store numbers them.
    cdef int64_t hold_until  # before it, only clear evidence replaces `best`
    cdef int64_t rebuilt_at  # when `best` came from a file, or -1
    cdef int64_t plan_due, axis_probe_due, border_probe_due, search_due

    # The draw for the next probe, which an ask that raises leaves for the next one.
    cdef double *normals
    cdef int64_t has_drawn

    cdef double *coefficients
    cdef double *slopes
    cdef double *step
    cdef double *point
    cdef double *rounded  # a point, too
    cdef double *planned  # an action
    cdef double *spare  # another
    cdef double *scales

    cdef int set_up(self, object domain, object frame, object action, object rivals,
                    object limits, object rng) except -1
    cdef LossModel new_model(self)
    cdef int keep_state(self) except -1
    cdef void begin(self) noexcept nogil

    # A subclass whose actions are not points of the set overrides these.
    cdef bint is_allowed(self, const double *action) noexcept nogil
    cdef void locate(self, const double *action, double *point) noexcept nogil
    cdef int realise(self, Solver solver, const double *point, double *action) except -1 nogil
    cdef void leave(self, const double *best, double *action, Py_ssize_t axis,
                    double sign) noexcept nogil
    cdef void find_least_steps(self) noexcept nogil
    cdef void pick_categories(self, double *point, double margins) noexcept nogil
    cdef double shorten(self, double *action) noexcept nogil
    cdef Curves new_curves(self, object frame)
    cdef bint look_elsewhere(self, double *action) except -1 nogil
    cdef void prepare_refit(self) noexcept nogil

    cdef void place(self, const double *record, double *point) noexcept nogil
    cdef int realise_safely(self, Solver solver, double *action, double margins) except -1 nogil
    cdef bint has_plan(self) noexcept nogil
    cdef Py_ssize_t group_size(self) noexcept nogil
    cdef bint is_start(self, const double *action) noexcept nogil
    cdef bint is_due_the_start(self) noexcept nogil
    cdef double confirm_next(self, const double *context, double *action) except -1 nogil
    cdef void replay(self, double *action) noexcept nogil
    cdef int solve(self, double margins, bint is_central) except -1 nogil
    cdef int learn_from_past(self) except -1
    cdef int plan(self) except -1 nogil
    cdef int plan_for_refit(self) except -1 nogil
    cdef bint is_clearly_better(self) noexcept nogil
    cdef bint is_lost(self) noexcept nogil
    cdef int probe(self, const double *context, double *action) except -1 nogil
    cdef int probe_blindly(self, double radius) except -1 nogil
    cdef void search_outwards(self) noexcept nogil
    cdef void judge_search(self, const double *point) noexcept nogil
    cdef double probe_border(self, Py_ssize_t axis) noexcept nogil
    cdef void draw_slopes(self) noexcept nogil
    cdef double force_step(self, Py_ssize_t axis) noexcept nogil
    cdef void record(self, const double *record, double loss, double seed,
                     const double *measured) noexcept nogil
    cdef void return_to_safety(self) noexcept nogil
    cdef double *store_row(self, const double *record, double loss, double seed,
                           const double *measured) noexcept nogil
    cdef void copy_row(self, Table table, Py_ssize_t row) noexcept nogil
    cdef void write_journal(self) noexcept nogil
    cdef void note_success(self, const double *point, double loss, bint was_lost) noexcept nogil
    cdef void refit(self, bint with_model) noexcept nogil
    cdef double predict(self, const double *action) noexcept nogil

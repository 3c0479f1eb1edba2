from bcofast.core.learner cimport Learner
from bcofast.core.models cimport Model
from bcofast.core.reach cimport Reach
from bcofast.core.rng cimport Uniforms


cdef struct Ask:
    const double *context
    double length  # of the context
    double current  # its product with the `iterate`, for a learner that has one
    double[2] uniforms
    double *notes  # the subclass's share of the memo
    # Out: the score to play. For a custom model also two weights, one after the other, whose
    # scores lie on either side of it.
    double score
    double *witnesses
    bint breaks_bound


cdef class Pseudo1dLearner(Learner):
    # The memo is the score, the context, the witnesses if the model needs any, then the notes.
    # A subclass calls `prepare`, then `finish`; it writes `choose`, `update` and `guess`.
    cdef readonly Model model
    cdef double context_bound
    cdef double *iterate
    cdef Py_ssize_t notes_start
    cdef Uniforms uniforms
    cdef Reach tracer  # for `played_weights` alone, so that asking for them changes no state

    cdef int choose(self, Ask *ask) except -1 nogil
    cdef int update(self, double loss, const double *context, const double *notes) except -1 nogil

    cdef object prepare(self, object domain, object model, object rng)
    cdef dict constants(self, object domain, object horizon, object loss_bound, object lipschitz,
                        object context_bound)
    cdef int finish(self, dict settings, Py_ssize_t notes_size) except -1
    cdef int play_witness(self, Ask *ask) except -1 nogil
    cdef int trace_linear(self, const double *memo, double *w) except -1
    cdef int trace_custom(self, const double *memo, double *w) except -1

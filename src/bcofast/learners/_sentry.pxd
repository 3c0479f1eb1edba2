cimport cython
from libc.stdint cimport int64_t

from bcofast.core.state cimport Stateful


# What an ask is for.
cdef enum:
    PROBE
    CHECK_ANCHOR  # has the world changed, or was that an outlier or a wall?
    CHECK_START  # was the era's first loss part of a warm-up or an outage?
    CHECK_SCALE  # nothing surprises the model: is its idea of the loss far too steep?
    CHECK_FACE  # is there a valley at the foot of the face that stops the probes?
    CHECK_BEST  # was the era's least loss luck, or has the model overlooked a valley?
    CHECK_WIDTH  # how wide is that valley?
    CHECK_HOME  # the world has changed: is the user's start now the better place?
    AUDIT_HOME  # losses are above the start's: is that the learner's doing?


cdef enum:
    OUTLIER = 5  # a surprise this large is an outlier, a wall or a change


cdef enum Verdict:
    LEARN
    SET_ASIDE
    RESTART_AT_ANCHOR
    RESTART_HERE  # the scales were wrong
    RESTART_AT_HOME
    ZOOM_IN  # here, on a valley that the model has overlooked


@cython.final
cdef class Sentry(Stateful):
    # Detects sudden change by replaying points that are known to be good.
    cdef Py_ssize_t dim
    cdef double *anchor  # a recent point with a low loss
    cdef double *best  # the era's point of least loss
    cdef double best_loss, usual_loss  # and what the learner was getting when that was last checked
    cdef double disagreement  # between the best point's losses
    cdef double scatter  # the recent change from one loss to the next, which bounds the noise
    cdef int64_t confirmations, review_wait, until_review
    cdef double start_loss  # at the era's first point
    cdef int64_t start_is_trusted
    cdef double anchor_loss, home_loss, recent_loss, last_loss
    cdef double suspect_loss  # the anchor's, since it stopped agreeing
    cdef int64_t wanted  # the purpose of the next ask
    cdef int64_t calm, calm_wait  # rounds in a row without surprise, and how many call for a check
    cdef int64_t streak  # outliers in a row, counted down if they are low
    cdef int64_t strikes, refusals, audit_wait, until_audit

    cdef void restart(self, const double *point, double loss) noexcept nogil
    cdef Verdict judge(self, int purpose, double loss, double surprise, double noise,
                       double bowl) noexcept nogil
    cdef Verdict judge_best(self, double loss, double noise) noexcept nogil
    cdef void note_best(self, const double *point, double loss) noexcept nogil
    cdef void review(self, double expected, double noise) noexcept nogil
    cdef void follow(self, const double *point, double loss, double surprise, double noise,
                     bint alert) noexcept nogil
    cdef double depth(self) noexcept nogil
    cdef bint is_overwhelmed(self, double surprise) noexcept nogil
    cdef void doubt_start(self, double noise) noexcept nogil
    cdef void note_refusal(self) noexcept nogil

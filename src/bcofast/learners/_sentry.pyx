"""Tells a sudden change from an outlier or a steep wall, and keeps a way back to the start."""

cimport cython
from libc.math cimport INFINITY, fabs
from libc.string cimport memcpy

cdef double MOVED = 6  # in noises: the anchor's loss has changed
cdef double ORDINARY = 2  # a surprise up to this is ordinary
cdef double CLEAR = 3  # and beyond this, a difference is not noise
cdef double RECENT = 0.2  # the newest loss's weight in the recent mean
cdef double CLIFF = 30  # in noises: a change since the start that is worth one check
cdef double CALM = 0.1  # a surprise below this is none at all
cdef double TOO_FLAT = 0.03  # a rise below this share of the expected one shows a wrong scale
cdef double REPEATED = 0.1  # a loss has come again if it is within this share of its lead
# On each axis a valley is measured up to this share of its lead, over the dimension and three; or
# to so many times the disagreement between its losses, if that is more.
cdef double DEPTH = 0.5, LEAST_DEPTH = 30
cdef enum:
    FIRST_CALM = 12  # calm rounds before the first check of the scale; then four times as many
    STRIKES = 2  # checks that must fail in a row; one alone may be an outlier
    STREAK = 4  # outliers in a row, on one side, that show a change without a check
    REFUSALS = 3  # infinite losses in a row that put the anchor in doubt
    FIRST_AUDIT = 5  # in rounds for each dimension, and two more; each later wait is twice as long


@cython.final
cdef class Sentry(Stateful):
    def __init__(self, Py_ssize_t dim):
        self.dim, self.anchor, self.home_loss = dim, self.keep_doubles("anchor", dim), INFINITY
        self.best = self.keep_doubles("best", dim)
        self.keep_double("best_loss", &self.best_loss)
        self.keep_double("usual_loss", &self.usual_loss)
        self.keep_double("disagreement", &self.disagreement)
        self.keep_double("scatter", &self.scatter)
        self.keep_int("confirmations", &self.confirmations)
        self.keep_int("review_wait", &self.review_wait)
        self.keep_int("until_review", &self.until_review)
        self.keep_double("start_loss", &self.start_loss)
        self.keep_double("anchor_loss", &self.anchor_loss)
        self.keep_double("home_loss", &self.home_loss)
        self.keep_double("recent_loss", &self.recent_loss)
        self.keep_double("last_loss", &self.last_loss)
        self.keep_double("suspect_loss", &self.suspect_loss)
        self.keep_int("start_is_trusted", &self.start_is_trusted)
        self.keep_int("streak", &self.streak)
        self.keep_int("calm", &self.calm)
        self.keep_int("calm_wait", &self.calm_wait)
        self.keep_int("wanted", &self.wanted, PROBE, AUDIT_HOME)
        self.keep_int("strikes", &self.strikes)
        self.keep_int("refusals", &self.refusals)
        self.keep_int("audit_wait", &self.audit_wait)
        self.keep_int("until_audit", &self.until_audit)

    cdef void restart(self, const double *point, double loss) noexcept nogil:
        memcpy(self.anchor, point, self.dim * sizeof(double))
        self.note_best(self.anchor, loss)
        self.anchor_loss = self.start_loss = self.recent_loss = loss
        self.wanted, self.strikes, self.refusals, self.start_is_trusted = PROBE, 0, 0, False
        self.streak, self.calm, self.calm_wait = 0, 0, FIRST_CALM
        self.audit_wait = self.until_audit = FIRST_AUDIT * (self.dim + 2)
        self.review_wait = self.until_review = self.audit_wait
        self.confirmations = 0

    cdef Verdict judge(self, int purpose, double loss, double surprise, double noise,
                       double bowl) noexcept nogil:
        """What a check's loss means. `bowl` is the rise that the planner's curvature implies."""
        if purpose == CHECK_SCALE:
            return RESTART_HERE if fabs(loss - self.last_loss) < TOO_FLAT * bowl else SET_ASIDE
        if purpose == CHECK_FACE:
            return LEARN
        if purpose == CHECK_BEST:
            return self.judge_best(loss, noise)
        if purpose == CHECK_ANCHOR:
            if fabs(loss - self.anchor_loss) <= MOVED * noise or fabs(surprise) <= CLEAR:
                self.strikes = 0
                return LEARN
            # Checks that disagree with each other show noise, and not a change.
            if self.strikes and 2 * fabs(loss - self.suspect_loss) > fabs(loss - self.anchor_loss):
                self.strikes = 0
                return LEARN
            self.strikes += 1
            self.suspect_loss = loss
            self.wanted = CHECK_ANCHOR if self.strikes < STRIKES else CHECK_HOME
            return SET_ASIDE
        if purpose == CHECK_START:
            if fabs(loss - self.start_loss) > 0.5 * fabs(self.recent_loss - self.start_loss):
                return RESTART_HERE
            return SET_ASIDE
        self.disagreement = fabs(loss - self.home_loss)
        self.home_loss = loss
        if purpose == CHECK_HOME:
            return RESTART_AT_HOME if loss <= self.suspect_loss else RESTART_AT_ANCHOR
        self.usual_loss = min(self.recent_loss, self.anchor_loss)
        if loss >= self.usual_loss - CLEAR * noise:
            return SET_ASIDE
        cdef bint has_changed = self.disagreement >= REPEATED * (self.usual_loss - loss)
        return RESTART_AT_HOME if has_changed else ZOOM_IN

    cdef Verdict judge_best(self, double loss, double noise) noexcept nogil:
        """The model's error passes for noise, so a loss that repeats is believed regardless."""
        cdef double lead = self.usual_loss - loss, change = fabs(loss - self.best_loss)
        cdef bint holds = lead > CLEAR * noise or change < REPEATED * lead
        self.disagreement = max(self.disagreement, change)
        self.best_loss, self.confirmations = loss, self.confirmations + 1 if holds else 0
        if self.confirmations >= STRIKES:
            return ZOOM_IN
        self.wanted = CHECK_BEST if holds else CHECK_FACE
        return SET_ASIDE

    cdef double depth(self) noexcept nogil:
        cdef double lead = self.usual_loss - self.best_loss
        return max(DEPTH * lead / (self.dim + 3), LEAST_DEPTH * self.disagreement)

    cdef void note_best(self, const double *point, double loss) noexcept nogil:
        memcpy(self.best, point, self.dim * sizeof(double))
        self.best_loss = loss

    cdef void review(self, double expected, double noise) noexcept nogil:
        """Check the best point if it beats both recent losses and what the model `expected`."""
        self.usual_loss = min(self.recent_loss, expected)
        self.disagreement = self.confirmations = 0
        self.wanted = CHECK_BEST if self.best_loss < self.usual_loss - noise else CHECK_FACE
        self.review_wait = self.until_review = 2 * self.review_wait

    cdef void follow(self, const double *point, double loss, double surprise, double noise,
                     bint alert) noexcept nogil:
        """Take in a finite loss that the model learns from."""
        self.scatter += RECENT * (fabs(loss - self.last_loss) - self.scatter)
        self.refusals, self.last_loss = 0, loss
        if loss < self.best_loss and not self.confirmations:
            self.note_best(point, loss)
        if loss <= self.recent_loss and fabs(surprise) < ORDINARY:
            memcpy(self.anchor, point, self.dim * sizeof(double))
            self.anchor_loss = loss
        if fabs(surprise) < OUTLIER:
            self.recent_loss += RECENT * (loss - self.recent_loss)
        elif alert and self.wanted == PROBE:
            self.wanted = CHECK_ANCHOR
        self.calm = self.calm + 1 if fabs(surprise) < CALM else 0
        if self.calm >= self.calm_wait and self.wanted == PROBE:
            self.wanted, self.calm, self.calm_wait = CHECK_SCALE, 0, 4 * self.calm_wait
        self.until_audit -= 1
        self.until_review -= 1
        if (
            self.until_audit <= 0
            and self.wanted == PROBE
            and self.recent_loss > self.home_loss + CLEAR * noise
        ):
            self.wanted = AUDIT_HOME
            self.audit_wait = self.until_audit = 2 * self.audit_wait

    cdef bint is_overwhelmed(self, double surprise) noexcept nogil:
        """With many asks open, checks are slow to return, and a streak of outliers says as much."""
        if surprise >= OUTLIER:
            self.streak = max(self.streak, 0) + 1
        else:
            self.streak = min(self.streak, 0) - 1 if surprise <= -OUTLIER else 0
        return not -STREAK < self.streak < STREAK

    cdef void doubt_start(self, double noise) noexcept nogil:
        """A warm-up or an outage at the start looks like a cliff, and ruins the model's scales."""
        if self.start_is_trusted or self.wanted != PROBE:
            return
        if fabs(self.start_loss - self.recent_loss) > CLIFF * noise:
            self.wanted, self.start_is_trusted = CHECK_START, True

    cdef void note_refusal(self) noexcept nogil:
        self.refusals += 1
        if self.refusals % REFUSALS == 0 and self.wanted == PROBE:
            self.wanted = CHECK_ANCHOR

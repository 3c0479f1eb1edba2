cimport cython
from libc.math cimport fabs
from libc.stdint cimport int64_t, uint64_t

from bcofast.core.state cimport Stateful
from bcofast.core.tickets cimport Tickets


cdef extern from "pythread.h":
    unsigned long PyThread_get_thread_ident() noexcept nogil


cdef extern from * nogil:
    """
    static inline int bco_lock(unsigned long *holder, unsigned long thread) {
        unsigned long nobody = 0;
        return __atomic_compare_exchange_n(holder, &nobody, thread, 0, __ATOMIC_ACQUIRE,
                                           __ATOMIC_RELAXED);
    }
    static inline void bco_unlock(unsigned long *holder) {
        __atomic_store_n(holder, 0, __ATOMIC_RELEASE);
    }
    """
    bint bco_lock(unsigned long *holder, unsigned long thread)
    void bco_unlock(unsigned long *holder)


cdef enum Layout:
    NO_CONTEXT
    ONE_CONTEXT
    BLOCK  # one context, or a row for each, which are checked as they are played
    TABLE  # the same, but checked at once, and a single feature may come as a flat list


@cython.final
cdef class LatestTicket:
    cdef int64_t number, seed


cdef class Learner(Stateful):
    # A subclass allocates its state through `Stateful`, calls `build`, and writes `propose`,
    # `learn` and `guess`. Tickets, checks, locking and copying then work for it.
    cdef readonly object domain
    cdef readonly int64_t rounds, failed
    cdef dict settings
    cdef readonly Py_ssize_t context_size  # 0 for a learner that takes no context
    cdef readonly tuple context_labels
    cdef bint plays_point  # and not one number
    cdef bint takes_raw_contexts  # with missing values and dates; `propose` gets them checked
    cdef Py_ssize_t dim, action_size, feedback_size, memo_size
    cdef readonly Py_ssize_t measured_size  # the measurements that follow the loss in the feedback
    cdef readonly bint seeded  # if so, a memo ends with its ask's seed
    cdef readonly int asks_per_round
    cdef int64_t is_mid_round  # for a learner with several asks in a round; `run` clears it
    cdef Tickets tickets
    cdef double *lb  # the set's limits on each coordinate
    cdef double *ub

    # The theorem's promise, and the bound on losses that it rests on.
    cdef double promised_regret, loss_bound
    cdef int64_t bound_broken
    cdef bint accepts_infinity

    cdef unsigned long holder  # the thread that has the learner to itself, or 0
    cdef bint is_running
    cdef uint64_t last_asker
    cdef LatestTicket latest
    cdef object per_thread
    cdef object __weakref__

    # Write the action, and into `memo` all that `learn` will need to know about it.
    cdef int propose(self, const double *context, double *action, double *memo) except -1 nogil
    # feedback[0] is a loss that has passed the checks. On an error, change nothing.
    cdef int learn(self, const double *feedback, const double *memo) except -1 nogil
    # An ask is being cancelled.
    cdef void abandon(self, const double *memo) noexcept nogil
    # The point of the set to recommend.
    cdef int guess(self, double *point) except -1 nogil
    # The same, for a learner whose recommendation depends on the context. That may be NULL.
    cdef int guess_for(self, const double *context, double *point) except -1 nogil
    # Finish any work that `learn` has put off. It precedes `guess`, a snapshot, and a run's end.
    cdef void catch_up(self) noexcept nogil
    # What always choosing `point` would play.
    cdef int act(self, const double *point, const double *context, double *action) except -1 nogil

    cdef int build(self, dict settings, Py_ssize_t memo_size) except -1
    cdef int check_bound(self, double size, double bound, const char *name) except -1 nogil
    cdef int acquire(self) except -1
    cdef bint is_in_own_run(self) noexcept
    cdef LatestTicket own_latest(self)
    cdef int open_ask(self, const double *context, double *action) except -1
    cdef int open_held_ask(self, const double *context, double *action) except -1
    cdef int close_ask(self, const double *feedback, object ticket) except -1
    cdef int observe_unusual(self, const double *feedback, const double *memo) except -1 nogil
    cdef int advise(self, const double *context, double *point) except -1 nogil

    # Contexts as the user gives them.
    cdef int check_context(self, const double *context) except -1 nogil
    cdef object read_contexts(self, object given, Layout layout)
    cdef int ask_for(self, object given, double *action) except -1
    cdef object recommend_for(self, object given, Layout layout)

    cdef inline bint try_acquire(self) noexcept nogil:
        return bco_lock(&self.holder, PyThread_get_thread_ident())

    cdef inline void release(self) noexcept nogil:
        bco_unlock(&self.holder)

    cdef inline int64_t seed_of(self, const double *memo) noexcept nogil:
        return <int64_t>memo[self.memo_size - 1]

    cdef inline int64_t issue(self, const double *context, double *action) except -1 nogil:
        """An ask, on a learner that is held. Returns its ticket."""
        if self.takes_raw_contexts:
            self.check_context(context)
        self.propose(context, action, self.tickets.next_memo())
        return self.tickets.issue()

    cdef inline int redeem(self, Py_ssize_t entry, const double *feedback) except -1 nogil:
        """Close an ask, on a learner that is held. Learn from the feedback, unless it is NULL."""
        if feedback != NULL:
            self.observe(feedback, self.tickets.memo(entry))
        else:
            self.abandon(self.tickets.memo(entry))
        self.tickets.close(entry)
        return 0

    cdef inline int observe(self, const double *feedback, const double *memo) except -1 nogil:
        """Check the feedback, learn from it, and count the round."""
        if not fabs(feedback[0]) <= self.loss_bound:
            return self.observe_unusual(feedback, memo)
        self.learn(feedback, memo)
        self.rounds += 1
        return 0


cdef class PointLearner(Learner):
    pass


cdef double read_number(object number, str name) except? -1
cdef double read_loss(object loss) except? -1
cdef int expect_context(Learner learner) except -1

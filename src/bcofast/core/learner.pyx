"""What all learners share: tickets, checks on the feedback, locking, copying and saving."""

cimport cython
cimport numpy as cnp
from cpython.pystate cimport PyThreadState, PyThreadState_Get
from libc.float cimport DBL_MAX
from libc.math cimport INFINITY, NAN, isinf, isnan
from libc.string cimport memcpy

from bcofast.core.arrays cimport address, count_points, new_vector, read_rows

import threading
import time
import warnings

from bcofast.core.checks import LARGEST, is_masked
from bcofast.core.contexts import checked_labels, column_name, to_numbers
from bcofast.core.signature import SignatureFromDocstring
from bcofast.core.state import rebuild
from bcofast.sets.base import ConvexSet
from bcofast.storage.archive import write
from bcofast.storage.saveable import array_bytes, from_tree, to_tree

cnp.import_array()

# A file's settings may call for no array that is larger than twice its own arrays, plus this.
SPARE_BYTES = 2**24

cdef double LARGEST_FEATURE = LARGEST

cdef enum:
    UNBUILT = 1  # a `holder` that is no thread


cdef extern from "Python.h":
    uint64_t PyThreadState_GetID(PyThreadState *state)


cdef inline uint64_t this_thread() noexcept:
    return PyThreadState_GetID(PyThreadState_Get())


cdef double read_number(object value, str name) except? -1:
    if not isinstance(value, float) and getattr(value, "size", 0) == 1 and hasattr(value, "item"):
        value = NAN if is_masked(value) else value.item()  # an array of one
    try:
        return value
    except TypeError:
        shape = f" of shape {value.shape}" if hasattr(value, "shape") else ""
        found = type(value).__name__ + shape
        raise TypeError(f"{name} must be one real number, not {found}") from None


cdef double read_loss(object loss) except? -1:
    return read_number(loss, "a loss")


cdef inline bint is_plain(object given) noexcept:
    """Whether it is an array that can hold no label, mask, text or date."""
    return cnp.PyArray_CheckExact(given) and (
        cnp.PyArray_ISFLOAT(<cnp.ndarray>given) or cnp.PyArray_ISINTEGER(<cnp.ndarray>given)
    )


def rebuild_labelled(labels, *arguments):
    cdef Learner learner = rebuild(*arguments)
    learner.context_labels = checked_labels(labels, learner.context_size)
    return learner


def checked_learner(learner):
    if not isinstance(learner, Learner):
        raise TypeError(f"learner must be a learner, such as BGD, not {type(learner).__name__}")
    return learner


@cython.final
cdef class LatestTicket:
    pass


cdef class Learner(Stateful):
    """The base of all learners.

    A NaN loss is a failed measurement: it is counted, and says nothing of the loss. A call that
    raises leaves the learner as it was. Calls from several threads are safe.

    Attributes
    ----------
    domain : ConvexSet
    context_size : int
        The length of a context, or 0 for a learner that takes none.
    context_labels : tuple of str or None
        The labels of the first labelled context, in the order that unlabelled ones must have.
    rounds : int
        The losses told so far, failed ones included.
    failed : int
        How many of them were NaN.
    measured_size : int
        How many measurements come with each loss: one for each limit of an `Optimizer`.
    seeded : bool
        Whether each ask has a `seed`.
    asks_per_round : int
        1, or 2 for a learner that measures each loss function twice.
    """

    __signature__ = SignatureFromDocstring()

    def __cinit__(self):
        self.promised_regret, self.loss_bound = INFINITY, DBL_MAX
        self.action_size = self.feedback_size = self.asks_per_round = 1
        self.holder = UNBUILT

    cdef int build(self, dict settings, Py_ssize_t memo_size) except -1:
        """Finish construction. `settings` are the arguments that would build this learner again."""
        if self.holder != UNBUILT:
            raise RuntimeError("a learner cannot be initialised twice")
        self.settings, self.domain, self.dim = settings, settings["domain"], settings["domain"].dim
        self.plays_point = isinstance(self, PointLearner)
        self.action_size = self.dim if self.plays_point else 1
        self.takes_raw_contexts = self.plays_point and self.context_size > 0
        lb, ub = self.domain._bounds
        self.lb, self.ub = self.hold(lb), self.hold(ub)
        self.memo_size, self.tickets = memo_size, Tickets(memo_size)
        self.keep_part("tickets", self.tickets)
        self.keep_int("rounds", &self.rounds, 0)
        self.keep_int("failed", &self.failed, 0)
        self.keep_int("bound_broken", &self.bound_broken, 0, 1)
        self.per_thread = threading.local()
        self.release()

    cdef bint is_consistent(self) except -1:
        return self.holder != UNBUILT and self.failed <= self.rounds

    cdef int propose(self, const double *context, double *action, double *memo) except -1 nogil:
        raise NotImplementedError

    cdef int learn(self, const double *feedback, const double *memo) except -1 nogil:
        raise NotImplementedError

    cdef void abandon(self, const double *memo) noexcept nogil:
        pass

    cdef int guess(self, double *point) except -1 nogil:
        raise NotImplementedError

    cdef int guess_for(self, const double *context, double *point) except -1 nogil:
        return self.guess(point)

    cdef void catch_up(self) noexcept nogil:
        pass

    cdef dict snapshot(self):
        self.catch_up()
        return Stateful.snapshot(self)

    cdef int act(self, const double *point, const double *context, double *action) except -1 nogil:
        memcpy(action, point, self.dim * sizeof(double))
        return 0

    cdef int observe_unusual(self, const double *feedback, const double *memo) except -1 nogil:
        cdef double loss = feedback[0]
        cdef bint breaks_bound
        if isnan(loss):
            self.failed += 1
        elif isinf(loss):
            if loss < 0 or not self.accepts_infinity:
                with gil:
                    raise ValueError(
                        f"{type(self).__name__} cannot learn from an infinite loss ({loss}); "
                        "tell NaN for a failed measurement"
                    )
            self.learn(feedback, memo)
        else:
            breaks_bound = self.check_bound(fabs(loss), self.loss_bound, "loss_bound")
            self.learn(feedback, memo)
            self.bound_broken |= breaks_bound
        self.rounds += 1
        return 0

    cdef int check_bound(self, double size, double bound, const char *name) except -1 nogil:
        """Warn, and return 1, if this is the first size to break one of the theorem's bounds.

        Call it before changing anything, because a warning can be set to raise.
        """
        # The slack is for a norm that rounding has pushed just past an exact bound.
        if self.bound_broken or size <= bound * (1 + 1e-6):
            return 0
        with gil:
            warnings.warn(
                f"a value of size {size:g} exceeds {name.decode()}={bound:g}. It is used as it is, "
                "but the theorem no longer applies, so regret_bound is now infinite.",
                RuntimeWarning,
            )
        return 1

    cdef int acquire(self) except -1:
        """Hold the learner until `release`. If another thread is in a call, wait for it."""
        while not self.try_acquire():
            if self.holder == UNBUILT:
                raise RuntimeError(f"this {type(self).__name__} was never initialised")
            if self.is_running or self.holder == PyThread_get_thread_ident():
                busy_in = "run" if self.is_running else "another of its own calls"
                raise RuntimeError(f"the learner is busy in {busy_in}")
            time.sleep(5e-5)

    cdef bint is_in_own_run(self) noexcept:
        """Whether the caller is the loss or the callback of a run, which may read the learner."""
        return self.is_running and self.holder == PyThread_get_thread_ident()

    cdef LatestTicket own_latest(self):
        """The calling thread's, or None before its first ask."""
        cdef LatestTicket latest = self.latest
        if this_thread() != self.last_asker:
            latest = getattr(self.per_thread, "latest", None)
        return latest if latest is not None and latest.number else None

    cdef int open_ask(self, const double *context, double *action) except -1:
        self.acquire()
        try:
            self.open_held_ask(context, action)
        finally:
            self.release()

    cdef int open_held_ask(self, const double *context, double *action) except -1:
        if this_thread() != self.last_asker:
            self.latest = vars(self.per_thread).setdefault("latest", LatestTicket())
            self.last_asker = this_thread()
        self.latest.number = self.issue(context, action) + 1  # zero stands for none
        if self.seeded:
            self.latest.seed = self.seed_of(self.tickets.memo(self.tickets.length - 1))

    cdef int close_ask(self, const double *feedback, object ticket) except -1:
        self.acquire()
        try:
            self.redeem(self.tickets.find(ticket), feedback)
        finally:
            self.release()

    cdef int advise(self, const double *context, double *point) except -1 nogil:
        """The recommendation, on a learner that is held. The context may be NULL."""
        cdef Py_ssize_t i
        if self.takes_raw_contexts:
            self.check_context(context)
        self.catch_up()
        self.guess_for(context, point)
        for i in range(self.dim):
            point[i] = min(max(point[i], self.lb[i]), self.ub[i])
        return 0

    cdef int check_context(self, const double *context) except -1 nogil:
        """Refuse an entry that this learner cannot take, and name its column. NULL passes."""
        cdef Py_ssize_t i
        for i in range(self.context_size if context != NULL else 0):
            if fabs(context[i]) <= LARGEST_FEATURE or self.takes_raw_contexts and isnan(context[i]):
                continue
            with gil:
                fault = f"{context[i]:g}, which is beyond the limit of {LARGEST:g}"
                if isnan(context[i]):
                    fault = f"NaN or a missing value, which {type(self).__name__} cannot take"
                elif isinf(context[i]):
                    fault = "infinity"
                raise ValueError(f"{column_name(i, self.context_labels)} holds {fault}")
        return 0

    cdef object read_contexts(self, object given, Layout layout):
        """As an array, on a learner that is held. The first labelled data fixes the labels."""
        cdef Py_ssize_t i, checked, size = self.context_size
        known = labels = self.context_labels
        if not is_plain(given):
            given, labels = to_numbers(given, size, known, self.takes_raw_contexts, layout == TABLE)
        if layout == TABLE and size == 1 == given.ndim and len(given) != 1:
            given = given[:, None]
        if layout == ONE_CONTEXT and cnp.PyArray_SIZE(<cnp.ndarray>given) != size:
            raise ValueError(f"the context must have shape ({size},), not {given.shape}")
        rows = read_rows(given, size, "the context")
        # New labels count only with a context that is accepted.
        checked = count_points(rows) if layout == TABLE else min(count_points(rows), 1)
        if checked and (layout == TABLE or labels is not known):
            self.context_labels = labels
            try:
                for i in range(checked):
                    self.check_context(<double *>address(rows) + i * size)
            except BaseException:
                self.context_labels = known
                raise
        return rows

    cdef int ask_for(self, object given, double *action) except -1:
        self.acquire()
        known = self.context_labels
        try:
            context = self.read_contexts(given, ONE_CONTEXT)
            self.open_held_ask(<double *>address(context), action)
        except BaseException:
            self.context_labels = known
            raise
        finally:
            self.release()

    cdef object recommend_for(self, object given, Layout layout):
        """The recommendation, and the contexts as read. Only ONE_CONTEXT bears on the first."""
        cdef bint takes_hold = not self.is_in_own_run()
        point = new_vector(self.dim)
        if takes_hold:
            self.acquire()
        try:
            rows = None if layout == NO_CONTEXT else self.read_contexts(given, layout)
            self.advise(<double *>address(rows) if layout == ONE_CONTEXT else NULL,
                        <double *>address(point))
        finally:
            if takes_hold:
                self.release()
        return point, rows

    def tell(self, loss, *, ticket=None):
        """Report the loss of an open ask.

        Parameters
        ----------
        loss : float
            NaN for a failed measurement.
        ticket : int, optional
            The ask's `ticket`. Without it, exactly one ask must be open.
        """
        cdef double feedback = read_loss(loss)
        if self.feedback_size > 1:
            raise TypeError(f"{type(self).__name__} needs more feedback than a loss")
        self.close_ask(&feedback, ticket)

    def cancel(self, ticket):
        """Drop an open ask, whose loss will never come.

        Parameters
        ----------
        ticket : int
        """
        if ticket is None:
            raise TypeError("cancel needs a ticket, not None")
        self.close_ask(NULL, ticket)

    def recommend(self):
        """The best guess now, without exploration."""
        return self.recommend_for(None, NO_CONTEXT)[0]

    @property
    def ticket(self):
        """The number of the calling thread's latest ask; None before its first."""
        cdef LatestTicket latest = self.own_latest()
        return None if latest is None else latest.number - 1

    @property
    def seed(self):
        """The seed to simulate the calling thread's latest ask with; None unless `seeded`."""
        cdef LatestTicket latest = self.own_latest()
        return latest.seed if self.seeded and latest is not None else None

    @property
    def open_asks(self):
        """How many asks wait for their losses."""
        return 0 if self.tickets is None else self.tickets.open_count

    @property
    def open_tickets(self):
        """The tickets of the asks that wait for their losses, oldest first."""
        self.acquire()
        try:
            return self.tickets.snapshot()["numbers"].tolist()
        finally:
            self.release()

    @property
    def needs_gradient(self):
        """Whether `tell` needs the loss's gradient too."""
        return self.feedback_size > 1 + self.measured_size

    @property
    def regret_bound(self):
        """The most expected regret that the theorem allows over the horizon.

        It is infinite once a loss has broken the bound that the theorem assumes.
        """
        return INFINITY if self.bound_broken else self.promised_regret

    def save(self, path):
        """Write a file from which `bcofast.load` continues bit for bit, open asks included.

        The write is atomic: after a crash, `path` holds either the old file or the new one.

        Parameters
        ----------
        path : str or path-like
        """
        write(path, to_tree(self))

    def _state(self):
        if self.is_in_own_run():
            return self.snapshot()
        self.acquire()
        try:
            return self.snapshot()
        finally:
            self.release()

    def _to_tree(self):
        state, domain = self._state(), to_tree(self.domain, ConvexSet)
        tree = {"settings": self.settings | {"domain": domain}, "state": state}
        return tree | {"labels": self.context_labels} if self.context_labels else tree

    @classmethod
    def _from_tree(cls, tree, given):
        settings = cls._read_settings(tree["settings"], given) | {"rng": 0}
        most_bytes = 2 * array_bytes(tree) + SPARE_BYTES
        return rebuild_labelled(tree.get("labels"), cls, settings, tree["state"], most_bytes)

    @classmethod
    def _read_settings(cls, saved, given):
        return saved | {"domain": from_tree(saved["domain"], given, ConvexSet)}

    def __reduce__(self):
        state = self._state()
        return rebuild_labelled, (self.context_labels, type(self), self.settings, state)

    def __repr__(self):
        return f"<{type(self).__name__} on {self.domain!r} after {self.rounds} rounds>"


cdef class PointLearner(Learner):
    """A learner that plays a point of its set."""

    def ask(self, context=None):
        """The point to play next, as a fresh array inside the set.

        Parameters
        ----------
        context : array_like, mapping or pandas row, optional
            Needed if, and only if, the learner has a `context_size`. Labelled data is read by
            label. NaN or None is a missing value, and a date counts as its seconds since 1970.
        """
        point = new_vector(self.dim)
        if context is not None:
            expect_context(self)
            self.ask_for(context, <double *>address(point))
        elif self.context_size:
            raise TypeError(f"this {type(self).__name__} has context_size={self.context_size}, "
                            "so it needs a context: ask(context)")
        else:
            self.open_ask(NULL, <double *>address(point))
        return point

    def recommend(self, context=None):
        """The best guess now, without exploration.

        Parameters
        ----------
        context : array_like, mapping or pandas row, optional
            As for `ask`. Without one, the guess is for a typical context.
        """
        if context is None:
            return self.recommend_for(None, NO_CONTEXT)[0]
        expect_context(self)
        return self.recommend_for(context, ONE_CONTEXT)[0]


cdef int expect_context(Learner learner) except -1:
    if not learner.context_size:
        raise TypeError(f"this {type(learner).__name__} takes no context; "
                        "Optimizer(domain, context_size=...) does")

"""The compiled loop: propose, evaluate, observe."""

cimport cython
from cpython.time cimport monotonic
from libc.math cimport NAN, isfinite, isnan
from libc.stdint cimport int64_t, uintptr_t
from libc.string cimport memcmp, memcpy, memset

from bcofast.adaptive.optimizer cimport read_measured
from bcofast.core.arrays cimport address, copy_vector, count_points, read_vector
from bcofast.core.learner cimport BLOCK, Learner, read_loss
from bcofast.core.state cimport Stateful

import numpy as np

# The loop returns to Python this often, in seconds, so that Ctrl-C is seen.
cdef double SLICE = 0.02
# It reads the clock after each round, or less often while a stride of rounds takes under QUICK.
cdef double QUICK = 1e-5
cdef enum:
    LONGEST_STRIDE = 512
# The bits of a preset: a NaN that arithmetic on numbers does not give.
cdef int64_t UNWRITTEN = -1


cdef class Oracle(Stateful):
    """A compiled loss that knows its comparator."""


cdef int read_measurements(object answer, double *feedback, Py_ssize_t count) except -1:
    """Read (loss, measured). A loss that is not finite may come alone, or with None."""
    cdef Py_ssize_t k
    if not isinstance(answer, (tuple, list)):
        answer = answer, None
    if len(answer) != 2:
        raise TypeError(f"with limits, the function must return (loss, measured), "
                        f"not {len(answer)} values")
    feedback[0] = read_loss(answer[0])
    if answer[1] is None and isfinite(feedback[0]):
        raise TypeError(f"with limits, the function must return (loss, measured), "
                        f"but it gave only the loss {feedback[0]:g}")
    for k, value in enumerate(read_measured(answer[1], count, feedback[0]), 1):
        feedback[k] = value
    return 0


@cython.final
cdef class Loop(Stateful):
    """One run. As a context manager it holds the learner, so that nothing else can change it."""

    cdef Learner learner
    cdef object loss
    cdef native_loss native
    cdef void *data
    cdef Py_ssize_t presets  # of the gradient or the measurements
    cdef double *action
    cdef double *memo
    cdef double *feedback
    cdef double *best
    cdef double *best_action
    cdef double *best_feedback
    cdef const double *best_loss  # the comparator's in this round, or NULL without one

    # The current context is in `block`, with `contexts_left` more after it.
    cdef object blocks, block
    cdef const double *context
    cdef Py_ssize_t contexts_left

    cdef readonly int64_t t, failed, uncompared
    cdef readonly double total_loss, regret
    cdef int64_t stride
    cdef bint is_plain  # a round is one call of a native loss, with no seed and only a loss

    # One row of `records` is written for each round in `marks`: loss, totals, then the action.
    cdef int64_t *marks
    cdef readonly Py_ssize_t recorded
    cdef readonly object records
    cdef double *next_record

    def __init__(self, Learner learner not None, loss, blocks, best, marks):
        """`loss` is a Python function, an oracle, or the addresses of a native one and its data."""
        self.learner, self.loss, self.blocks = learner, loss, blocks
        if isinstance(loss, tuple):
            self.native, self.data = <native_loss><uintptr_t>loss[0], <void *><uintptr_t>loss[1]
            self.presets = learner.feedback_size - 1
        elif isinstance(loss, Oracle):
            self.native, self.data = (<Oracle>loss).function, <void *>loss
            self.best_loss = &(<Oracle>loss).best_loss
        self.action = self.scratch(learner.action_size + learner.seeded)
        self.memo = self.scratch(learner.memo_size)
        self.feedback = self.scratch(learner.feedback_size)
        if best is not None:
            self.best = self.constant(read_vector(best, learner.dim, "best"))
            self.best_action = self.scratch(learner.action_size + learner.seeded)
            self.best_loss = self.best_feedback = self.scratch(learner.feedback_size)
        self.marks = self.hold_ints(np.append(marks, 2**62))
        self.records = np.empty((len(marks), 3 + learner.action_size))
        self.next_record = <double *>address(self.records)
        self.stride = 1
        self.is_plain = self.native != NULL and self.best == NULL and not learner.seeded and (
            learner.asks_per_round == learner.feedback_size == 1
        )

    def __enter__(self):
        self.learner.acquire()
        self.learner.is_running, self.learner.is_mid_round = True, False
        return self

    def __exit__(self, kind, error, traceback):
        self.learner.catch_up()
        self.learner.is_running = False
        self.learner.release()
        if isinstance(error, Exception):
            error.add_note(f"in round {self.t} of the run")

    def advance(self, int64_t end):
        """Play up to round `end`, or for one slice of time."""
        if self.native == NULL:
            self.play_slice(end)
        else:
            with nogil:
                self.play_slice(end)

    cdef int play_slice(self, int64_t end) except -1 nogil:
        cdef double before, now = monotonic(), deadline = now + SLICE
        while self.t < end and now < deadline:
            self.play(min(end, self.t + self.stride))
            before, now = now, monotonic()
            if now - before < QUICK:
                self.stride = min(2 * self.stride, LONGEST_STRIDE)
            elif now - before > 100 * QUICK:
                self.stride = 1
        return 0

    cdef int play(self, int64_t end) except -1 nogil:
        """Stops early at a round to record."""
        cdef int64_t mark = self.marks[self.recorded]
        end = min(end, mark + 1)
        if self.is_plain:
            while self.t < end:
                self.play_round(True)
        else:
            while self.t < end:
                self.play_round(False)
        if self.t > mark:
            self.record()
        return 0

    cdef inline int play_round(self, bint is_plain) except -1 nogil:
        """`is_plain` is a constant, so the usual round is compiled without the others' tests."""
        cdef double first
        if self.learner.context_size:
            self.next_context()
            if self.learner.takes_raw_contexts:
                self.learner.check_context(self.context)
        self.measure(is_plain)
        if not is_plain and self.learner.asks_per_round == 2:
            first = self.feedback[0]
            self.measure(is_plain)
            self.feedback[0] = first / 2 + self.feedback[0] / 2
        cdef double loss = self.feedback[0]
        if isnan(loss):
            self.failed += 1
        else:
            self.total_loss += loss
            if self.best_loss != NULL:
                self.compare(loss, is_plain)
        self.t += 1
        return 0

    cdef inline int measure(self, bint is_plain) except -1 nogil:
        self.learner.propose(self.context, self.action, self.memo)
        self.evaluate(self.action, self.feedback, is_plain)
        return self.learner.observe(self.feedback, self.memo)

    cdef inline int next_context(self) except -1 nogil:
        if self.contexts_left:
            self.context += self.learner.context_size
            self.contexts_left -= 1
            return 0
        with gil:
            return self.next_block()

    cdef int next_block(self) except -1:
        """A stream is read no further than needed, as it may depend on the rounds before."""
        for block in self.blocks:
            self.block = self.learner.read_contexts(block, BLOCK)
            if count_points(self.block):
                self.context = <double *>address(self.block)
                self.contexts_left = count_points(self.block) - 1
                return 0
        raise ValueError(f"the contexts ran out after {self.t:,} rounds")

    cdef inline int evaluate(self, double *action, double *feedback, bint is_plain) except -1 nogil:
        if not is_plain and self.native == NULL:
            with gil:
                return self.call_python(action, feedback)
        # A Numba callback that raises writes nothing, which must not look like a loss.
        feedback[0] = NAN
        if not is_plain and self.presets:
            memset(feedback + 1, UNWRITTEN, self.presets * sizeof(double))
        if not is_plain and self.learner.seeded:
            action[self.learner.action_size] = self.learner.seed_of(self.memo)
        self.native(self.t, action, self.learner.action_size, feedback, self.data)
        if not is_plain and self.learner.measured_size and isfinite(feedback[0]):
            self.check_written(feedback)
        return 0

    cdef int check_written(self, const double *feedback) except -1 nogil:
        """A measurement that is never written would leave its limit without effect."""
        cdef Py_ssize_t k
        for k in range(self.learner.measured_size):
            if not memcmp(feedback + 1 + k, &UNWRITTEN, sizeof(double)):
                with gil:
                    raise ValueError(f"the native loss did not write out[{k + 1}], "
                                     f"the measurement for limits[{k}]")
        return 0

    cdef int call_python(self, const double *action, double *feedback) except -1:
        cdef Py_ssize_t extra = self.learner.feedback_size - 1
        if self.learner.seeded:
            answer = self.loss(self.t, copy_vector(action, self.learner.action_size),
                               seed=self.learner.seed_of(self.memo))
        elif self.learner.plays_point:
            answer = self.loss(self.t, copy_vector(action, self.learner.action_size))
        else:
            answer = self.loss(self.t, action[0])
        if not extra:
            feedback[0] = read_loss(answer)
            return 0
        if self.learner.measured_size:
            return read_measurements(answer, feedback, extra)
        if not isinstance(answer, (tuple, list)) or len(answer) != 2:
            raise TypeError("this learner needs a loss function that returns (loss, gradient)")
        feedback[0] = read_loss(answer[0])
        if not isnan(feedback[0]):
            gradient = read_vector(answer[1], extra, "gradient")
            memcpy(feedback + 1, address(gradient), extra * sizeof(double))
        return 0

    cdef inline int compare(self, double loss, bint is_plain) except -1 nogil:
        if not is_plain and self.best != NULL:
            self.learner.act(self.best, self.context, self.best_action)
            self.evaluate(self.best_action, self.best_feedback, False)
        if not isnan(self.best_loss[0]):
            self.regret += loss - self.best_loss[0]
        else:
            self.uncompared += 1
        return 0

    cdef void record(self) noexcept nogil:
        cdef double *row = self.next_record
        row[0], row[1], row[2] = self.feedback[0], self.total_loss, self.regret
        memcpy(row + 3, self.action, self.learner.action_size * sizeof(double))
        self.next_record += 3 + self.learner.action_size
        self.recorded += 1

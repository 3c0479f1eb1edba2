"""The C struct of bcofast.h, over a learner's own `propose` and `learn`."""

cimport cython
from cpython.exc cimport PyErr_Occurred
from cpython.pycapsule cimport PyCapsule_GetContext, PyCapsule_New, PyCapsule_SetContext
from cpython.ref cimport Py_DECREF, Py_INCREF
from libc.math cimport NAN, isfinite, isnan
from libc.stdint cimport int64_t, intptr_t
from libc.string cimport memcpy, strncpy

from bcofast.capi cimport (
    BCOFAST_CAPSULE_NAME,
    BCOFAST_FAILED,
    BCOFAST_INVALID,
    BCOFAST_REFUSED,
    BCOFAST_VERSION,
    bcofast_learner,
)
from bcofast.core.learner cimport Learner
from bcofast.core.state cimport Stateful

from bcofast.core.learner import checked_learner
from bcofast.embedding._views import Views, view_function

cdef enum:
    MESSAGE_BYTES = 500


cdef struct Call:
    const double *given  # the context, the gradient or the measurements
    double *wanted
    int64_t ticket
    double loss

# An operation on a learner that is already held. Through the second type, its exception stays set.
ctypedef int64_t (*Operation)(Handle handle, const Call *call) except -1 nogil
ctypedef int64_t (*Unchecked)(void *handle, const Call *call) noexcept nogil


@cython.final
@cython.no_gc_clear
cdef class Handle(Stateful):
    """Lets C, Cython or Numba call a learner without the GIL. It keeps the learner alive.

    Python may go on using the learner, and both sides share its tickets.

    Parameters
    ----------
    learner : Learner

    Attributes
    ----------
    learner : Learner
    """

    cdef readonly Learner learner
    cdef bcofast_learner struct
    cdef double *feedback
    cdef object error
    cdef char[MESSAGE_BYTES + 1] text

    def __cinit__(self, learner):
        self.learner = checked_learner(learner)
        self.feedback = self.scratch(self.learner.feedback_size)
        self.struct = bcofast_learner(
            BCOFAST_VERSION, self.learner.dim, self.learner.action_size, self.learner.context_size,
            self.learner.feedback_size - 1 - self.learner.measured_size, <void *>self, ask, tell,
            cancel, recommend, message, recommend_for, self.learner.measured_size,
            self.learner.seeded, seed,
        )

    @property
    def capsule(self):
        """The `bcofast_learner`, for `bcofast_from_capsule`. The capsule keeps the handle alive."""
        capsule = PyCapsule_New(&self.struct, BCOFAST_CAPSULE_NAME, drop_owner)
        Py_INCREF(self)
        PyCapsule_SetContext(capsule, <void *>self)
        return capsule

    @property
    def ctypes(self):
        """The struct's members as a named tuple, which may be passed to a Numba function.

        Each of its functions keeps the handle alive.
        """
        cdef bcofast_learner *c = &self.struct
        return Views(
            <intptr_t>c.state, c.dim, c.action_size, c.context_size, c.gradient_size,
            view_function("ask", <size_t>c.ask, self),
            view_function("tell", <size_t>c.tell, self),
            view_function("cancel", <size_t>c.cancel, self),
            view_function("recommend", <size_t>c.recommend, self),
            view_function("recommend_for", <size_t>c.recommend_for, self),
            c.measured_size, c.seeded, view_function("seed", <size_t>c.seed, self),
        )

    def check(self, status):
        """Raise the exception behind a negative status. Any other is returned.

        Parameters
        ----------
        status : int
            What one of the struct's functions returned.
        """
        if status < 0:
            raise self.error or ValueError(f"no call through this handle has returned {status}")
        return status

    cdef int64_t conclude(self, Operation operation, const Call *call, bint has_failed) noexcept:
        """Wait for the learner if need be, and turn an exception into a status."""
        try:
            if has_failed:
                raise_pending()
            self.learner.acquire()
            try:
                return operation(self, call)
            finally:
                self.learner.release()
        except BaseException as error:
            self.error = error
            strncpy(self.text, f"{type(error).__name__}: {error}".encode(errors="replace"),
                    MESSAGE_BYTES)
            if isinstance(error, (ValueError, TypeError)):
                return BCOFAST_INVALID
            return BCOFAST_REFUSED if type(error) is RuntimeError else BCOFAST_FAILED


cdef int raise_pending() except -1:
    """A thread that Python did not start loses its exceptions. Its call is then made again."""
    return -1 if PyErr_Occurred() != NULL else 0


cdef void drop_owner(object capsule) noexcept:
    Py_DECREF(<object>PyCapsule_GetContext(capsule))


cdef inline int64_t perform(void *handle, Operation operation, Call call) noexcept nogil:
    cdef int64_t result
    cdef bint is_held = (<Handle>handle).learner.try_acquire()
    if is_held:
        result = (<Unchecked><void *>operation)(handle, &call)
        (<Handle>handle).learner.release()
        if result >= 0:
            return result
    return perform_slowly(handle, operation, call, is_held)


cdef int64_t perform_slowly(void *handle, Operation operation, Call call,
                            bint has_failed) noexcept with gil:
    return (<Handle>handle).conclude(operation, &call, has_failed)


cdef int64_t open_ask(Handle handle, const Call *call) except -1 nogil:
    if call.wanted == NULL or (call.given == NULL and handle.struct.context_size):
        raise ValueError("the action or the context is a null pointer")
    return handle.learner.issue(call.given, call.wanted)


cdef int64_t close_ask(Handle handle, const Call *call) except -1 nogil:
    cdef Py_ssize_t k
    handle.feedback[0] = call.loss
    if handle.struct.gradient_size and not isnan(call.loss):
        if call.given == NULL:
            raise ValueError("this learner needs a gradient, which is a null pointer")
        memcpy(handle.feedback + 1, call.given, handle.struct.gradient_size * sizeof(double))
    for k in range(handle.struct.measured_size):
        if call.given == NULL and isfinite(call.loss):
            raise ValueError("this learner's limits need measurements, which are a null pointer")
        handle.feedback[1 + k] = NAN if call.given == NULL else call.given[k]
    return handle.learner.redeem(handle.learner.tickets.entry(call.ticket), handle.feedback)


cdef int64_t drop_ask(Handle handle, const Call *call) except -1 nogil:
    return handle.learner.redeem(handle.learner.tickets.entry(call.ticket), NULL)


cdef int64_t read_seed(Handle handle, const Call *call) except -1 nogil:
    if not handle.struct.seeded:
        raise ValueError("this learner has no seeds; Optimizer(domain, seeded=True) does")
    cdef Py_ssize_t entry = handle.learner.tickets.entry(call.ticket)
    return handle.learner.seed_of(handle.learner.tickets.memo(entry))


cdef int64_t write_guess(Handle handle, const Call *call) except -1 nogil:
    if call.wanted == NULL:
        raise ValueError("the point is a null pointer")
    return handle.learner.advise(call.given, call.wanted)


cdef int64_t ask(void *state, const double *context, double *action) noexcept nogil:
    return perform(state, open_ask, Call(context, action, 0, 0))


cdef int tell(void *state, int64_t ticket, double loss, const double *extra) noexcept nogil:
    return perform(state, close_ask, Call(extra, NULL, ticket, loss))


cdef int cancel(void *state, int64_t ticket) noexcept nogil:
    return perform(state, drop_ask, Call(NULL, NULL, ticket, 0))


cdef int recommend(void *state, double *point) noexcept nogil:
    return recommend_for(state, NULL, point)


cdef int recommend_for(void *state, const double *context, double *point) noexcept nogil:
    return perform(state, write_guess, Call(context, point, 0, 0))


cdef int64_t seed(void *state, int64_t ticket) noexcept nogil:
    return perform(state, read_seed, Call(NULL, NULL, ticket, 0))


cdef const char *message(void *state) noexcept nogil:
    return (<Handle>state).text

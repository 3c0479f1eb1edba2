from libc.stdint cimport int64_t

from bcofast.core.state cimport Stateful


ctypedef void (*native_loss)(
    int64_t t, const double *x, int64_t n, double *out, void *data
) noexcept nogil


cdef class Oracle(Stateful):
    # A native loss whose data is the oracle itself. Each call also sets `best_loss` to the
    # comparator's loss in that round, which saves a second call.
    cdef native_loss function
    cdef double best_loss

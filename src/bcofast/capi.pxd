# The public Cython interface: bcofast.h, which describes each member.
# Build with bcofast.get_include() among the include directories.

from libc.stdint cimport int64_t


cdef extern from "bcofast.h":
    enum:
        BCOFAST_VERSION
        BCOFAST_OK
        BCOFAST_INVALID
        BCOFAST_REFUSED
        BCOFAST_FAILED

    const char *BCOFAST_CAPSULE_NAME

    ctypedef struct bcofast_learner:
        int64_t version, dim, action_size, context_size, gradient_size
        void *state
        int64_t (*ask)(void *state, const double *context, double *action) noexcept nogil
        int (*tell)(void *state, int64_t ticket, double loss, const double *extra) noexcept nogil
        int (*cancel)(void *state, int64_t ticket) noexcept nogil
        int (*recommend)(void *state, double *point) noexcept nogil
        const char *(*message)(void *state) noexcept nogil
        int (*recommend_for)(void *state, const double *context, double *point) noexcept nogil
        int64_t measured_size, seeded
        int64_t (*seed)(void *state, int64_t ticket) noexcept nogil

    const bcofast_learner *bcofast_from_capsule(object capsule) except NULL

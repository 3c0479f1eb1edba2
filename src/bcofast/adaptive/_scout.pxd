cimport cython
from libc.stdint cimport int64_t

from bcofast.core.state cimport Stateful


@cython.final
cdef class Scout(Stateful):
    # A *test* is a probe of about the current `size`; a *control* is one far too small to matter.
    # Sizes are in the score's own units, so that a long context does not lengthen a probe. A
    # context's *spread* is the prior's standard deviation of its score.
    cdef Py_ssize_t dim
    cdef int64_t done, count
    cdef double size  # 0 until a test's loss is in
    cdef double helpful  # the largest test that plainly lowered the loss
    cdef double last_z  # the latest test's z-score
    cdef double *sizes
    cdef double *offsets
    cdef double *losses
    cdef double typical, doubt  # the spreads' geometric mean, and their mean square
    cdef int64_t suspect  # the test that began the present run of high losses; 0 if there is none
    cdef int64_t owed  # controls to play before that run is judged

    # Once it is done: the losses' mean and standard deviation, with a lone outlier trimmed, and
    # the most variance that a score should be thought to have.
    cdef double level, unit, ceiling
    cdef double lowest, highest  # the trim

    # The probe for ask number `turn`, while `waiting` other asks are open. `x` is the score's
    # gradient in rounded coordinates.
    cdef double next_probe(self, int64_t turn, const double *x, double spread,
                           Py_ssize_t waiting) noexcept nogil
    # The size of a test before any has been told, over FIRST.
    cdef double first_scale(self, const double *x, double spread) noexcept nogil
    cdef void climb(self, double size, Py_ssize_t waiting) noexcept nogil
    cdef void record(self, double size, double offset, const double *x, double spread, double loss,
                     Py_ssize_t waiting) noexcept nogil
    # Set the next size from test `i`, and return its z-score.
    cdef double steer(self, Py_ssize_t i, Py_ssize_t waiting) noexcept nogil
    # End scouting if this test, which is not under suspicion, shows the prior to be narrow enough.
    cdef void top_out(self, double size, double z, Py_ssize_t waiting) noexcept nogil
    # The most that the ceiling may grow to: more would serve only the longest contexts.
    cdef double widest(self) noexcept nogil
    cdef void judge(self) noexcept nogil
    cdef double z_score(self, Py_ssize_t i) noexcept nogil
    cdef double trimmed(self, Py_ssize_t i) noexcept nogil
    cdef void summarise(self, double limit) noexcept nogil

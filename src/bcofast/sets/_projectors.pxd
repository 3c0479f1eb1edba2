from bcofast.core.kernels cimport vec
from bcofast.core.state cimport Stateful


cdef enum:
    # In outer radii. A longer step would be projected to much the same point, and could overflow.
    LONGEST_STEP = 1_000_000_000


cdef class Projector(Stateful):
    # Euclidean projection onto one set. A projector has scratch memory and may start from its
    # last answer, so each learner owns one.
    cdef readonly Py_ssize_t dim
    cdef double *query
    # A box's bounds, for its fused step; otherwise NULL.
    cdef double *box_lb
    cdef double *box_ub
    cdef bint is_cube

    # Writes x only on success. y is finite, and does not overlap x.
    cdef int project(self, const double *y, double *x) except -1 nogil
    # w = project(w + a x)
    cdef int advance(self, double *w, double a, const double *x) except -1 nogil
    cdef int plain_step(self, double *w, double b, const float *u) except -1 nogil
    cdef int project_batch(self, const double *y, double *x, Py_ssize_t count) except -1 nogil
    cdef int project_rows(self, const double *y, double *x, Py_ssize_t count) except -1 nogil

    cdef inline int step(self, double *w, double b, const float *u) except -1 nogil:
        """w = project(w + b u). Both are padded to a multiple of four."""
        if self.box_lb == NULL:
            return self.plain_step(w, b, u)
        if self.is_cube:
            vec.step_in_cube(w, b, u, self.box_lb[0], self.box_ub[0], self.dim)
        else:
            vec.step_in_box(w, b, u, self.box_lb, self.box_ub, self.dim)
        return 0

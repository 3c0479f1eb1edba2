from bcofast.core.kernels cimport vec
from bcofast.core.state cimport Stateful


cdef struct Interval:
    double low
    double high


cdef class Reach(Stateful):
    # The scores w·x that the weights of a set can give.
    cdef Py_ssize_t dim
    cdef double *center
    cdef bint at_origin
    cdef bint is_cheap  # whether the whole range costs no more than a part of it

    # Narrow `scores` to those that some weights give. `length` is |x|. If none is, low > high.
    cdef int narrow(self, Interval *scores, const double *x, double length) except -1 nogil
    # The weights with the greatest score for sign * x.
    cdef int extreme(self, const double *x, double sign, double *w) except -1 nogil

    cdef inline double middle(self, const double *x) noexcept nogil:
        return 0 if self.at_origin else vec.dot(self.center, x, self.dim)


cdef Reach new_reach(object domain)

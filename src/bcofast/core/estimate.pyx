"""A Gaussian belief about the best weights, whose mean stays in the set."""

cimport cython
from libc.string cimport memcpy, memset

from bcofast.core.kernels cimport vec

cdef enum:
    CORRECTIONS = 3  # the most faces that one step is slid along
cdef double INSIDE = 1e-24  # a squared distance from the set that is only rounding error


@cython.final
cdef class Estimate(Stateful):
    def __init__(self, domain, start, Covariance covariance not None):
        """`domain` is the rounded set, and `start` a point of it."""
        self.dim, self.projector = domain.dim, domain._new_projector()
        self.covariance = covariance
        self.keep_part("projector", self.projector)
        self.keep_part("covariance", self.covariance)
        self.mean = self.keep_doubles("mean", self.dim)
        self.kept["mean"][:] = start
        self.momentum = self.keep_doubles("momentum", self.dim)
        self.moved, self.normal = self.scratch(self.dim), self.scratch(self.dim)
        self.planned = self.scratch(self.dim)

    cdef int plan(self, const double *x, double shift) except -1 nogil:
        vec.combine(self.moved, 1, self.mean, shift / self.covariance.aimed, self.covariance.gain,
                    self.dim)
        if self.bring_inside():
            self.covariance.aim(x)
        return 0

    cdef int bring_inside(self) except -1 nogil:
        """Set `planned` to a point of the set near `moved`, as the covariance measures distance.

        A plain projection would undo progress along the directions that are already well known.
        Returns whether the covariance was aimed elsewhere.
        """
        cdef double excess, spread
        cdef int i
        self.projector.project(self.moved, self.planned)
        for i in range(CORRECTIONS):
            vec.combine(self.normal, 1, self.moved, -1, self.planned, self.dim)
            excess = vec.dot(self.normal, self.normal, self.dim)
            if excess < INSIDE:
                return i > 0
            spread = self.covariance.aim(self.normal)
            if not spread > 1e-290:
                break
            vec.add_scaled(self.moved, -excess / spread, self.covariance.gain, self.dim)
            self.projector.project(self.moved, self.planned)
        return 1

    cdef void move(self, double fading) noexcept nogil:
        vec.combine(self.moved, 1, self.planned, -1, self.mean, self.dim)
        vec.combine(self.normal, 1 - fading, self.momentum, 1, self.moved, self.dim)
        memcpy(self.momentum, self.normal, self.dim * sizeof(double))
        memcpy(self.mean, self.planned, self.dim * sizeof(double))

    cdef void leap(self) noexcept nogil:
        memset(self.momentum, 0, self.dim * sizeof(double))
        memcpy(self.mean, self.planned, self.dim * sizeof(double))

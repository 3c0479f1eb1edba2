"""What one-point and two-point gradient descent share."""

from bcofast.sets._projectors cimport LONGEST_STEP

# A probe can touch the boundary. Pulling it in by this much keeps rounding from pushing it over.
cdef double INSIDE = 1 - 2.0**-48

cdef enum:
    BLOCKS = 4  # of directions at once; rounds this short notice the cost of starting a refill


cdef class SphereDescent(PointLearner):
    cdef int set_up(self, object chart, object schedule, object rng) except -1:
        local = chart.domain
        self.alpha, self.delta, self.eta = schedule.alpha, schedule.delta, schedule.eta
        self.probe_radius = INSIDE * self.delta
        self.steepest = LONGEST_STEP * local.outer_radius / self.eta if self.eta else 0
        self.local_dim, self.map = local.dim, chart._map
        self.direction_size = 1 + (local.dim + 3) // 4 * 2
        self.sphere = Sphere(rng, local.dim, BLOCKS)
        self.projector = local.scaled(INSIDE * (1 - self.alpha))._new_projector()
        self.keep_part("sphere", self.sphere)
        self.keep_part("projector", self.projector)
        self.iterate, self.work = self.keep_doubles("iterate", local.dim), self.scratch(local.dim)

    cdef int guess(self, double *point) except -1 nogil:
        self.map.apply(self.iterate, point)
        return 0

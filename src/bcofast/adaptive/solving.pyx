"""From slopes to a point of the set: equation (11) of docs/method.md, with its borders."""

cimport cython

from bcofast.core.kernels cimport vec
from bcofast.estimation.matrices cimport clamp

from bcofast.adaptive.planning import new_planner

cdef double RETREAT = 0.7  # the most of the trust region that is given up to a border's margin


@cython.final
cdef class Solver(Stateful):
    def __init__(self, domain, frame, Curves curves not None, Failures failures not None):
        cdef Limits limits = curves.limits
        self.curves, self.first_border = curves, limits.count + curves.slots
        self.limits, self.region, self.model = limits, limits.region, limits.loss
        self.failures = failures
        self.warp, self.set_dim, self.curved = self.region.warp, domain.dim, limits.curved
        self.set_lb, self.set_ub = self.hold(domain._bounds[0]), self.hold(domain._bounds[1])
        has_context = self.model.dim > self.model.outputs
        if frame.chart is not None and (frame.rows is not None or has_context):
            self.chart_map, self.projector = frame.chart._map, frame.chart.domain._new_projector()
            self.keep_part("projector", self.projector)
        self.planner = curves.planner = new_planner(frame, limits.curvature, self.first_border)
        self.planner.origin, self.planner.widths = self.model.origin, self.model.widths
        self.keep_part("planner", self.planner)
        self.step, self.chart_work = self.scratch(self.curved + 8), self.scratch(2 * self.curved)
        self.x, self.work = self.scratch(domain.dim), self.scratch(domain.dim)

    cdef void prepare(self, bint keeps_start) noexcept nogil:
        """Tell the planner of a new fit."""
        cdef Py_ssize_t i, k, n = self.curved
        cdef double *normals = self.planner.normals + self.first_border * n
        self.planner.half_spaces = self.first_border + self.failures.count
        for k in range(self.failures.count):
            for i in range(n):
                normals[k * n + i] = self.failures.border(k)[i] * self.model.widths[i]
        self.planner.prepare(keeps_start)

    cdef int solve(self, double *point, const double *slopes, double margins,
                   bint is_central) except -1 nogil:
        """Write the point's curved coordinates, for its others, this many margins inside."""
        cdef Py_ssize_t i, k, n = self.curved, dim = self.failures.dim
        cdef double *border
        cdef double *normal
        cdef double least, here
        for k in range(self.first_border, self.planner.half_spaces):
            border, least = self.failures.border(k - self.first_border), 0
            normal = self.planner.normals + k * n
            for i in range(n):
                least += min(normal[i] * self.planner.lower[i], normal[i] * self.planner.upper[i])
            here = vec.dot(normal, self.region.inside, n)
            self.planner.sides[k] = max(
                -margins * self.failures.margin() - border[dim]
                - vec.dot(border, self.model.origin, n) - vec.dot(border + n, point + n, dim - n),
                here + RETREAT * (least - here),
            )
        self.curves.solve(self.step, point, slopes, margins, is_central)
        self.limits.place(point, self.step)
        return 0

    cdef int to_set(self, const double *point, double *x) except -1 nogil:
        """The point in the user's coordinates, with no rounding error outside the set."""
        cdef Py_ssize_t i
        self.warp.to_user(point, x)
        if self.projector is not None:
            self.chart_map.invert(x, self.chart_work, self.work)
            self.projector.project(self.chart_work, self.chart_work + self.curved)
            self.chart_map.apply(self.chart_work + self.curved, x)
        for i in range(self.set_dim):
            x[i] = clamp(x[i], self.set_lb[i], self.set_ub[i])
        return 0

    cdef int bring_inside(self, double *point) except -1 nogil:
        """For a point that is within the set's bounds on each axis."""
        if self.projector is not None:
            self.to_set(point, self.x)
            self.warp.to_model(self.x, point)
        return 0

"""What `Optimizer` does with a context: equations (18) and (19) of docs/method.md."""

cimport cython
from libc.math cimport sqrt
from libc.string cimport memcpy

from bcofast.core.kernels cimport vec
from bcofast.estimation.constants cimport tuned
from bcofast.estimation.matrices cimport clamp, clear


@cython.final
cdef class Steering(Stateful):
    def __init__(self, PolicyModel model not None, TrustRegion region not None):
        self.model, self.region, self.curved = model, region, model.curved
        self.least_played = self.keep_doubles("least_played", self.curved)
        self.most_played = self.keep_doubles("most_played", self.curved)
        region.focus = self.scratch(model.outputs)
        self.situation, self.pull = self.scratch(model.steering), self.scratch(self.curved + 8)
        self.slopes, self.work = self.scratch(model.outputs + 8), self.scratch(self.curved + 8)
        self.planned = self.scratch(self.curved * model.steering)

    cdef void note(self, const double *point) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.curved):
            self.least_played[i] = min(self.least_played[i], point[i])
            self.most_played[i] = max(self.most_played[i], point[i])

    cdef int aim(self, Solver solver, double *point, const double *context) except -1 nogil:
        """Write the point's features, and focus on the policy's action. NULL is a typical one."""
        cdef Py_ssize_t j, m = self.model.outputs
        self.model.locate(point, context)
        for j in range(self.model.steering):
            self.situation[j] = (point[m + j] - self.model.origin[m + j]) / self.model.widths[m + j]
        return self.focus(solver, point)

    cdef int focus(self, Solver solver, double *point) except -1 nogil:
        """For the present `situation`. No action lies far beyond those that have been played."""
        cdef Py_ssize_t i, n = self.model.steering
        cdef double *shift = self.work
        memcpy(self.region.focus, self.region.center, self.region.size * sizeof(double))
        vec.multiply(shift, self.model.policy, n, NULL, self.curved, self.situation, n)
        for i in range(self.curved):
            self.region.focus[i] = clamp(
                self.region.center[i] + shift[i],
                min(self.region.step_from(i, self.least_played[i], -1), self.region.center[i]),
                max(self.region.step_from(i, self.most_played[i], 1), self.region.center[i]),
            )
            shift[i] /= self.model.widths[i]
        solver.planner.curvature.apply(self.pull, shift)
        solver.bring_inside(self.region.focus)
        memcpy(point, self.region.focus, self.region.size * sizeof(double))
        return 0

    cdef void write_slopes(self, double *slopes, const double *coefficients) noexcept nogil:
        """Those at the model's origin, for the present `situation`."""
        self.model.write_slopes(slopes, coefficients, self.situation)
        vec.add_scaled(slopes, -1, self.pull, self.curved)

    cdef int advance(self, Solver solver, double *point, double margins) except -1 nogil:
        """Move the focus to the best action, as far from the policy as recent rounds have been."""
        cdef Py_ssize_t i
        cdef double inverse, inside, reach, origin
        for i in range(self.curved):
            origin, inverse = self.model.origin[i], 1 / self.model.widths[i]
            self.region.inside[i] = inside = (self.region.focus[i] - origin) * inverse
            reach = tuned.lead * self.region.radius + self.model.strays[i]
            solver.planner.lower[i] = inside - clamp(
                inside - (self.region.step_from(i, self.least_played[i], -1) - origin) * inverse,
                0, max(reach, self.region.least_steps[i] * inverse),
            )
            solver.planner.upper[i] = inside + clamp(
                (self.region.step_from(i, self.most_played[i], 1) - origin) * inverse - inside,
                0, max(reach, self.region.least_steps[i] * inverse),
            )
        self.write_slopes(self.slopes, self.model.filter.slopes)
        solver.solve(point, self.slopes, margins, False)
        memcpy(self.region.focus, point, self.curved * sizeof(double))
        return 0

    cdef int plan_policy(self, Solver solver, double *point, double margins) except -1 nogil:
        """Each feature's column is a secant of the best action, so it follows faces and borders."""
        cdef Py_ssize_t i, j, m = self.model.outputs, n = self.model.steering
        cdef double *planned = self.planned
        cdef double *policy = self.model.policy
        cdef double change, share, length = tuned.secant
        memcpy(planned, policy, self.curved * n * sizeof(double))
        clear(self.situation, n)
        self.model.locate(point, NULL)
        for j in range(n):
            if not self.model.spans[j]:
                continue
            for i in range(self.curved):
                planned[i * n + j] = 0
            for _ in range(2):
                self.situation[j] = length = -length
                point[m + j] = self.model.origin[m + j] + length * self.model.widths[m + j]
                self.focus(solver, point)
                self.advance(solver, point, margins)
                for i in range(self.curved):
                    planned[i * n + j] += point[i] / (2 * length)
            self.situation[j], point[m + j] = 0, self.model.origin[m + j]
        for i in range(self.curved):
            change = sqrt(vec.squared_distance(planned + i * n, policy + i * n, n))
            share = tuned.policy_step * self.region.radius * self.model.widths[i]
            share = share / change if change > share else 1
            vec.combine(self.model.next_policy + i * n, 1 - share, policy + i * n, share,
                        planned + i * n, n)
        return 0

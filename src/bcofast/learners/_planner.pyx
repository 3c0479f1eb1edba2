"""The least point of the quadratic model within the set."""

cimport cython
from libc.math cimport copysign, exp, fabs, log, sqrt
from libc.string cimport memcpy, memset

from bcofast.core.kernels cimport vec
from bcofast.core.linalg cimport factor_cholesky
from bcofast.learners._surrogate cimport FULL, ROUND, SLOPES, Forecast

import numpy as np

# A curvature is raised to at least this share of its own standard error,
cdef double DOUBT_FLOOR = 0.3
# to this share of what would keep a probe within the trust region,
cdef double TRUST_FLOOR = 0.2
# and to this share of the mean curvature.
cdef double MEAN_FLOOR = 0.003

# Jacobi's method leaves a pair alone below this squared correlation.
cdef double DIAGONAL = 1e-3
cdef enum:
    SWEEPS = 6

# ADMM's over-relaxation; and its squared residual at the end, as a share of the squared step.
cdef double RELAXATION = 1.6
cdef double SETTLED = 0.001

# A draw n becomes n (1 - TAILS + TAILS |n|). A few long probes show curvature better than many
# middling ones, at the same cost.
cdef double TAILS = 0.3
# The root mean square of that. A normal has E|n|³ = 1.596 and E n⁴ = 3.
cdef double TAILS_SIZE = sqrt((1 - TAILS) ** 2 + 2 * (1 - TAILS) * TAILS * 1.596 + 3 * TAILS**2)

# Infinite losses. A refused step pushes the floor back by PUSH of itself, and a fine one gives back
# GIVE of itself. Probes vary by JITTER of the push, so that they feel out the border.
cdef double PUSH = 0.4
cdef double GIVE = 0.04
cdef double JITTER = 0.1
cdef double USUAL_RUN = 20  # of fine steps; a longer one shows too hard a push, so gives back more
cdef double EXCESS_KEPT = 0.9  # in each round, of a push that is more than twice what is needed


@cython.final
cdef class Planner(Stateful):
    def __init__(self, Surrogate model not None, Projector projector not None):
        cdef Py_ssize_t d = model.dim
        self.model, self.projector, self.dim = model, projector, d
        self.keep_part("projector", projector)
        if model.form == FULL:
            self.axes = self.keep_doubles("axes", d * d)
            self.kept["axes"][:] = np.eye(d).ravel()
            self.matrix, self.half = self.scratch(d * d), self.scratch(d * d)
        self.curvatures = self.keep_doubles("curvatures", d)
        self.keep_int("fine_steps", &self.fine_steps)
        self.keep_double("typical", &self.typical)
        self.root = self.keep_doubles("root", d if model.form == ROUND else d * d)
        self.pressure = self.keep_doubles("pressure", d)
        self.repulsion, self.tilted = self.keep_doubles("repulsion", d), self.scratch(d)
        self.turned, self.force, self.free = self.scratch(d), self.scratch(d), self.scratch(d)
        self.held, self.trial, self.nearest = self.scratch(d), self.scratch(d), self.scratch(d)

    cdef void find_axes(self) noexcept nogil:
        """Jacobi's method, from the last axes. It rotates H V' and V' alike."""
        cdef Py_ssize_t i, j, d = self.dim
        cdef double *V = self.axes
        cdef double *HV = self.half
        cdef double first, second, cross, ratio, t, c
        cdef bint turned = True
        cdef int sweeps = 0
        self.model.write_curvature(self.matrix)
        for i in range(d):
            vec.multiply(HV + i * d, self.matrix, d, NULL, d, V + i * d, d)
        while turned and sweeps < SWEEPS:
            turned, sweeps = False, sweeps + 1
            for i in range(d):
                for j in range(i):
                    cross = vec.dot(HV + i * d, V + j * d, d)
                    first = vec.dot(HV + i * d, V + i * d, d)
                    second = vec.dot(HV + j * d, V + j * d, d)
                    if cross * cross > DIAGONAL * fabs(first * second):
                        ratio = (first - second) / (2 * cross)
                        t = copysign(1, ratio) / (fabs(ratio) + sqrt(1 + ratio * ratio))
                        c = 1 / sqrt(1 + t * t)
                        vec.rotate(V + i * d, V + j * d, c, c * t, d)
                        vec.rotate(HV + i * d, HV + j * d, c, c * t, d)
                        turned = True

    cdef void find_curvatures(self, double radius) noexcept nogil:
        cdef Py_ssize_t i, d = self.dim
        cdef Forecast along
        cdef double logs = 0, slope_doubt, mean = 0
        if self.axes != NULL:
            self.find_axes()
        for i in range(d):
            if self.axes == NULL:
                along = self.model.curvature_along(i, NULL)
                slope_doubt = self.model.variance(SLOPES + i)[0]
            else:
                along = self.model.curvature_along(i, self.axes + i * d)
                slope_doubt = vec.dot(self.slope_covariance_along(i), self.axes + i * d, d)
            self.curvatures[i] = max(
                along.mean,
                DOUBT_FLOOR * sqrt(max(along.doubt, 0.0)),
                TRUST_FLOOR * sqrt(max(slope_doubt, 0.0) * d) / radius,
                1e-150,
            )
            mean += self.curvatures[i] / d
        self.typical = mean
        if self.model.form != ROUND:
            for i in range(d):
                self.curvatures[i] = max(self.curvatures[i], MEAN_FLOOR * mean)
                logs += log(self.curvatures[i])
            self.typical = exp(logs / d)

    cdef double *slope_covariance_along(self, Py_ssize_t axis) noexcept nogil:
        vec.multiply(self.turned, self.model.variance(SLOPES), self.model.stride, NULL, self.dim,
                     self.axes + axis * self.dim, self.dim)
        return self.turned

    cdef void find_root(self) noexcept nogil:
        cdef Py_ssize_t i, d = self.dim, stride = self.model.stride
        cdef double *slopes = self.model.variance(SLOPES)
        if self.model.form == ROUND:
            for i in range(d):
                self.root[i] = sqrt(max(slopes[i], 0.0))
            return
        for i in range(d):
            if self.axes == NULL:
                memcpy(self.root + i * d, slopes + i * stride, (i + 1) * sizeof(double))
            else:
                vec.multiply(self.root + i * d, self.axes, d, NULL, i + 1,
                             self.slope_covariance_along(i), d)
        factor_cholesky(self.root, d, d)

    cdef void draw_slopes(self, double *slopes, const float *normals, double size) noexcept nogil:
        """The model's slopes, moved by `size` times their error for these standard normals."""
        cdef Py_ssize_t i, d = self.dim
        cdef double jitter = JITTER * sqrt(vec.dot(self.repulsion, self.repulsion, d) / d)
        size /= TAILS_SIZE
        for i in range(d):
            self.trial[i] = size * normals[i] * (1 - TAILS + TAILS * fabs(normals[i]))
            slopes[i] = self.model.terms[SLOPES + i] + jitter * normals[i]
        if self.model.form == ROUND:
            for i in range(d):
                slopes[i] += self.root[i] * self.trial[i]
            return
        vec.multiply(self.turned, self.root, d, NULL, d, self.trial, d)
        self.add_along_axes(slopes, 1)

    cdef void add_along_axes(self, double *vector, double share) noexcept nogil:
        """Add a share of `turned`, which is given along the axes."""
        if self.axes == NULL:
            vec.add_scaled(vector, share, self.turned, self.dim)
        else:
            vec.add_rows(vector, share, self.turned, self.axes, self.dim, NULL, self.dim, self.dim)

    cdef void respond(self, double *step, const double *force, double damping) noexcept nogil:
        """step = -(H + damping)^-1 force"""
        cdef Py_ssize_t i, d = self.dim
        if self.axes == NULL:
            for i in range(d):
                step[i] = -force[i] / (self.curvatures[i] + damping)
            return
        vec.multiply(self.turned, self.axes, d, NULL, d, force, d)
        for i in range(d):
            self.turned[i] /= self.curvatures[i] + damping
        memset(step, 0, d * sizeof(double))
        vec.add_rows(step, -1, self.turned, self.axes, d, NULL, d, d)

    cdef double bend(self, const double *step) noexcept nogil:
        """|H step|². Leaves H step, along the axes, in `turned`."""
        cdef Py_ssize_t i, d = self.dim
        if self.axes != NULL:
            vec.multiply(self.turned, self.axes, d, NULL, d, step, d)
            step = self.turned
        for i in range(d):
            self.turned[i] = self.curvatures[i] * step[i]
        return vec.dot(self.turned, self.turned, d)

    cdef void repel(self, const double *step) noexcept nogil:
        """This step met an infinite loss: tilt the model so that its floor moves back."""
        self.bend(step)
        self.add_along_axes(self.repulsion, PUSH)
        self.fine_steps = 0

    cdef void relax(self, const double *step) noexcept nogil:
        """This step was fine. Give back a little, so that refusals settle at a low rate."""
        cdef double length = sqrt(vec.dot(self.repulsion, self.repulsion, self.dim)), give, keep
        cdef double *slopes = self.model.terms + SLOPES
        cdef Py_ssize_t i
        if length:
            self.fine_steps += 1
            give = GIVE * max(1.0, self.fine_steps / USUAL_RUN)
            # A face may stop the probes, which must not stop this.
            keep = max(0.0, 1 - give * max(sqrt(self.bend(step) / self.dim) / length, JITTER / 2))
            # It need only cancel the model's pull, which a refit may have made far weaker.
            if length * length > 4 * vec.dot(slopes, slopes, self.dim):
                keep = min(keep, EXCESS_KEPT)
            for i in range(self.dim):
                self.repulsion[i] *= keep

    cdef void clear(self) noexcept nogil:
        memset(self.pressure, 0, self.dim * sizeof(double))
        memset(self.repulsion, 0, self.dim * sizeof(double))

    cdef int solve(self, double *step, const double *center, const double *slopes,
                   int turns) except -1 nogil:
        """The best step from the centre. It ends in the set even if `turns` are too few.

        This is ADMM, started from the centre's `pressure`. It leaves the step's own in `held`.
        """
        cdef Py_ssize_t i, d = self.dim
        cdef double rho = self.typical, gap, moved, length, relaxed
        cdef double *held = self.held
        vec.combine(self.tilted, 1, slopes, 1, self.repulsion, d)
        slopes = self.tilted
        self.respond(step, slopes, 0)
        vec.combine(self.trial, 1, center, 1, step, d)
        length = sqrt(vec.dot(step, step, d))
        if length < 1e6:
            self.projector.project(self.trial, self.nearest)
            if vec.squared_distance(self.trial, self.nearest, d) <= 1e-26:
                memset(held, 0, d * sizeof(double))
                return 0
        memcpy(held, self.pressure, d * sizeof(double))
        memset(step, 0, d * sizeof(double))
        for _ in range(turns):
            for i in range(d):
                self.force[i] = slopes[i] + held[i] - rho * step[i]
            self.respond(self.free, self.force, rho)
            for i in range(d):
                relaxed = step[i] + RELAXATION * (self.free[i] - step[i])
                self.trial[i] = center[i] + relaxed + held[i] / rho
            self.projector.project(self.trial, self.nearest)
            gap = length = 0
            for i in range(d):
                held[i] = rho * (self.trial[i] - self.nearest[i])
                moved = self.nearest[i] - center[i]
                gap += (moved - step[i]) ** 2 + (moved - self.free[i]) ** 2
                length += moved * moved
                step[i] = moved
            if gap <= SETTLED * length + 1e-20:
                break
        return 0

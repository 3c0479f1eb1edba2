"""A distribution over weights as a weighted cloud, which is resampled and moved as it thins."""

cimport cython
from libc.math cimport sqrt
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from bcofast.core.kernels cimport BCO_NORMALS_PER_STEP, BCO_PANEL, vec
from bcofast.core.linalg cimport factor_cholesky
from bcofast.core.models cimport Model
from bcofast.core.pseudo1d_learner cimport Ask
from bcofast.core.reach cimport Interval
from bcofast.core.rng cimport Uniforms
from bcofast.core.state cimport is_rebuilding
from bcofast.published._belief cimport Belief
from bcofast.sets._projectors cimport Projector

import numpy as np

# The cloud is renewed when its effective size falls below this share of its size.
cdef double THINNEST = 0.5
cdef enum:
    CHECK_EVERY = 8  # updates between looks at the effective size
    MOVES = 3  # proposals for each particle at a renewal


@cython.final
cdef class Particles(Belief):
    cdef Model model
    cdef Projector projector
    cdef Py_ssize_t count, context_size
    # Packed for `multiply_panels`, with a last coordinate of 1. See `slot`.
    cdef double *cloud
    cdef int64_t *panel_starts
    cdef double *zeros
    cdef int64_t updates
    cdef double *images  # for a custom model, the particles in the user's coordinates, one a row
    cdef Uniforms uniforms
    cdef double stride  # of one move, in the cloud's standard deviations

    cdef double *next_cloud
    cdef double *center
    cdef double *root  # the Cholesky factor of the cloud's covariance
    cdef double *point
    cdef double *proposal
    cdef double *nearest
    cdef double *noise
    cdef float *normals

    def __init__(self, domain, Model model not None, Py_ssize_t count, random):
        chart = domain.rounded()
        Belief.__init__(self, chart, count)
        cdef Py_ssize_t dim = self.dim
        self.model, self.count = model, count
        self.context_size = model.context_length(domain.dim)
        self.cloud = self.keep_doubles("cloud", (dim + 1) * count)
        if not is_rebuilding():  # sampling can take minutes
            rows = np.column_stack([chart.domain.sample(count, random), np.ones(count)])
            self.kept["cloud"][:] = rows.reshape(-1, BCO_PANEL, dim + 1).transpose(0, 2, 1).ravel()
        self.panel_starts, self.zeros = self.keep_ints(None, count), self.scratch(count)
        self.keep_int("updates", &self.updates)
        self.uniforms, self.projector = Uniforms(random), chart.domain._new_projector()
        self.keep_part("projector", self.projector)
        self.keep_part("uniforms", self.uniforms)
        # Together the moves smooth the cloud by Silverman's bandwidth, which shrinks as it grows.
        self.stride = (4.0 / (count * (dim + 2))) ** (1.0 / (dim + 4)) / sqrt(MOVES)

        self.next_cloud, self.root = self.scratch(dim * count), self.scratch(dim * dim)
        self.center, self.point = self.scratch(dim), self.scratch(dim)
        self.proposal, self.nearest = self.scratch(dim), self.scratch(dim)
        self.noise = self.scratch(dim)
        self.normals = <float *>self.allocate(None, dim + BCO_NORMALS_PER_STEP, np.float32)
        if not model.has_linear_score:
            self.images = self.keep_doubles("images", count * domain.dim)
            self.place_images()

    cdef int prepare(self, Ask *ask, Interval *span) except -1 nogil:
        cdef double squares
        if self.updates % CHECK_EVERY == 0:
            squares = vec.dot(self.line.masses, self.line.masses, self.count)
            if self.line.total * self.line.total < THINNEST * self.count * squares:
                self.renew()
        span.low = span.high = 0
        self.look(ask.context, span[0])
        if self.images != NULL:
            self.write_witnesses(ask.witnesses)
        return 0

    cdef int look(self, const double *context, Interval span) except -1 nogil:
        cdef double *scores = self.line.scores
        cdef Py_ssize_t i, n = self.map.dim
        if self.images != NULL:
            for i in range(self.count):
                self.model.score(self.images + i * n, n, context, self.context_size, scores + i)
            return 0
        self.pulled[self.dim] = self.pull(context)
        vec.multiply_panels(scores, self.zeros, self.cloud, self.panel_starts, self.count,
                            self.pulled, self.dim + 1)
        return 0

    cdef int absorb(self) except -1 nogil:
        self.updates += 1
        return 0  # the line's masses are the particles' own

    cdef int mean(self, double *weights) except -1 nogil:
        self.find_center()
        self.map.apply(self.center, weights)
        return 0

    cdef void write_witnesses(self, double *witnesses) noexcept nogil:
        cdef Py_ssize_t i, low = 0, high = 0, n = self.map.dim
        for i in range(self.count):
            low = i if self.line.scores[i] < self.line.scores[low] else low
            high = i if self.line.scores[i] > self.line.scores[high] else high
        memcpy(witnesses, self.images + low * n, n * sizeof(double))
        memcpy(witnesses + n, self.images + high * n, n * sizeof(double))

    cdef inline double *slot(self, Py_ssize_t particle, Py_ssize_t axis) noexcept nogil:
        cdef Py_ssize_t panel = particle // BCO_PANEL
        return self.cloud + (panel * (self.dim + 1) + axis) * BCO_PANEL + particle % BCO_PANEL

    cdef void read_particle(self, Py_ssize_t i) noexcept nogil:
        cdef Py_ssize_t j
        for j in range(self.dim):
            self.point[j] = self.slot(i, j)[0]

    cdef void place_images(self) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.count):
            self.read_particle(i)
            self.map.apply(self.point, self.images + i * self.map.dim)

    cdef void find_center(self) noexcept nogil:
        cdef Py_ssize_t i, j
        cdef double total
        for j in range(self.dim):
            total = 0
            for i in range(self.count):
                total += self.slot(i, j)[0] * self.line.masses[i]
            self.center[j] = total / self.line.total

    cdef void find_root(self) noexcept nogil:
        cdef double *spread = self.next_cloud
        cdef Py_ssize_t i, j, n = self.count
        for j in range(self.dim):
            for i in range(n):
                spread[j * n + i] = (self.slot(i, j)[0] - self.center[j]) * sqrt(
                    self.line.masses[i] / self.line.total
                )
            vec.multiply(self.root + j * self.dim, spread, n, NULL, j + 1, spread + j * n, n)
        factor_cholesky(self.root, self.dim, self.dim)

    cdef int renew(self) except -1 nogil:
        """Resample systematically, then move each copy so that the copies part."""
        cdef double step = self.line.total / self.count, left = self.uniforms.draw() * step
        cdef Py_ssize_t i, j, source = 0
        self.find_center()
        self.find_root()
        for i in range(self.count):
            while source < self.count - 1 and left >= self.line.masses[source]:
                left -= self.line.masses[source]
                source += 1
            left += step
            self.read_particle(source)
            for _ in range(MOVES):
                self.move()
            for j in range(self.dim):
                self.next_cloud[j * self.count + i] = self.point[j]
        for j in range(self.dim):
            for i in range(self.count):
                self.slot(i, j)[0] = self.next_cloud[j * self.count + i]
        memset(self.line.logs, 0, self.count * sizeof(double))
        self.line.refresh()
        if self.images != NULL:
            self.place_images()
        return 0

    cdef int move(self) except -1 nogil:
        """Liu and West's move, which keeps the mean and covariance. It is refused if it leaves."""
        cdef double keep = sqrt(1 - self.stride * self.stride)
        cdef Py_ssize_t j, dim = self.dim
        vec.normals(self.uniforms.rng, self.normals, dim // BCO_NORMALS_PER_STEP + 1)
        vec.combine(self.proposal, keep, self.point, 1 - keep, self.center, dim)
        for j in range(dim):
            self.noise[j] = self.stride * self.normals[j]
            self.proposal[j] += vec.dot(self.root + j * dim, self.noise, j + 1)
        self.projector.project(self.proposal, self.nearest)
        if vec.squared_distance(self.proposal, self.nearest, dim) < 1e-20:
            memcpy(self.point, self.nearest, dim * sizeof(double))
        return 0

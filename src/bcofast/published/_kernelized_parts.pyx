"""The parts of `KernelizedEXP3`: the one-dimensional kernel, and distributions over weights."""

cimport cython
from libc.math cimport fabs, log, sqrt
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from bcofast.core.arrays cimport copy_vector
from bcofast.core.kalman cimport Estimate, new_covariance
from bcofast.core.kernels cimport BCO_NORMALS_PER_STEP, BCO_PANEL, vec
from bcofast.core.linalg cimport factor_cholesky
from bcofast.core.models cimport Model
from bcofast.core.pseudo1d_learner cimport Ask
from bcofast.core.reach cimport Interval, Reach, new_reach
from bcofast.core.rng cimport Uniforms
from bcofast.core.state cimport is_rebuilding
from bcofast.sets._projectors cimport Projector

import numpy as np


# Bubeck, Eldan and Lee's one-dimensional kernel, on a weighted set of scores.
#
# With m the mean of q, K(·, y′) is uniform between y′ and m. If y′ is within ε of m, it is uniform
# on [m - ε, m] instead, or on its mirror image where that would leave the scores' range.

# The most that η·loss may be, so that no one round can empty or overflow the masses.
cdef double LARGEST_RATE = 30


@cython.final
cdef class Line(Stateful):
    def __init__(self, Py_ssize_t count):
        self.count = count
        self.logs = self.keep_doubles("logs", count)
        self.masses = self.keep_doubles("masses", count)
        self.block_masses = self.keep_doubles("block_masses", count // BLOCK)
        self.keep_double("total", &self.total)
        self.scores, self.kernel = self.scratch(count), self.scratch(count)
        self.ones = self.constant(np.ones(BLOCK))
        self.refresh()

    cdef void refresh(self) noexcept nogil:
        """Make the masses follow the logs."""
        vec.reweight(self.logs, self.masses, 0, self.kernel, 0, self.count)
        self.add_up()

    cdef void add_up(self) noexcept nogil:
        cdef Py_ssize_t blocks = self.count // BLOCK
        vec.multiply(self.block_masses, self.masses, BLOCK, NULL, blocks, self.ones, BLOCK)
        self.total = vec.sum(self.block_masses, blocks)

    cdef double mean(self) noexcept nogil:
        return vec.dot(self.masses, self.scores, self.count) / self.total

    cdef Py_ssize_t pick(self, double uniform) noexcept nogil:
        cdef double left = uniform * self.total
        cdef Py_ssize_t block = find(self.block_masses, self.count // BLOCK, &left)
        return block * BLOCK + find(self.masses + block * BLOCK, BLOCK, &left)

    cdef void draw(self, const double *uniforms, double epsilon, Play *play) noexcept nogil:
        """Draw from Kq, and leave K(y, ·) in `kernel`."""
        cdef double[2] ends
        vec.extremes(ends, self.scores, NULL, self.count)
        play.mean = min(max(self.mean(), ends[0]), ends[1])
        cdef double below = play.mean - ends[0], above = ends[1] - play.mean
        play.width = min(epsilon, max(below, above))
        if not play.width > 1e-150:
            play.offset = play.near = play.density = 0
            return
        cdef double window = -play.width if below >= play.width else play.width
        cdef double gap = self.scores[self.pick(uniforms[0])] - play.mean
        play.offset = uniforms[1] * (window if fabs(gap) < play.width else gap)
        play.near = 1 / play.width if 0 < play.offset / window <= 1 else 0
        play.density = self.find_kernel(play) / self.total

    cdef double find_kernel(self, const Play *play) noexcept nogil:
        """Fill `kernel`, and return its sum under the masses."""
        return vec.kernel_values(self.kernel, self.scores, self.masses, play.mean, play.offset,
                                 play.width, play.near, self.count)

    cdef void reweight(self, const Play *play, double scaled_loss, double cap) noexcept nogil:
        """Take η·loss·K(y, ·)/Kq(y) from the logs. None may rise by more than `cap`."""
        cdef double rate = -min(max(scaled_loss, -LARGEST_RATE), LARGEST_RATE) / play.density
        cdef double[2] ends
        cdef Py_ssize_t i
        vec.reweight(self.logs, self.masses, rate, self.kernel, cap, self.count)
        self.add_up()
        if not 1e-30 < self.total < 1e30:
            vec.extremes(ends, self.logs, NULL, self.count)
            for i in range(self.count):
                self.logs[i] -= ends[1]
            self.refresh()


cdef inline Py_ssize_t find(const double *masses, Py_ssize_t count, double *left) noexcept nogil:
    """The entry within which a running sum passes `left`, which becomes what remains for it."""
    cdef Py_ssize_t i = 0
    cdef double rest = left[0]
    while i < count - 1 and rest >= masses[i]:
        rest -= masses[i]
        i += 1
    left[0] = rest
    return i


def one_round(scores, masses, double epsilon, uniforms, double scaled_loss):
    """The draw, K(y, ·) and the change in the logs for one round, laid open to be checked."""
    cdef Line line = Line(len(scores))
    cdef double[2] pair = uniforms
    cdef Play play
    cdef Py_ssize_t i
    for i in range(line.count):
        line.scores[i], line.logs[i] = scores[i], log(masses[i])
    line.refresh()
    line.draw(pair, epsilon, &play)
    line.reweight(&play, scaled_loss, LARGEST_RATE)
    change = copy_vector(line.logs, line.count) - np.log(masses)
    return play, copy_vector(line.kernel, line.count), change


# The interface of a distribution over weights.

cdef class Belief(Stateful):
    def __init__(self, chart, Py_ssize_t count):
        self.map, self.dim = chart._map, chart.domain.dim
        self.line = Line(count)
        self.keep_part("line", self.line)
        self.pulled = self.scratch(self.dim + 1)

    cdef int prepare(self, Ask *ask, Interval *span) except -1 nogil:
        raise NotImplementedError

    cdef int look(self, const double *context, Interval span) except -1 nogil:
        raise NotImplementedError

    cdef int absorb(self) except -1 nogil:
        raise NotImplementedError

    cdef int mean(self, double *weights) except -1 nogil:
        raise NotImplementedError

    cdef double pull(self, const double *context) noexcept nogil:
        """A linear score is the returned number plus `pulled` @ z."""
        self.map.pull(context, self.pulled)
        return vec.dot(self.map.center, context, self.map.dim)


# A distribution over weights as a Gaussian, matched to each update's mean and covariance.
#
# An update depends on the weights only through their score. So it is made on a grid of scores, and
# lifted back as a rank-one change.

cdef enum:
    GRID = 32
cdef double TAILS = 3.5  # the grid's reach, in standard deviations
cdef double LEAST_KEPT = 0.25  # of the score's variance, by one update


@cython.final
cdef class Gaussian(Belief):
    cdef Reach reach
    cdef Estimate estimate
    # Along the latest context: the score's moments, and the grid's own.
    cdef double score, variance, grid_mean, grid_variance

    def __init__(self, domain):
        chart = domain.rounded()
        Belief.__init__(self, chart, GRID)
        covariance = new_covariance(self.dim, chart.domain._spread**2, always_full=True)
        self.estimate = Estimate(chart.domain, np.zeros(self.dim), covariance)
        self.reach = new_reach(domain)
        self.keep_part("estimate", self.estimate)
        self.keep_part("reach", self.reach)

    cdef int prepare(self, Ask *ask, Interval *span) except -1 nogil:
        self.find_moments(ask.context)
        span[0] = self.likely_scores()
        self.reach.narrow(span, ask.context, ask.length)
        self.lay_grid(span[0])
        return 0

    cdef int look(self, const double *context, Interval span) except -1 nogil:
        self.find_moments(context)
        self.lay_grid(span)
        return 0

    cdef void find_moments(self, const double *context) noexcept nogil:
        self.score = self.pull(context) + vec.dot(self.estimate.mean, self.pulled, self.dim)
        self.variance = self.estimate.covariance.aim(self.pulled)

    cdef Interval likely_scores(self) noexcept nogil:
        cdef double radius = TAILS * sqrt(self.variance)
        return Interval(self.score - radius, self.score + radius)

    cdef void lay_grid(self, Interval span) noexcept nogil:
        cdef double step = max(span.high - span.low, 0.0) / GRID, first = span.low + step / 2
        cdef double precision = 1 / self.variance if self.variance > 1e-300 else 0
        cdef double nearest = min(max(self.score, span.low), span.high) - self.score, gap
        cdef int i
        for i in range(GRID):
            self.line.scores[i] = first + i * step
            gap = self.line.scores[i] - self.score
            self.line.logs[i] = 0.5 * precision * min(nearest * nearest - gap * gap, 0.0)
        self.line.refresh()
        self.grid_mean = self.line.mean()
        self.grid_variance = self.line_variance(self.grid_mean)

    cdef double line_variance(self, double mean) noexcept nogil:
        cdef double[GRID] squares
        cdef int i
        for i in range(GRID):
            squares[i] = (self.line.scores[i] - mean) * (self.line.scores[i] - mean)
        return vec.dot(squares, self.line.masses, GRID) / self.line.total

    cdef int absorb(self) except -1 nogil:
        if not self.variance > 1e-300:
            return 0
        cdef double mean = self.line.mean()
        cdef double growth = (self.line_variance(mean) - self.grid_variance) / self.variance
        self.estimate.plan(self.pulled, mean - self.grid_mean)
        self.estimate.leap()
        self.estimate.covariance.update(self.pulled, max(1 + growth, LEAST_KEPT), 1)
        return 0

    cdef int mean(self, double *weights) except -1 nogil:
        self.map.apply(self.estimate.mean, weights)
        return 0


# A distribution over weights as a weighted cloud, which is resampled and moved as it thins.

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

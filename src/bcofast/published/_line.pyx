"""Bubeck, Eldan and Lee's one-dimensional kernel, on a weighted set of scores.

With m the mean of q, K(·, y′) is uniform between y′ and m. If y′ is within ε of m, it is uniform
on [m - ε, m] instead, or on its mirror image where that would leave the scores' range.
"""

cimport cython
from libc.math cimport fabs, log

from bcofast.core.arrays cimport copy_vector
from bcofast.core.kernels cimport vec

import numpy as np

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

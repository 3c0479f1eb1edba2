"""What is done in every round: a Kalman update, and the watch for slow and sudden change."""

cimport cython
from libc.math cimport INFINITY, fabs, isfinite, log, sqrt

from bcofast.core.kernels cimport vec
from bcofast.estimation.constants cimport tuned
from bcofast.estimation.matrices cimport clear, padded

# Each rival forgets this many times as fast as the one before.
cdef double RIVAL_RATIO = 3.5
# No rival takes a larger share of one innovation.
cdef double LARGEST_GAIN = 0.6
# Losses are calm while their range is under this share of the fitted noise.
cdef double CALM = 0.03, CALM_ROUNDS = 10
cdef double FIRST_OUTLIER_SHARE = 0.03, LEAST_OUTLIER_SHARE = 0.003


@cython.final
cdef class SlopeFilter(Stateful):
    def __init__(self, Py_ssize_t size, bint is_diagonal):
        self.size, self.stride, self.is_diagonal = size, padded(size), is_diagonal
        self.slopes = self.keep_doubles("slopes", self.stride)
        self.root = self.keep_doubles("root", self.stride * (1 if is_diagonal else self.stride))
        self.mean_offset = self.keep_doubles("mean_offset", self.stride)
        self.keep_struct("level", &self.level, sizeof(Level))
        self.centered, self.gain = self.scratch(self.stride), self.scratch(self.stride)
        self.whitened = self.scratch(self.stride)

    cdef double leading_variance(self, const double *u, Py_ssize_t count) noexcept nogil:
        """Of slopes @ u, where u is zero after its first `count` entries."""
        cdef Py_ssize_t i, n = self.size
        if self.is_diagonal:
            for i in range(n):
                self.whitened[i] = self.root[i] * u[i]
        else:
            vec.multiply(self.whitened, self.root, self.stride, NULL, n, u, count)
        return vec.dot(self.whitened, self.whitened, n)

    cdef double variance(self, const double *u) noexcept nogil:
        return self.leading_variance(u, self.size)

    cdef void draw(self, double *slopes, const double *normals) noexcept nogil:
        """Add root' @ normals, which is a draw of the slopes' error."""
        cdef Py_ssize_t i, n = self.size
        if self.is_diagonal:
            for i in range(n):
                slopes[i] += self.root[i] * normals[i]
        else:
            vec.add_rows(slopes, 1, normals, self.root, self.stride, NULL, n, self.stride)

    cdef double predict(self, const double *u) noexcept nogil:
        vec.combine(self.centered, 1, u, -1, self.mean_offset, self.size)
        return self.level.mean + vec.dot(self.slopes, self.centered, self.size)

    cdef Innovation compare(self, const double *u, double loss) noexcept nogil:
        cdef double error = loss - self.predict(u)
        return Innovation(error, self.variance(self.centered))

    cdef void update(self, Innovation innovation, double variance,
                     double forgetting) noexcept nogil:
        """Potter's update for the latest innovation, whose own noise has this variance."""
        cdef Py_ssize_t i, j, n = self.size
        cdef double rest = self.level.variance + variance, total = rest + innovation.slope_variance
        cdef double share = self.level.variance / rest, growth = 1 + forgetting / 2, weight
        cdef double shrink = growth / (total + sqrt(rest) * sqrt(total))
        cdef double *row
        cdef double *gain = self.gain
        self.level.mean += share * (innovation.error + vec.dot(self.slopes, self.centered, n))
        self.level.variance *= 1 - share
        vec.add_scaled(self.mean_offset, share, self.centered, n)
        clear(gain, self.stride)
        self.draw(gain, self.whitened)
        vec.add_scaled(self.slopes, innovation.error / total, gain, n)
        if self.is_diagonal:
            for i in range(n):
                self.root[i] *= growth * sqrt(1 - self.whitened[i] * self.whitened[i] / total)
            return
        for i in range(n):
            row, weight = self.root + i * self.stride, shrink * self.whitened[i]
            for j in range(self.stride):
                row[j] = growth * row[j] - weight * gain[j]


@cython.final
cdef class Drift(Stateful):
    def __init__(self, Py_ssize_t size):
        self.size, self.evidence = size, tuned.drift_evidence
        self.keep_struct("now", &self.now, sizeof(DriftState))
        self.differences = self.keep_doubles("differences", RIVALS * size)

    cdef void reset(self) noexcept nogil:
        clear(self.differences, RIVALS * self.size)
        clear(self.now.scores, RIVALS)

    cdef bint watch(self, SlopeFilter filter, Innovation innovation, double variance,
                    double squared_error, double memory, bint level_drifts) noexcept nogil:
        """Score the rivals after the filter's update, and return whether one has won.

        The filter took the innovation to have this `variance`, and its size is expected to be
        `squared_error`. `memory` is the rounds that the filter rests on.
        """
        cdef Py_ssize_t k, n = self.size
        cdef double leverage = innovation.slope_variance / variance, error = innovation.error
        cdef double ratio = 1, missed, share
        cdef double *difference
        # A moving optimum is likelier if it has moved before, or if the level wanders.
        cdef double needed = self.evidence * (0.7 if level_drifts else 1) / (
            1 + 0.5 * min(self.now.wins, 2.0)
        )
        # After one win, which may be luck, the memory soon grows back.
        self.now.rate /= 1 + self.now.rate / (1 + self.now.wins**2)
        self.now.wins *= 1 - 0.15 / (memory + 1)
        self.now.leverage += (leverage - self.now.leverage) * min(1.0, 4 / memory)
        for k in range(RIVALS):
            ratio *= RIVAL_RATIO
            if ratio * self.now.leverage > LARGEST_GAIN:
                break
            difference = self.differences + k * n
            missed = error - vec.dot(difference, filter.centered, n)
            self.now.scores[k] = max(
                0.0, self.now.scores[k] + (error * error - missed * missed) / (2 * squared_error)
            )
            share = ratio / (1 + (ratio - 1) * leverage)
            vec.add_scaled(difference, (share * missed - error) / variance, filter.gain, n)
            if self.now.scores[k] > needed:
                self.now.wins += 1
                self.now.rate = min(max(self.now.rate, 0.75 * ratio / memory), 0.25 / n)
                vec.add_scaled(filter.slopes, 1, difference, n)
                self.reset()
                return True
        return False


@cython.final
cdef class ChangePoints(Stateful):
    def __init__(self):
        self.keep_struct("now", &self.now, sizeof(ChangeState))
        self.starts = self.keep_ints("starts", 2)
        self.now.outlier_shares[0] = self.now.outlier_shares[1] = FIRST_OUTLIER_SHARE

    cdef void reset(self) noexcept nogil:
        clear(self.now.sums, 2)

    cdef int64_t watch(self, double error, double sd, int64_t round) noexcept nogil:
        """Returns the round at which a jump began, or -1 while there is none.

        One round is evidence only as far as an outlier is unlikely.
        """
        cdef int side
        cdef double evidence, z = error / max(sd, self.least_change())
        cdef double *sums = self.now.sums
        cdef double *shares = self.now.outlier_shares
        for side in range(2):
            evidence = tuned.clip * ((-z if side else z) - tuned.clip / 2)
            if sums[side] < 5:  # a run of outliers must not make itself look ordinary
                shares[side] += max(LEAST_OUTLIER_SHARE, 1 / (round + 1 / FIRST_OUTLIER_SHARE)) * (
                    (evidence > 2) + LEAST_OUTLIER_SHARE - shares[side]
                )
            if not sums[side]:
                if evidence <= 0:
                    continue
                self.starts[side] = round
            sums[side] = max(0.0, sums[side] + min(evidence, -log(shares[side])))
            if sums[side] > tuned.change_evidence:
                return max(self.starts[side], 0)
        return -1

    cdef bint has_crept_up(self, double level, bint is_early, double noise) noexcept nogil:
        """Whether the level has risen so far that the optimum may have left the probes behind.

        That happens where the noise is slight, and the probes therefore tiny. Each such rise must
        be twice the last, so that a steady trend costs little.
        """
        cdef ChangeState *now = &self.now
        cdef double rise = level - now.lowest
        if is_early:
            now.lowest, now.highest = level, max(now.highest, level) if now.tolerated else level
            now.tolerated = max(now.tolerated, 1e-300)
            return False
        now.lowest = min(now.lowest, level)
        if not rise > max(100 * noise, 0.05 * (now.highest - now.lowest), now.tolerated):
            return False
        now.tolerated = 2 * rise
        return True


cdef Py_ssize_t calm_since(const double *losses, Py_ssize_t first, Py_ssize_t count,
                           double noise) noexcept nogil:
    """The row at which a spell of wild losses ended, or -1. Only rows from `first` on count.

    The losses since then lie far closer together than this noise, which the spell has inflated.
    """
    cdef Py_ssize_t row, end = -1
    cdef double least = INFINITY, most = -INFINITY, loss, far = INFINITY
    cdef double calm = 0, earlier = 0, wild = 0
    for row in range(count - 1, first - 1, -1):
        loss = losses[row]
        if not isfinite(loss):
            continue
        if calm < CALM_ROUNDS:
            least, most, calm = min(least, loss), max(most, loss), calm + 1
            if most - least > CALM * noise:
                break
            far = 3 * sqrt(noise) * sqrt(most - least)
        elif not far:
            break
        elif end < 0 and fabs(loss - least) <= far:
            calm += 1
        else:
            end, earlier = max(end, row + 1), earlier + 1
            wild += fabs(loss - least) > far
            # Outliers that strike at random are unlikely to crowd into the earlier rounds.
            if wild * log(1 + calm / earlier) - log(earlier) > 0.6 * tuned.change_evidence:
                return end
    return -1

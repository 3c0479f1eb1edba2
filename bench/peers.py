"""What a user could write, or install, in place of bcofast."""

import daqp
import numba
import numpy as np
import vowpalwabbit
from loops import BOX, direction


@numba.njit(fastmath=True, error_model="numpy")
def numba_bgd(generator, lb, ub, target, alpha, delta, eta, rounds):
    """BGD on a box in one compiled loop, with the quadratic loss inlined."""
    dim = len(lb)
    y = (lb + ub) / 2
    low, high = y + (1 - alpha) * (lb - y), y + (1 - alpha) * (ub - y)
    u = np.empty(dim)
    total = 0.0
    for _ in range(rounds):
        inverse_norm = direction(generator, BOX, u)
        loss = 0.0
        for i in range(dim):
            loss += (y[i] + delta * inverse_norm * u[i] - target[i]) ** 2
        total += loss
        step = eta * loss * inverse_norm
        for i in range(dim):
            y[i] = min(max(y[i] - step * u[i], low[i]), high[i])
    return total


def numpy_bgd(generator, lb, ub, loss, alpha, delta, eta, rounds):
    """BGD on a box about the origin, a round at a time. The loss is a given number."""
    y = np.zeros(len(lb))
    low, high = (1 - alpha) * lb, (1 - alpha) * ub
    for _ in range(rounds):
        u = generator.standard_normal(len(y))
        u /= np.linalg.norm(u)
        x = y + delta * u
        y = np.clip(y - eta * loss * u, low, high)
    return x


class DaqpProjector:
    """DAQP at its fastest correct settings: unit rows, equalities eliminated, warm-started."""

    EQUALITY = 5

    def __init__(self, A_ub, b_ub, A_eq, b_eq, lb, ub):
        rows = np.vstack([A_eq, A_ub])
        lengths = np.linalg.norm(rows, axis=1).clip(1e-300)
        upper = np.r_[ub, np.r_[b_eq, b_ub] / lengths]
        lower = np.r_[lb, np.r_[b_eq, np.full(len(b_ub), -np.inf)] / lengths]
        self.kinds = np.repeat([0, self.EQUALITY, 0], [len(lb), len(b_eq), len(b_ub)]).astype("i")
        self.model = daqp.Model()
        self.model.settings = {"primal_tol": 1e-9, "eq_reduction": 1}
        dim, unit_rows = len(lb), rows / lengths[:, None]
        self.model.setup(np.eye(dim), np.zeros(dim), unit_rows, upper, lower, self.kinds.copy())

    def project(self, y):
        self.model.update(None, -y)
        x, _, status, _ = self.model.solve()
        if status < 1:
            self.model.update(f=-y, sense=self.kinds.copy())
            x = self.model.solve()[0]
        return x


@numba.njit(fastmath=True, error_model="numpy")
def numba_kernel_weights(generator, cloud, contexts, targets, epsilon, eta):
    """Kernelized exponential weights on a fixed cloud, which holds one coordinate a row."""
    dim, count = cloud.shape
    logs, masses = np.zeros(count), np.ones(count)
    scores, kernel, total = np.empty(count), np.empty(count), float(count)
    for t in range(len(contexts)):
        scores[:] = 0
        for j in range(dim):
            for i in range(count):
                scores[i] += contexts[t, j] * cloud[j, i]
        mean = 0.0
        for i in range(count):
            mean += masses[i] * scores[i]
        mean /= total
        left, drawn = generator.random() * total, 0
        while drawn < count - 1 and left >= masses[drawn]:
            left -= masses[drawn]
            drawn += 1
        gap = scores[drawn] - mean
        offset = generator.random() * (gap if abs(gap) >= epsilon else -epsilon)
        near, side = (1 / epsilon if -epsilon <= offset <= 0 else 0.0), np.sign(offset)
        density = 0.0
        for i in range(count):
            gap = side * (scores[i] - mean)
            far = 1 / max(gap, epsilon) if gap >= abs(offset) else 0.0
            kernel[i] = near if abs(gap) < epsilon else far
            density += masses[i] * kernel[i]
        rate = eta * abs(mean + offset - targets[t]) * total / density
        total = 0.0
        for i in range(count):
            if kernel[i]:
                logs[i] -= rate * kernel[i]
                masses[i] = np.exp(logs[i])
            total += masses[i]
    return masses


def numpy_kernel_weights(generator, cloud, contexts, targets, epsilon, eta):
    """The same, with each step vectorised over the particles."""
    logs = np.zeros(cloud.shape[1])
    for context, target in zip(contexts, targets, strict=True):
        masses = np.exp(logs - logs.max())
        masses /= masses.sum()
        gaps = context @ cloud
        mean = masses @ gaps
        gaps -= mean
        gap = gaps[min(masses.cumsum().searchsorted(generator.random()), len(gaps) - 1)]
        offset = generator.random() * (gap if abs(gap) >= epsilon else -epsilon)
        lengths = abs(gaps)
        far = (gaps * np.sign(offset) >= abs(offset)) / np.maximum(lengths, epsilon)
        kernel = np.where(lengths < epsilon, (-epsilon <= offset <= 0) / epsilon, far)
        logs -= eta * abs(mean + offset - target) / (masses @ kernel) * kernel
    return logs


class Cbzo:
    """Vowpal Wabbit's zeroth-order contextual bandit, from Python."""

    def __init__(self, options=""):
        self.workspace = vowpalwabbit.Workspace(f"--cbzo --quiet --noconstant {options}")
        self.coin = np.random.default_rng(0).integers(2, size=65_537).tolist()
        self.rounds = 0

    @staticmethod
    def encode(context):
        return "| " + " ".join(f"{i}:{value:.7g}" for i, value in enumerate(context))

    def ask(self, features):
        """Play one of the two spikes of the predicted density."""
        spikes = self.workspace.predict(features)
        left, right, self.density = spikes[self.coin[self.rounds % 65_537] % len(spikes)]
        self.features, self.played = features, (left + right) / 2
        self.rounds += 1
        return self.played

    def tell(self, loss):
        self.workspace.learn(f"ca {self.played}:{loss}:{self.density} {self.features}")

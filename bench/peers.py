"""What a user could write, or install, in place of bcofast."""

import daqp
import numba
import numpy as np


@numba.njit(fastmath=True)
def numba_bgd(generator, lb, ub, target, alpha, delta, eta, rounds):
    """BGD on a box in one compiled loop, with the quadratic loss inlined."""
    dim = len(lb)
    y = (lb + ub) / 2
    low, high = y + (1 - alpha) * (lb - y), y + (1 - alpha) * (ub - y)
    u = np.empty(dim)
    total = 0.0
    for _ in range(rounds):
        squared_norm = 0.0
        for i in range(dim):
            u[i] = generator.standard_normal()
            squared_norm += u[i] * u[i]
        inverse_norm = 1 / np.sqrt(squared_norm)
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

"""Regret problems for `Optimizer` that cross independent difficulties at random.

A mean loss is a convex bowl that is zero at the optimum, plus a tilt. The optimum is the
projection of a free goal onto the acceptable set, and the tilt points from that goal to it. So
neither part is negative on the set, and the least mean loss is exactly zero in every round.
"""

import argparse
import itertools
import math
import statistics
from dataclasses import dataclass
from typing import NamedTuple

import numba
import numpy as np

import bcofast as bco

SQUARE, CONE, ABSOLUTE, HINGE, QUARTIC, SOFTMAX, EXPONENTIAL, RECIPROCAL, QUEUE = range(9)
ADDED, RELATIVE, STEPPED, COUNTED, RARE = range(5)
BOWLS = dict.fromkeys(["round", "ill-conditioned", "separable", "linear", "idle"], SQUARE)
BOWLS |= {"cone": CONE, "absolute": ABSOLUTE, "newsvendor": HINGE, "quartic": QUARTIC}
BOWLS |= {"softmax": SOFTMAX, "exponential": EXPONENTIAL, "reciprocal": RECIPROCAL, "queue": QUEUE}
NOISES = dict.fromkeys(["normal", "none", "student", "spikes"], ADDED)
NOISES |= {"lognormal": RELATIVE, "bernoulli": STEPPED, "rounded": STEPPED}
NOISES |= {"poisson": COUNTED, "rare costs": RARE}
LEVELS = ["level wanders", "level cycles", "level trends", "level jumps"]
# Each factor has its first label with the given chance, and the others share the rest.
FACTORS = {
    "shape": (0.2, list(BOWLS)),
    "noise": (0.4, list(NOISES)),
    "ranges": (0.6, ["tight", "unlike", "generous"]),
    "start": (0.5, ["anywhere", "centre", "bound", "corner", "near", "wall"]),
    "region": (0.7, ["box", "one row", "rows", "simplex"]),
    "refusal": (0.82, ["none", "inf apart", "inf at optimum", "nan apart", "nan at optimum"]),
    "failures": (0.9, ["none", "random"]),
    "delay": (0.8, ["1", "4", "16"]),
    "change": (0.65, ["none", *LEVELS, "optimum drifts", "optimum jumps"]),
}


@numba.njit(cache=True, fastmath={"reassoc", "contract"}, inline="always")
def along(rows, row, x, goals, t):
    total = 0.0
    for i in range(len(x)):
        total += rows[row, i] * (x[i] - goals[t, i])
    return total


@numba.njit(cache=True, fastmath={"reassoc", "contract"}, error_model="numpy")
def bowl(kind, axes, knees, goals, t, x):
    total, peak = 0.0, 0.0
    for j in range(len(axes)):
        z = along(axes, j, x, goals, t)
        if kind == ABSOLUTE:
            total += abs(z)
        elif kind == HINGE:  # A shortage costs several times as much as a surplus.
            total += (math.sqrt(z * z + 4e-4) - 0.02) * (knees[j] if z < 0 else 1.0)
        elif kind == SOFTMAX:  # The planes sum to zero, which puts the least value at the goal.
            total = total * math.exp(peak - z) + 1 if z > peak else total + math.exp(z - peak)
            peak = max(peak, z)
        elif kind == EXPONENTIAL:  # Far up, the wall follows its tangent and cannot overflow.
            total += math.exp(min(z, 12.0)) * (1 + max(z - 12, 0.0)) - 1 - z
        elif kind == RECIPROCAL:
            ratio = (x[j] - knees[j]) / (goals[t, j] - knees[j])
            total += axes[j, j] * (ratio - 1) ** 2 / ratio
        elif kind == QUEUE:  # The spare capacity is 1 + z, and overload costs linearly.
            spare = max(1 + z, 0.05)
            total += (2 * spare - 1 - z) / spare**2 + z - 1
        else:
            total += z * z
    if kind == SOFTMAX:
        return peak + math.log(total / len(axes))
    return math.sqrt(total) if kind == CONE else total * total if kind == QUARTIC else total


@numba.njit(cache=True, error_model="numpy")
def measure(model, t, x):
    """Return the regret of `x` in round `t`, what is observed, and whether it is refused."""
    kind, noise, weight, step, risk, refusal, axes, knees, goals, tilts, fence, edge, luck = model
    if along(fence, 0, x, goals, 0) > edge:
        return 2.0, refusal, True
    regret = weight * bowl(kind, axes, knees, goals, t, x) + along(tilts, t, x, goals, t)
    level, error, uniform = luck[t, 0], luck[t, 1], luck[t, 2]
    seen = regret + level
    if noise == RARE:  # Ordinary rounds reward a move towards danger, and accidents repay it.
        z = along(fence, 1, x, goals, t)
        danger = risk * (z + math.sqrt(z * z + 1))
        regret += danger - risk * (1 + z)
        seen += step * np.floor(danger / step + uniform) - risk * (1 + z)
    elif noise == RELATIVE:
        seen *= 1 + error
        error = 0.0
    elif noise == STEPPED:  # Dithering keeps the mean. One step above every loss is Bernoulli.
        seen = step * np.floor(seen / step + uniform)
    elif noise == COUNTED:
        rate, count = seen / step, 0.0
        if not rate < 60:  # A large count is nearly normal, and a lost measurement stays NaN.
            count = np.floor(rate + math.sqrt(rate) * error + uniform)
        else:
            mass = math.exp(-rate)
            while uniform > mass > 0:
                uniform, count = uniform - mass, count + 1
                mass *= rate / count
        seen, error = step * count, 0.0
    return regret, seen + error, False


@numba.njit(cache=True, nogil=True)
def rehearse(model, x, rounds):
    """Return the regret and the observation of one point in every round."""
    found = np.empty((2, rounds))
    for t in range(rounds):
        found[0, t], found[1, t], _ = measure(model, t, x)
    return found


@numba.njit(cache=True, nogil=True)
def loop(ask, tell, state, model, lb, ub, rows, limits, x, rounds, delay):
    """Return a status and the summed regret. The status is 1 if `x` is outside the set."""
    tickets, losses, total = np.empty(delay, np.int64), np.empty(delay), 0.0
    for t in range(rounds + delay):
        slot = t % delay
        if t >= delay:
            status = tell(state, tickets[slot], losses[slot], 0)
            if status < 0:
                return status, total
        if t < rounds:
            tickets[slot] = ask(state, 0, x.ctypes.data)
            if tickets[slot] < 0:
                return tickets[slot], total
            if is_outside(lb, ub, rows, limits, x):
                return 1, total
            regret, losses[slot], _ = measure(model, t, x)
            total += regret
    return 0, total


@numba.njit(cache=True)
def is_outside(lb, ub, rows, limits, x):
    for i in range(len(x)):
        slack = 1e-10 * (ub[i] - lb[i])
        if not lb[i] - slack <= x[i] <= ub[i] + slack:
            return True
    for j in range(len(rows)):
        excess = -limits[j]
        for i in range(len(x)):
            excess += rows[j, i] * x[i]
        if excess > 1e-7:
            return True
    return False


def region(lb, ub, rows, limits, equalities):
    """The first `equalities` rows hold exactly."""
    if not len(rows):
        return bco.Box(lb, ub)
    parts = {"A_eq": rows[:equalities], "b_eq": limits[:equalities]} if equalities else {}
    if len(rows) > equalities:
        parts |= {"A_ub": rows[equalities:], "b_ub": limits[equalities:]}
    return bco.Polytope(**parts, lb=lb, ub=ub)


@dataclass
class Problem:
    """Losses are in units of the start's gap, averaged over the rounds."""

    factors: dict
    rounds: int
    open_asks: int
    start: np.ndarray
    lb: np.ndarray
    ub: np.ndarray
    rows: np.ndarray
    limits: np.ndarray
    equalities: int
    model: tuple

    def domain(self):
        return region(self.lb, self.ub, self.rows, self.limits, self.equalities)

    def measure(self, t, x):
        x = np.array(x, float)
        if not 0 <= t < self.rounds or x.shape != self.start.shape:
            raise ValueError(f"there is no round {t} with a point of shape {x.shape}")
        return measure(self.model, t, x)

    def regret(self, t, x):
        return self.measure(t, x)[0]

    def observe(self, t, x):
        return self.measure(t, x)[1]


class Outcome(NamedTuple):
    regret: float
    final: float
    is_bad: bool


def play(problem, learner):
    p, handle, x = problem, bco.Handle(learner), np.empty_like(problem.start)
    if learner.recommend().shape != x.shape:
        raise ValueError("the learner and the problem differ in dimension")
    rows = np.vstack([p.rows, -p.rows[: p.equalities]])
    walls = p.lb, p.ub, rows, np.append(p.limits, -p.limits[: p.equalities])
    view = handle.ctypes
    status, total = loop(view.ask, view.tell, view.state, p.model, *walls, x, p.rounds, p.open_asks)
    if status < 0:
        handle.check(status)
    if status or is_outside(*walls, x := learner.recommend()):
        raise ValueError(f"{x} is outside the set")
    gap, _, is_refused = p.measure(p.rounds - 1, x)
    regret, final = total / p.rounds, gap / p.regret(p.rounds - 1, p.start)
    return Outcome(regret, final, regret > 1 or final > 0.5 or is_refused)


def spread(rng, low, high, size=None):
    return np.exp(rng.uniform(np.log(low), np.log(high), size))


def draw_axes(rng, shape, used):
    """Return the linear forms that a bowl is built on."""
    dim, turn = len(used), np.linalg.qr(rng.standard_normal((len(used), len(used))))[0]
    if shape in ("round", "linear"):
        return np.eye(dim)
    if shape in ("separable", "absolute", "newsvendor", "reciprocal"):
        return np.diag(spread(rng, 0.3, 3, dim))
    if shape == "softmax":
        planes = np.vstack([turn, rng.standard_normal((dim // 2 + 1, dim)) / dim**0.5])
        return (planes - planes.mean(axis=0)) * spread(rng, 5, 30)
    if shape == "exponential":
        return -np.diag(spread(rng, 3, 12, dim))
    if shape == "queue":  # Each coordinate has its own queue, and all share one more.
        return np.vstack([np.eye(dim), rng.dirichlet(np.ones(dim))]) * spread(rng, 1.5, 4)
    ratio = spread(rng, 5, 40) if shape == "ill-conditioned" else spread(rng, 1, 3)
    return np.geomspace(1, ratio, dim)[:, None] * turn * used


def draw_level(rng, change, rounds):
    time = np.linspace(0, 1, rounds)
    level = {
        "level wanders": rng.standard_normal(rounds).cumsum(),
        "level cycles": np.cos(2 * np.pi * (spread(rng, 1.5, 10) * time + rng.random())),
        "level trends": time * rng.choice([-1, 1]),
        "level jumps": (time > rng.uniform(0.2, 0.7)) * rng.choice([-1, 1]),
    }.get(change)
    return 0 * time if level is None else (level - level.min()) / np.ptp(level)


def attempt(rng, labels, dim, rounds):
    """Draw a problem with these labels, or return None if it is not a fair one."""
    shape, noise, ranges, start, area, refusal, failures, delay, change = labels.values()
    # Everything is laid out about the unit cube, and moved into the user's units at the end.
    used = np.arange(dim) < (rng.integers(1, dim) if shape == "idle" else dim)
    is_wide = (rng.permutation(dim) < rng.integers(1, dim + 1)) & (ranges == "generous")
    low, high = np.zeros(dim), np.where(is_wide, spread(rng, 30, 1000, dim), 1.0)
    middle, equalities = np.full(dim, 0.5), int(area == "simplex")
    count = {"box": 0, "rows": rng.integers(2, 6)}.get(area, 1)
    rows = rng.uniform(-1 if area == "rows" else 0.3, 1, (count, dim)) * used
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    limits = rows @ middle + rng.uniform(-0.1, 0.2, count) + 0.12 * (area == "rows")
    if equalities:
        rows, limits, high = np.ones((1, dim)), np.array([dim / 3]), np.full(dim, max(1, dim / 3))
    domain = allowed = region(low, high, rows, limits, equalities)

    phases = rng.choice([2, 2, 3, 4]) if change == "optimum jumps" else 1
    free = rng.uniform(*((0.02, 0.4) if shape == "reciprocal" else (0.1, 0.9)), (phases + 2, dim))
    if shape == "linear":
        is_out = rng.permutation(dim) <= rng.integers(dim // 2, 2 * dim)
        side = np.where(is_wide, -1, rng.choice([-1, 1], free.shape))
        free = np.where(is_out, 0.5 + side * rng.uniform(0.7, 2, free.shape), free)
    phase = np.searchsorted(
        (np.arange(1, phases) + rng.uniform(-0.2, 0.2, phases - 1)) / phases * rounds, range(rounds)
    )
    if change == "optimum drifts":  # The goal follows a parabola.
        phase, s = np.arange(rounds), np.linspace(0, rng.uniform(0.4, 1), rounds)[:, None]
        free = (1 - s) ** 2 * free[0] + 2 * s * (1 - s) * free[1] + s**2 * free[2]
    inner = 0.85 * domain.project(rng.random(dim)) + 0.15 * domain.project(middle)
    fence, edge = np.zeros(dim), 1.0
    if refusal != "none":
        way = domain.project(free[0]) - inner
        fence = (way + 0.1 * rng.standard_normal(dim)) * used
        fence /= np.linalg.norm(fence)
        share = rng.uniform(0.6, 0.9) if "optimum" in refusal else rng.uniform(1.1, 1.5)
        edge = fence @ (inner + share * way)
        if fence @ way < 0.1 or fence @ domain.project(inner + 1e4 * fence) < edge + 0.05:
            return None
        allowed = region(low, high, np.vstack([rows, fence]), np.append(limits, edge), equalities)
    goals = np.array([allowed.project(goal) for goal in free])
    goals, tilts = goals[phase], 2 * (goals - free)[phase]

    kind, axes = BOWLS[shape], draw_axes(rng, shape, used)
    knees = -spread(rng, 0.003, 0.05, dim) if kind == RECIPROCAL else spread(rng, 3, 20, dim)
    trials = [domain.project(u) for u in rng.uniform(-0.1, 1.1, (24, dim)).clip(0, 1)]
    heights = np.array([bowl(kind, axes, knees, goals, 0, u) for u in trials])
    if np.median(heights) < 1e-6:
        return None
    weight = np.median(np.square(trials - goals[0]).sum(axis=1)) / np.median(heights)
    weight *= rng.choice([0, 0.1]) if shape == "linear" else 1
    corner = np.where(is_wide, 0, rng.integers(0, 2, dim))
    first = {
        "anywhere": inner,
        "centre": domain.project(high / 2),
        "bound": domain.project(np.where(rng.permutation(dim) <= dim // 4, corner, inner)),
        "corner": domain.project(corner),
        "near": goals[0] + rng.uniform(0.2, 0.4) * (inner - goals[0]),
        "wall": trials[np.argmax(heights + (trials - goals[0]) @ tilts[0] / (weight + 1e-9))],
    }[start]
    distance = np.linalg.norm((first - goals[0]) * used) / used.sum() ** 0.5
    if fence @ first > edge - 0.02 or distance < (0.05 if start == "near" else 0.15):
        return None

    unit, origin = rng.choice([-1.0, 1.0], dim) ** (1 - equalities), np.zeros(dim)
    if ranges == "unlike":
        unit *= spread(rng, 1e-3, 1e4, dim)
        origin = unit * rng.choice([0, 1, -30, 100], dim)
    lb, ub = np.sort([origin, origin + unit * high], axis=0)
    first, luck = np.clip(origin + unit * first, lb, ub), np.zeros((rounds, 3))
    axes, knees = (axes, origin + unit * knees) if kind == RECIPROCAL else (axes / unit, knees)
    hazard = rng.standard_normal(dim) * used
    lines = np.array([fence, spread(rng, 3, 10) * hazard / np.linalg.norm(hazard)]) / unit
    risk = spread(rng, 0.03, 0.15) * distance**2 * used.sum() * (noise == "rare costs")
    places, edge = origin + unit * goals, edge - fence @ goals[0] + 1e-9

    def model(step, gap):
        numbers = weight / gap, step, risk / gap, math.inf if "inf" in refusal else math.nan
        arrays = np.ascontiguousarray(axes), knees, places, tilts / unit / gap, lines
        return kind, NOISES[noise], *map(float, numbers), *arrays, float(edge), luck

    gaps = rehearse(model(1, 1), first, rounds)[0]
    gap, size, step = gaps.mean(), spread(rng, 0.01, 1), 1.0
    if min(gaps[-1] - 0.3 * gap, gap - 1e-4) < 0:
        return None
    normal, level = rng.standard_normal(rounds), draw_level(rng, change, rounds)
    luck[:, 0] = spread(rng, 0.05, 2) + spread(rng, 0.5, 8) * level
    luck[:, 2] = rng.random(rounds)
    if noise in ("normal", "student"):
        luck[:, 1] = size * (normal if noise == "normal" else rng.standard_t(2.5, rounds) / 2)
    elif noise == "lognormal":
        sigma = spread(rng, 0.03, 0.7)
        luck[:, 1] = np.expm1(sigma * normal - sigma**2 / 2)
    elif noise in ("spikes", "rare costs"):
        luck[:, 1], step = 0.2 * size * normal, spread(rng, 2, 15)
    elif noise == "poisson":
        luck[:, 1], step = normal, spread(rng, 0.02, 1)
    elif noise == "rounded":
        step = spread(rng, 0.03, 0.5)
    elif noise == "bernoulli":  # A convex loss is greatest at a vertex, here with no refusals.
        luck[:, 0] *= 0.2
        unfenced = (*model(1, gap)[:-2], math.inf, luck)
        vertices = map(np.array, itertools.product(*zip(lb, ub, strict=True)))
        step = 1.05 * max((rehearse(unfenced, v, rounds)[0] + luck[:, 0]).max() for v in vertices)

    # A good learner's share of regret is about dim * sigma / sqrt(rounds) in each phase.
    regrets, seen = rehearse(final := model(step, gap), first, rounds)
    sigma = np.std(seen - regrets - luck[:, 0]) + np.std(np.diff(luck[:, 0]))
    lost = rng.uniform(0.05, 0.2) * (failures == "random")
    useful = rounds * (1 - lost) / (3 if change == "optimum drifts" else phases)
    needed = max(dim * (50 if start == "near" or is_wide.any() else 12), 15 * int(delay))
    if useful < max(needed, (5 * dim * sigma) ** 2) or (noise == "bernoulli" and step > 12):
        return None
    if noise == "spikes":
        is_spike = rng.random(rounds) < spread(rng, 0.005, 0.05)
        luck[:, 1] += is_spike * spread(rng, 5, 200) * rng.exponential(size=rounds)
    luck[rng.random(rounds) < lost, 0] = math.nan
    walls = lb, ub, rows / unit, limits + rows @ (origin / unit), equalities
    return Problem(dict(labels), rounds, int(delay), first, *walls, final)


def generate(seed):
    rng = np.random.default_rng([seed, 1])  # The stream differs from that of a learner's seed.
    while True:
        labels = {
            factor: names[0 if rng.random() < plain else rng.integers(1, len(names))]
            for factor, (plain, names) in FACTORS.items()
        }
        band = rng.choice(5, p=[0.08, 0.42, 0.35, 0.1, 0.05])
        least, most = [(1, 1), (2, 4), (5, 8), (9, 16), (17, 30)][band]
        dim, has = int(rng.integers(least, most + 1)), set(labels.values())
        if (
            (dim == 1 and has & {"idle", "ill-conditioned", "one row", "rows", "simplex"})
            or ("simplex" in has and has & {"idle", "generous"})
            or ("bernoulli" in has and (dim > 6 or "generous" in has))
            or {"bernoulli", "reciprocal", "simplex"} <= has
        ):
            continue
        # The labels get many attempts, so that hard combinations are not much rarer for it.
        for _ in range(30):
            rounds = int(spread(rng, max(60, dim * (15 if rng.random() < 0.1 else 25)), 4001))
            if problem := attempt(rng, labels, dim, rounds):
                length = (
                    "short" if rounds < 60 * dim else "long" if rounds > 250 * dim else "medium"
                )
                problem.factors |= {"dimension": f"{least:02}-{most:02}", "rounds": length}
                return problem


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int, nargs="?", default=0, help="the first seed")
    parser.add_argument("stop", type=int, nargs="?", default=300, help="one past the last seed")
    arguments, groups = parser.parse_args(), {}
    for seed in range(arguments.first, arguments.stop):
        problem = generate(seed)
        outcome = play(problem, bco.Optimizer(problem.domain(), x0=problem.start, rng=seed))
        for key in [("all", ""), *problem.factors.items()]:
            groups.setdefault(key, []).append(outcome)
    print("| factor | label | count | regret | bad |\n|---|---|---|---|---|")
    for (factor, label), outcomes in sorted(groups.items()):
        mean = statistics.geometric_mean(outcome.regret for outcome in outcomes)
        bad = statistics.fmean(outcome.is_bad for outcome in outcomes)
        print(f"| {factor} | {label} | {len(outcomes)} | {mean:.3g} | {bad:.1%} |")

"""`Optimizer` and `Tuner` in format 1, which kept a quadratic model and few observations."""

import math
from typing import Any

import numpy as np

from bcofast.core.checks import Floats
from bcofast.migrations._trees import integer, stable_part, stored, vector
from bcofast.sets import Chart, ConvexSet, Simplex
from bcofast.storage.archive import Tree
from bcofast.storage.saveable import Given, array_bytes, from_tree, saved_array
from bcofast.tuning._codec import whole_line
from bcofast.tuning._grid import Grid
from bcofast.tuning._space import Space

# The layout and the rules of format 1.
PURPOSE, ERA, POINT = 0, 1, 3  # in an ask's memo
HOME_PURPOSES = (7, 8)  # such an ask played x0 itself
LEVEL, ROUNDNESS, SLOPES = 0, 1, 2  # in the model's terms
FULL_DIMENSIONS, AXES_DIMENSIONS = 16, 128  # the most for all curvatures, and for one an axis
BORDER_MEMORY = 100  # rounds
FAILURES_PER_CHECK = CHECKS = 3
LEAST_WIDTH = 2.0**-30
ON_BOUND = 1e-13

#: The most stand-in observations, and the most numbers in them.
MOST_ROWS, MOST_NUMBERS = 600, 1_000_000
#: The stand-ins' distance from the origin falls with this power of their number.
DECAY = 0.4
#: In more dimensions they start nearer, or too few rows would confuse curvature with slope.
WIDE_DIMENSIONS = 20
#: Actions may take this many times the bytes of the file's arrays, beyond `MOST_NUMBERS`.
MOST_GROWTH = 16


def optimizer_state(tree: Tree, given: Given) -> Tree:
    settings = tree["settings"]
    domain = from_tree(settings["domain"], given, ConvexSet)  # type: ignore[type-abstract]
    old = OldState(tree["state"], domain.affine_dim, domain.affine_dim)
    memos = old.memos(0)
    # A flat set's actions are longer than the points that format 1 kept.
    spare = MOST_NUMBERS + MOST_GROWTH * array_bytes(tree) // 8
    if len(memos) * domain.dim > max(spare, MOST_GROWTH * domain.dim):
        raise ValueError("the saved open asks do not fit this learner")
    chart = domain.rounded()
    x0 = domain.center if settings["x0"] is None else saved_array(settings, "x0", domain.dim)

    def actions(points: Floats) -> Floats:
        return np.asarray(np.clip(chart.backward(points), *domain._bounds))

    start = np.clip(x0, *domain._bounds)
    asks = actions(old.asked_points(memos, chart))
    asks[old.were_at_home(memos)] = start
    has_moved = old.age or old.era > 1
    recommendation = actions(old.best_guess()) if has_moved else start

    most_rows = spare // max(domain.dim, 1)
    if old.needs_stand_ins():
        points = chart.domain.project(old.origin + old.design(most_rows))
        observations = old.stand_ins(actions(points), points)
    else:
        points, losses = old.opening(most_rows)
        observations = stored(actions(points), losses)
    return stable_part(old.state, untagged(asks), recommendation, observations)


def tuner_state(tree: Tree) -> Tree:
    space = Space.from_tree(tree)
    region = space.region
    dim = region.affine_dim + sum(len(choice.values) - 1 for choice in space.choices.values())
    old = OldState(tree["state"], dim, region.affine_dim)
    state, coding = old.state, OldCoding(space, saved_array(old.state, "answered", space.size))
    memos = old.memos(space.size)

    recommendation = saved_array(tree, "start", space.size)
    if integer(state, "rounds") > integer(state, "failed") and (old.age or old.era > 1):
        is_failing = integer(state, "failures") >= FAILURES_PER_CHECK
        is_checking = 0 < integer(state, "passed_checks") < CHECKS
        recommendation = coding.trial(old.best_guess(doubts=is_failing or is_checking))

    most_rows = MOST_NUMBERS // (dim + space.size)
    if tree["history"] is not None:
        rows = vector(tree, "history", len(tree["history"])).reshape(-1, 2 + space.size)
        observations = stored(rows[:, 2:], -rows[:, 1] if tree["maximize"] else rows[:, 1])
    elif old.needs_stand_ins():
        observations = old.stand_ins(*coding.realise(old.origin, old.design(most_rows)))
    else:
        points, losses = old.opening(most_rows)
        trials = np.reshape([coding.trial(point) for point in points], (-1, space.size))
        observations = stored(trials, losses)
    asks = untagged(memos[:, POINT + 2 * dim :])
    return stable_part(old.state, asks, recommendation, observations)


def untagged(asks: Floats) -> Floats:
    """The memos of asks that belong to no confirmation."""
    return np.pad(asks, [(0, 0), (0, 1)])


class OldState:
    """A learner's state in format 1.

    It worked in the set's rounded coordinates, each divided by its width in a lens. The points
    that come out of this class have that undone. Only the first `curved` of them had curvature.
    A refusal at the wrong moment could leave NaN in its widths and points, so those are tolerated.
    """

    def __init__(self, state: Tree, dim: int, curved: int) -> None:
        self.state, self.dim, self.curved = state, dim, curved
        widths = vector(state["planner"]["projector"], "widths", dim)
        self.widths: Floats = np.where(np.isnan(widths), 1.0, widths)
        if not ((self.widths >= LEAST_WIDTH) & (self.widths <= 1)).all():
            raise ValueError("the saved 'widths' are out of range")
        self.origin = self._point(state, "center")
        # Each restart began an era, with a new model. The age counts the era's finite losses.
        self.era, self.age = integer(state, "era"), integer(state, "age")
        self.noise = float(vector(state, "noise", 1)[0])
        self.repulsion = vector(state["planner"], "repulsion", dim)
        size = SLOPES + dim
        if dim <= AXES_DIMENSIONS:
            size += dim * (dim + 1) // 2 if dim <= FULL_DIMENSIONS else dim
        self.terms = vector(state["model"], "terms", size)
        if dim <= AXES_DIMENSIONS:
            covariance = vector(state["model"], "covariance", size * ((size + 3) // 4 * 4))
            slopes = slice(SLOPES, SLOPES + dim)
            self.slope_covariance = covariance.reshape(size, -1)[slopes, slopes]
        else:  # only its diagonal was kept
            self.slope_covariance = vector(state["model"], "variances", size)[SLOPES:]

    def _point(self, part: Tree, name: str) -> Floats:
        return np.asarray(vector(part, name, self.dim) * self.widths)

    def memos(self, extra: int) -> Floats:
        """A row for each open ask. A tuner's ends with `extra` positions."""
        memos: Floats = self.state["tickets"]["memos"]
        if memos.dtype != np.float64 or memos.shape[1:] != (POINT + 2 * self.dim + extra,):
            raise ValueError("the saved open asks do not fit this learner")
        return memos

    def best_guess(self, doubts: bool = False) -> Floats:
        """The model's origin, unless a measured point was preferred to it."""
        sentry, planner = self.state["sentry"], self.state["planner"]
        is_repelled = self.repulsion @ self.repulsion > 0
        is_near_border = is_repelled and integer(planner, "fine_steps") < BORDER_MEMORY
        chosen, best = self.origin, self._point(sentry, "best")
        if doubts or is_near_border or integer(sentry, "refusals"):
            chosen = self._point(sentry, "anchor")
        if integer(planner["projector"], "axes_left") or np.isnan(chosen).any():
            chosen = best
        return np.zeros(self.dim) if np.isnan(chosen).any() else chosen

    def were_at_home(self, memos: Floats) -> Any:
        """Which asks played x0. `run` issues no tickets, so ticket 0 need not be the first ask."""
        numbers = vector(self.state["tickets"], "numbers", len(memos), np.int64)
        is_home = (memos[:, POINT : POINT + self.dim] == self._point(self.state, "home")).all(1)
        is_first = (numbers == 0) & (memos[:, ERA] == 1) & is_home
        return is_first | np.isin(memos[:, PURPOSE], HOME_PURPOSES)

    def asked_points(self, memos: Floats, chart: Chart) -> Floats:
        """A memo has the point and its offset from the origin, but not the widths of its time."""
        points, offsets = np.hsplit(memos[:, POINT:], 2)
        widths = np.where(memos[:, [ERA]] == 1, 1.0, self.widths)
        has_zoomed = vector(self.state["planner"]["projector"], "depth", 1)[0] != 0
        unsure = has_zoomed & ~np.isin(memos[:, ERA], (1, self.era))
        # Widths are powers of two, so they show in the ratio of the origins, if that moved little.
        ratios = self.origin / (points - offsets)[unsure]
        guesses = np.exp2(np.rint(np.log2(ratios.clip(LEAST_WIDTH, 1))))
        widths[unsure] = np.where(ratios > 0, guesses, self.widths)
        asked: Floats = points * widths
        asked[np.isnan(asked).any(axis=1)] = self.best_guess()
        asked[unsure] = chart.domain.project(asked[unsure])
        return asked

    def opening(self, most_rows: int) -> tuple[Floats, Floats]:
        """The era's first points and their losses, which were the only observations kept."""
        opening = self.state["opening"]
        capacity, count = len(opening["losses"]), integer(opening, "count")
        if not 0 <= count <= capacity <= MOST_ROWS:
            raise ValueError("the saved 'count' of observations is out of range")
        points = vector(opening, "points", capacity * self.dim).reshape(capacity, self.dim)
        rows = np.flatnonzero(~np.isnan(points[:count]).any(axis=1))[-max(most_rows, 1) :]
        return points[rows] * self.widths, vector(opening, "losses", capacity)[rows]

    def needs_stand_ins(self) -> bool:
        """Whether there is a usable model that has learnt from more than the opening."""
        has_model = self.dim > 0 and vector(self.state, "slope", 1)[0] != 0
        parts = self.origin, self.terms, self.slope_covariance, self.repulsion, self.noise
        is_finite = all(np.isfinite(part).all() for part in parts)
        return bool(has_model and is_finite and self.age > len(self.opening(MOST_ROWS)[1]) + 1)

    def design(self, most_rows: int) -> Floats:
        """Offsets from the origin, each of which is to be measured twice.

        They start as wide as the trust region and shrink, as a run's probes do, so that they show
        the curvature. They are never narrower than the slopes' covariance calls for.
        """
        n = max(min(self.age, MOST_ROWS, most_rows) // 2, 1)
        variances, axes = self.slope_covariance, None
        if variances.ndim == 2:
            variances, axes = np.linalg.eigh(variances)
        widest = saved_array(self.state["prober"], "radius", 1)[0] / math.sqrt(self.dim)
        spreads = self.noise / np.sqrt(2 * n * variances.clip(1e-300))
        first = widest * min(1, math.sqrt(WIDE_DIMENSIONS / self.dim))
        early = first / (1 + np.arange(n)[:, None] / (self.dim + 1)) ** DECAY
        offsets = np.random.default_rng(0).standard_normal((n, self.dim))
        offsets *= np.maximum(early, np.minimum(spreads, widest))
        if axes is not None:
            offsets = offsets @ axes.T
        # A finite loss on the side that gave refusals would hide the border.
        offsets[offsets @ self.repulsion > 0] *= -1
        return np.asarray(offsets * self.widths)

    def predict(self, points: Floats) -> Floats:
        u, d = (points - self.origin) / self.widths, self.dim
        squares = 0.5 * u[:, : self.curved] ** 2
        losses = self.terms[LEVEL] + u @ self.terms[SLOPES : SLOPES + d]
        losses += self.terms[ROUNDNESS] * squares.sum(axis=1)
        if d <= AXES_DIMENSIONS:
            losses += squares @ self.terms[SLOPES + d :][: self.curved]
        if d <= FULL_DIMENSIONS:
            i, j = np.tril_indices(d, -1)
            losses += (u[:, i] * u[:, j] * (j < self.curved)) @ self.terms[SLOPES + 2 * d :]
        return np.asarray(losses)

    def stand_ins(self, actions: Floats, points: Floats) -> Tree:
        """Each point twice, one noise above the model and one below, which biases no fit."""
        signs = np.random.default_rng(1).choice([-1.0, 1.0], (len(points), 1)) * [1, -1]
        losses = (self.predict(points)[:, None] + self.noise * signs).ravel()
        return stored(actions.repeat(2, axis=0), losses, inferred=len(losses))


class OldCoding:
    """A tuner's coordinates in format 1: the rounded region, and a simplex for each choice."""

    def __init__(self, space: Space, fallback: Floats) -> None:
        self.space, self.fallback = space, fallback[: len(space.ranges)]
        self.grid = Grid(space.program, space.inner_position(space.region))
        self.chart = space.region.rounded()
        sizes = [len(choice.values) for choice in space.choices.values()]
        self.simplices = [Simplex(size)._similar_chart(math.sqrt(2)) for size in sizes]
        self.cuts = np.cumsum([space.region.affine_dim, *(size - 1 for size in sizes)])[:-1]
        self.lines = [whole_line(each) for each in space.ranges.values()]
        self.lb, self.ub = space.coordinates(space.program.lb), space.coordinates(space.program.ub)

    def positions(self, coordinates: Floats) -> Floats:
        """Those of the numeric parameters, not yet rounded."""
        found, near = coordinates.clip(self.lb, self.ub), ON_BOUND * (self.ub - self.lb)
        for j in np.flatnonzero(self.space.is_log):
            origin, step, divisor = self.lines[j]
            # NumPy's exp may differ from the C library's in the last bit.
            found[j] = (math.exp(found[j]) * divisor - origin) / step
        found = np.where(coordinates < self.ub - near, found, self.space.program.ub)
        return np.where(coordinates > self.lb + near, found, self.space.program.lb)

    def settle(self, coordinates: Floats) -> Floats:
        """The nearest allowed positions of the numeric parameters."""
        found = self.grid.nearest(self.positions(coordinates))
        return self.fallback if found is None else found

    def trial(self, point: Floats) -> Floats:
        """The allowed positions that are nearest to a point."""
        numbers, *choices = np.split(point, self.cuts)
        indices = [s.backward(z).argmax() for s, z in zip(self.simplices, choices, strict=True)]
        return np.concatenate([self.settle(self.chart.backward(numbers)), indices])

    def realise(self, origin: Floats, offsets: Floats) -> tuple[Floats, Floats]:
        """A design's positions and points, with the numbers left off their grid."""
        n, random = len(offsets), np.random.default_rng(2)
        centers, steps = np.split(origin, self.cuts), np.split(offsets, self.cuts, axis=1)
        points = [self.chart.domain.project(centers[0] + steps[0])]
        positions = [np.array([self.positions(x) for x in self.chart.backward(points[0])])]
        for simplex, center, step in zip(self.simplices, centers[1:], steps[1:], strict=True):
            # A value that is taken at a low rate gives its indicator about that variance.
            shares = simplex.backward(center)
            rates = np.maximum(shares, ((simplex.backward(center + step) - shares) ** 2).mean(0))
            ends = np.cumsum(rates.clip(1 / n))
            indices = np.searchsorted(ends[:-1], ends[-1] * (random.permutation(n) + 0.5) / n)
            points.append(simplex.forward(indices[:, None] == np.arange(len(rates))))
            positions.append(indices[:, None].astype(float))
        return np.hstack(positions), np.hstack(points)

"""The coordinates in which `Optimizer` models a set."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bcofast.core.checks import Floats
from bcofast.sets import Chart, ConvexSet
from bcofast.sets._geometry import coordinate_ranges
from bcofast.sets._maps import AffineMap, AxisMap
from bcofast.sets.base import ROUNDING
from bcofast.sets.polytope import axis_chart

#: The largest polyhedron whose constraints the planner handles one by one.
MOST_COORDINATES, MOST_ROWS = 32, 256
#: A set that is thinner than this across the user's axes is rounded first.
THINNEST = 1 / 30
#: The length of an open coordinate's axis, in hints.
OPEN_RANGE = 32
#: A range below this share of its coordinate's size is rounding error.
FIXED = 1e-12


@dataclass(frozen=True)
class Frame:
    """`map` takes the model's coordinates z to the user's. The set spans about 1 on each axis.

    The axes are the user's own where that is possible, because losses tend to follow them. The set
    is then lb ≤ z ≤ ub and low ≤ rows @ z ≤ high. Otherwise `rows` is None, and the axes are those
    of `chart`, whose coordinates are `unit` * z. A box needs no chart.

    An unbounded set always has the user's axes. It has no end along those that `is_open` marks.
    """

    map: AffineMap
    lb: Floats
    ub: Floats
    rows: Floats | None
    low: Floats
    high: Floats
    chart: Chart | None
    is_open: NDArray[np.bool_]
    unit: float = 1.0

    @property
    def hints(self) -> Floats:
        """The scale that the start suggests on each open axis, and zero on the others."""
        return self.is_open / OPEN_RANGE


def frame_of(domain: ConvexSet, start: Floats, units: Floats | None = None) -> Frame:
    """`units` has a hint for each of the user's coordinates, or NaN for that of `start_hints`."""
    if not domain.is_bounded:
        return _open_frame(domain, start, units)
    given, none = domain._inequalities, np.zeros(0)
    if given is not None and not len(given.rows):
        map = AxisMap(start, given.ub - given.lb)
        lb, ub = map.forward(np.array([given.lb, given.ub]))
        return Frame(map, lb, ub, np.zeros((0, len(lb))), none, none, None, np.zeros(len(lb), bool))
    chart, k = domain.rounded(), domain.affine_dim
    if given is not None and k and domain.dim <= MOST_COORDINATES and len(given.rows) <= MOST_ROWS:
        axes = chart.backward(np.eye(k)) - domain.center
        ranges = coordinate_ranges(axes, given.ub - given.lb)
        free = ranges > FIXED * abs(domain.center)
        sizes = np.linalg.svd(axes[:, free] / ranges[free], compute_uv=False)
        if len(sizes) == k and sizes[-1] > THINNEST * sizes[0]:
            lb, ub = ((end - start)[free] / ranges[free] for end in (given.lb, given.ub))
            low, high = (side - given.rows @ start for side in (given.low, given.high))
            rows = given.rows[:, free] * ranges[free]
            map = AxisMap(start, ranges * free)
            return Frame(map, lb, ub, rows, low, high, chart, np.zeros(len(lb), bool))
    # A uniform point's deviation is that of a range of this length.
    unit, ends = math.sqrt(12) * chart.domain._spread or 1.0, np.full(k, np.inf)
    return Frame(
        chart._map.scaled(unit), -ends, ends, None, none, none, chart, np.zeros(k, bool), unit
    )


def start_hints(start: Floats, lb: Floats, ub: Floats) -> Floats:
    """The scale that a start suggests: its distance from the bound, or else its size, or else 1."""
    room, size = np.minimum(start - lb, ub - start), abs(start)
    return np.where((ROUNDING * size < room) & (room < np.inf), room, np.where(size > 0, size, 1))


def _open_frame(domain: ConvexSet, start: Floats, units: Floats | None) -> Frame:
    given, ranges = domain._inequalities, domain._ranges
    assert given is not None
    hints, is_open = start_hints(start, given.lb, given.ub), np.isinf(ranges)
    if units is not None:
        hints = np.where(np.isnan(units), hints, units)
    if len(given.rows):
        ranges = np.where(ranges > FIXED * abs(start), ranges, 0)
    ranges = np.where(is_open, OPEN_RANGE * hints, ranges)
    free = ranges > 0
    local, lengths = given.on_axes(free, start), ranges[free]
    chart = axis_chart(given, start, ranges) if len(local.rows) else None
    lb, ub, rows = local.lb / lengths, local.ub / lengths, local.rows * lengths
    return Frame(AxisMap(start, ranges), lb, ub, rows, local.low, local.high, chart, is_open[free])

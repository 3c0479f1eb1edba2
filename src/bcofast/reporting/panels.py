"""What a report's plots show. `figure` draws it with matplotlib, and `page` as SVG."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bcofast.core.checks import Floats
from bcofast.reporting.effects import Effect
from bcofast.reporting.evidence import Evidence, Table
from bcofast.reporting.surface import Surface
from bcofast.reporting.terms import Terms
from bcofast.reporting.wording import printable

MOST_PARAMETERS, MOST_DOTS, MOST_LABELS = 6, 1_500, 12
DOT_COLOR, LINE_COLOR, START_COLOR = "#8a94a0", "#1f66b0", "#d9730d"
KEY = "Orange is the start, and blue the recommendation. Bands are 95% intervals."


class Scale(NamedTuple):
    """One axis of a plot. `labels` name the whole numbers from 0."""

    title: str
    is_log: bool = False
    labels: tuple[str, ...] = ()


@dataclass(frozen=True)
class Panel:
    """Each series has a row for x and one for y. `band` has two for y: its low and high edges."""

    title: str
    x: Scale
    y: Scale
    dots: Floats
    starts: Floats
    line: Floats
    band: Floats

    @property
    def is_joined(self) -> bool:
        """Nothing lies between a choice's values, so those get bars in place of a line."""
        return not self.x.labels and self.line.shape[1] > 1


def panels_of(
    evidence: Evidence,
    terms: Terms,
    timeline: Table,
    surface: Surface | None,
    effects: list[Effect],
    shares: Floats,
) -> tuple[list[Panel], ...]:
    """Rows of panels: the losses, and then the path and effect of each main parameter."""
    table = terms.history() or timeline
    is_start = evidence.is_start(table.actions)
    stride = len(table) // MOST_DOTS + 1
    dots, starts = table[::stride], table[is_start][:: is_start.sum() // MOST_DOTS + 1]
    none, no_band = np.zeros((2, 0)), np.zeros((3, 0))
    loss, rounds = "loss" if terms.sign > 0 else "reward", Scale("round")
    level = none
    if surface:
        # A loaded learner may number its rounds afresh, so the clocks are matched at their ends.
        times = surface.rounds.times + 1 + table.times[-1] - timeline.times[-1]
        level = _series(times, terms.sign * surface.level())
    seen = (_series(each.times + 1, terms.sign * each.losses) for each in (dots, starts))
    title = f"Each {loss}, and the recommendation's estimated level"
    rows = [[Panel(title, rounds, Scale(loss), next(seen), next(seen), level, no_band)]]
    for j in np.argsort(-shares, kind="stable")[:MOST_PARAMETERS].tolist():
        axis = terms.axes[j]
        labels = tuple(printable(label, 14) for label in axis.labels)
        name, scale = printable(axis.name, 40), Scale("", axis.is_log, labels)
        start, best = terms.values(j, np.array([evidence.start[j], evidence.best[j]]))
        path, marked = (
            _series(e.times + 1, terms.values(j, e.actions[:, j])) for e in (dots, starts)
        )
        line = np.array([[1, max(table.times[-1:].sum() + 1, 2)], [best, best]])
        rows.append([Panel(f"{name}: values tried", rounds, scale, path, marked, line, no_band)])
        if effects:
            values, mean = terms.values(j, effects[j].coordinates), terms.sign * effects[j].mean
            margin = 2 * effects[j].deviation
            marked = np.array([[start], [np.interp(start, values, mean)]])
            line, band = np.array([values, mean]), np.array([values, mean - margin, mean + margin])
            title, change = f"{name}: effect ({shares[j]:.0%})", Scale(f"change in {loss}")
            rows[-1].append(Panel(title, scale, change, none, marked, line, band))
    return tuple(rows)


def _series(x: Floats, y: Floats) -> Floats:
    return np.array([x, y])[:, np.isfinite(y)]

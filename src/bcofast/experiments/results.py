"""What a sweep gives back."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from bcofast.core.checks import Floats
from bcofast.experiments._statistics import mean_interval, slope_interval
from bcofast.experiments.table import Table
from bcofast.storage.files import FilePath

if TYPE_CHECKING:
    from matplotlib.axes import Axes

type Size = Literal["rounds", "dim", "aspect"]

#: The columns that name a cell, other than its seed.
SETTING = ("learner", "problem", "dim", "aspect", "rounds")


def held_fixed(by: Size) -> tuple[str, ...]:
    """The columns that name a series along `by`. A set's dimension and aspect change together."""
    if by not in ("rounds", "dim", "aspect"):
        raise ValueError(f'by must be "rounds", "dim" or "aspect", not {by!r}')
    return SETTING[:4] if by == "rounds" else ("learner", "problem", "rounds")


@dataclass(frozen=True, eq=False, repr=False)
class Sweep:
    """The outcome of `sweep`. Printing it shows the summary.

    Attributes
    ----------
    table : Table
        A row for each run: learner, problem, dim (the set's own), aspect (its R/r), rounds, seed,
        regret, bound (the theorem's), and error, which is empty unless the run failed.
    curves : list of ndarray
        For each row, pairs of the rounds played and the regret so far; none if it failed.
    """

    table: Table
    curves: list[Floats]

    @property
    def failures(self) -> Table:
        """The rows of the runs that failed."""
        return Table(row for row in self.table if row["error"])

    def summary(self) -> Table:
        """Mean regret over the seeds that did not fail, with its 95% interval from low to high."""
        found = Table()
        for setting, rows in self.table.groups(*SETTING).items():
            good = Table(row for row in rows if not row["error"])
            mean, low, high = map(float, mean_interval(good.column("regret") or [math.nan]))
            counts = {"seeds": len(good), "failed": len(rows) - len(good)}
            bound = max(good.column("bound"), default=math.nan)
            figures = {"mean": mean, "low": low, "high": high, "bound": bound}
            found.append(dict(zip(SETTING, setting, strict=True)) | counts | figures)
        return found

    def slopes(self, by: Size = "rounds") -> Table:
        """The slope of log mean regret against log `by`, with its 95% interval from low to high.

        A series with one size has no row. A seed that failed at any size is left out. Where a
        mean is not positive, the slope is NaN.

        Parameters
        ----------
        by : {"rounds", "dim", "aspect"}
        """
        found, fixed = Table(), held_fixed(by)
        for series, rows in self.table.groups(*fixed).items():
            seeds = list(rows.groups("seed").values())
            sizes = seeds[0].column(by)
            if len(set(sizes)) > 1:
                regrets = [run.column("regret") for run in seeds if not any(run.column("error"))]
                slope, low, high = slope_interval(sizes, regrets or [[math.nan] * len(sizes)])
                figures: dict[str, Any] = {"by": by, "slope": slope, "low": low, "high": high}
                found.append(dict(zip(fixed, series, strict=True)) | figures)
        if not found:
            raise ValueError(f"a slope needs several values of {by} for one learner and problem")
        return found

    def to_csv(self, path: FilePath) -> None:
        """Write `table`.

        Parameters
        ----------
        path : str or path-like
        """
        self.table.to_csv(path)

    def plot(self, ax: Axes | None = None) -> Axes:
        """`plot_scaling` if there are several horizons, and otherwise `plot_regret`.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
        """
        from bcofast.experiments import plots

        if len(set(self.table.column("rounds"))) > 1:
            return plots.plot_scaling(self, ax=ax)
        return plots.plot_regret(self, ax=ax)

    def __repr__(self) -> str:
        return repr(self.summary())

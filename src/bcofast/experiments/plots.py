"""Plots, which need matplotlib. Each draws on `ax`, or on a new figure, and returns the axes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from bcofast._plotting import axes_or_new, plain_text
from bcofast.core.checks import Floats
from bcofast.experiments._statistics import mean_interval
from bcofast.experiments.table import Table
from bcofast.running import Result
from bcofast.sets import ConvexSet

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from bcofast.experiments.results import Size, Sweep

MOST_TICKS = 10
MOST_INSIDE = 8  # series in a legend that lies over the plot
COLORS = 10  # in matplotlib's cycle
MARKERS = "s^DvPX*<>"  # one for each further turn of the colours
AXIS_NAMES = {"rounds": "horizon T", "dim": "dimension d", "aspect": "outer over inner radius, R/r"}
FORMATS = {"dim": "d = {}", "aspect": "R/r = {:g}", "rounds": "T = {:,}"}


def plot_regret(result: Sweep, *, ax: Axes | None = None, bounds: bool = True) -> Axes:
    """Mean regret through each run, with a 95% band.

    Parameters
    ----------
    result : Sweep
    ax : matplotlib.axes.Axes, optional
    bounds : bool
        Whether to mark each theorem's bound, which is for the end of the run.
    """
    ax, pairs = axes_or_new(ax), zip(result.table, result.curves, strict=True)
    good = Table(row | {"curve": curve} for row, curve in pairs if not row["error"])
    ends, has_bounds = [], False
    for label, rows in _series(good, ("learner", "problem", "dim", "aspect", "rounds")):
        curves = np.array(rows.column("curve"))
        mean, low, high = mean_interval(curves[:, :, 1])
        color = _band(ax, curves[0, :, 0], mean, low, high, label=label)
        bound, horizon = max(rows.column("bound")), rows[0]["rounds"]
        if bounds and bound < np.inf:
            has_bounds = True
            ax.plot([max(1, horizon / 3), horizon], [bound, bound], "--", color=color)
        ends.append(mean[-1])
    return _finish(ax, "round", ends, has_bounds)


def plot_scaling(
    result: Sweep, by: Size = "rounds", *, ax: Axes | None = None, bounds: bool = True
) -> Axes:
    """Mean final regret against a size, with a 95% band and the fitted slope.

    Parameters
    ----------
    result : Sweep
    by : {"rounds", "dim", "aspect"}
    ax : matplotlib.axes.Axes, optional
    bounds : bool
        Whether to draw the theorems' bounds.
    """
    slopes, summary = result.slopes(by), result.summary()
    fixed = tuple(slopes[0])[: list(slopes[0]).index("by")]
    ax, fits, has_bounds = axes_or_new(ax), slopes.groups(*fixed), False
    for label, rows in _series(summary, fixed):
        rows.sort(key=lambda row: row[by])
        sizes, mean, low, high, bound = (
            np.array(rows.column(name), float) for name in (by, "mean", "low", "high", "bound")
        )
        if not np.isfinite(mean).any():
            continue
        for fit in fits.get(tuple(rows[0][name] for name in fixed), []):
            label += f": slope {fit['slope']:.2f}" if np.isfinite(fit["slope"]) else ""
        color = _band(ax, sizes, mean, low, high, label=label, marker="o")
        if bounds and np.isfinite(bound).any():
            has_bounds = True
            ax.plot(sizes, bound, "--", color=color, linewidth=1)
    _finish(ax, AXIS_NAMES[by], summary.column("mean"), has_bounds)
    ticks = sorted(set(summary.column(by)))
    # Within a decade matplotlib labels the minor ticks too, and they collide.
    if len(ticks) <= MOST_TICKS and (by == "dim" or ticks[-1] <= 10 * ticks[0]):
        ax.set_xticks(ticks, [f"{tick:,g}" for tick in ticks])
        ax.set_xticks([], minor=True)
    return ax


def plot_path(
    result: Result, domain: ConvexSet, *, best: Floats | None = None, ax: Axes | None = None
) -> Axes:
    """The points of a run's trace, over the outline of a two-dimensional set.

    Parameters
    ----------
    result : Result
    domain : ConvexSet
        A flat one, such as ``Simplex(3)``, is drawn within its own plane.
    best : array_like, optional
        A point to mark.
    ax : matplotlib.axes.Axes, optional
    """
    if 2 not in (domain.dim, domain.affine_dim) or result.trace.x.shape[1:] != (domain.dim,):
        raise ValueError("a path needs a two-dimensional set, and a run that played its points")
    ax, chart, angles = axes_or_new(ax), domain.rounded(), np.linspace(0, 2 * np.pi, 721)

    def flat(x: Any) -> Floats:
        points = np.atleast_2d(x)
        return (points if domain.dim == 2 else domain._rigid_chart.forward(points)).T

    rays = np.column_stack([np.cos(angles), np.sin(angles)])[:, : domain.affine_dim]
    outline = chart.backward(chart.domain.project(1e3 * chart.domain.outer_radius * rays))
    ax.fill(*flat(outline), facecolor="0.95", edgecolor="0.3")
    across, up = flat(result.trace.x)
    dots = ax.scatter(across, up, c=result.trace.t + 1, norm="log", s=10, zorder=2)
    ax.figure.colorbar(dots, ax=ax, label="round")
    ax.plot(*flat(result.x), "rx", markersize=9, label="recommended")
    if best is not None:
        ax.plot(*flat(best), "k*", markersize=12, fillstyle="none", label="best")
    names = ("x[0]", "x[1]") if domain.dim == 2 else ("within the set's plane", "")
    ax.set(xlabel=names[0], ylabel=names[1], aspect="auto" if domain.dim == 2 else "equal")
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
    return ax


def _series(table: Table, columns: tuple[str, ...]) -> Iterator[tuple[str, Table]]:
    """Each group of rows, labelled by the columns in which the groups differ."""
    varying = [name for name in columns if len(set(table.column(name))) > 1]
    if "dim" in varying and len(table.groups("problem", "dim")) == len(
        table.groups("problem", "dim", "aspect")
    ):
        varying = [name for name in varying if name != "aspect"]
    for rows in table.groups(*columns).values():
        words = (FORMATS.get(name, "{}").format(rows[0][name]) for name in varying or ["learner"])
        yield plain_text(", ".join(words)), rows


def _band(ax: Axes, x: Floats, mean: Floats, low: Floats, high: Floats, **style: Any) -> Any:
    if turn := len(ax.collections) // COLORS:
        style |= {"marker": MARKERS[(turn - 1) % len(MARKERS)], "markevery": len(x) // 8 + 1}
    (line,) = ax.plot(x, mean, markersize=4, **style)
    ax.fill_between(x, low, high, color=line.get_color(), alpha=0.2, linewidth=0)
    return line.get_color()


def _finish(ax: Axes, xlabel: str, ends: list[float], has_bounds: bool) -> Axes:
    if not np.isfinite(ends).any():
        raise ValueError("there is nothing to plot: every run failed")
    if has_bounds:
        ax.plot([], [], "--", color="0.4", linewidth=1, label="the theorems' bounds")
    # Against a moving optimum, regret can be negative.
    ax.set(xscale="log", xlabel=xlabel, ylabel="regret")
    ax.set_yscale("log" if np.nanmin(ends) > 0 else "symlog")
    ax.autoscale(axis="y")
    if len(ax.collections) > MOST_INSIDE:
        ax.legend(fontsize="small", loc="upper left", bbox_to_anchor=(1, 1))
    else:
        ax.legend(fontsize="small")
    return ax

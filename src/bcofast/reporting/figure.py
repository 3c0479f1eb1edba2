"""A report's panels, drawn by matplotlib."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from bcofast._plotting import plain_text
from bcofast.core.checks import optional
from bcofast.reporting.panels import DOT_COLOR, KEY, LINE_COLOR, MOST_LABELS, START_COLOR, Panel

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def draw(rows: Sequence[list[Panel]]) -> Figure:
    size = 9, 1 + 2.1 * len(rows)
    figure: Figure = optional("matplotlib.pyplot", "plot").figure(
        figsize=size, layout="constrained"
    )
    grid = figure.add_gridspec(len(rows), 2, height_ratios=[1.4] + [1] * (len(rows) - 1))
    for i, row in enumerate(rows):
        for j, panel in enumerate(row):
            _draw_panel(figure.add_subplot(grid[i, j] if len(row) > 1 else grid[i, :]), panel)
    figure.supxlabel(KEY, fontsize="small")
    return figure


def _draw_panel(ax: Axes, panel: Panel) -> None:
    ax.plot(*panel.dots, ".", color=DOT_COLOR, markersize=3)
    if panel.is_joined:
        ax.fill_between(*panel.band, color=LINE_COLOR, alpha=0.2, linewidth=0)
    else:
        ax.vlines(*panel.band, color=LINE_COLOR, alpha=0.3, linewidth=6)
    ax.plot(*panel.line, "-" if panel.is_joined else "o", color=LINE_COLOR)
    ax.plot(*panel.starts, "o", color=START_COLOR, markersize=4)
    ax.set_title(plain_text(panel.title), loc="left", fontsize="medium")
    ax.spines[["top", "right"]].set_visible(False)
    for name, axis, scale in ("x", ax.xaxis, panel.x), ("y", ax.yaxis, panel.y):
        axis.set_label_text(scale.title)
        if scale.is_log:
            ax.set(**{f"{name}scale": "log"})
        if 0 < len(scale.labels) <= MOST_LABELS:
            axis.set_ticks(range(len(scale.labels)), [plain_text(text) for text in scale.labels])

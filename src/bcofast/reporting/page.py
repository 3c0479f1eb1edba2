"""A report as one HTML page, with its panels as inline SVG. All text goes through `escape`."""

from __future__ import annotations

import math
from collections.abc import Iterable
from html import escape
from typing import TYPE_CHECKING

import numpy as np

from bcofast.core.checks import Floats
from bcofast.reporting.panels import (
    DOT_COLOR,
    KEY,
    LINE_COLOR,
    MOST_LABELS,
    START_COLOR,
    Panel,
    Scale,
)
from bcofast.reporting.wording import findings, parameter_rows
from bcofast.storage.files import FilePath, write_atomically

if TYPE_CHECKING:
    from bcofast.reporting.report import Report

WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM = 900, 210, 92, 20, 28, 40
HEAD = f"""<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Tuning report</title>
<style>
body {{ font: 16px/1.5 system-ui, sans-serif; color: #1c232b; background: #fff;
  max-width: {WIDTH}px; margin: 2em auto; padding: 0 1em; overflow-wrap: anywhere }}
h1 {{ font-size: 1.35em }} p {{ margin: .3em 0 }}
table {{ border-collapse: collapse; margin: 1.5em 0 }}
th, td {{ text-align: left; padding: .2em 1.5em .2em 0; border-bottom: 1px solid #dde1e6 }}
.row {{ display: flex; flex-wrap: wrap }} svg {{ flex: 1 1 340px; font-size: 12px }}
path {{ fill: none; stroke-linecap: round; stroke-linejoin: round }}
.title {{ font-size: 14px; font-weight: 600 }} .grid {{ stroke: #e8ebee }}
.dots {{ stroke: {DOT_COLOR}; stroke-width: 3 }}
.starts {{ stroke: {START_COLOR}; stroke-width: 7 }}
.line {{ stroke: {LINE_COLOR}; stroke-width: 2 }}
.points {{ stroke: {LINE_COLOR}; stroke-width: 9 }}
.band {{ fill: {LINE_COLOR}; opacity: .2 }}
.bars {{ stroke: {LINE_COLOR}; stroke-width: 9; stroke-linecap: butt; opacity: .3 }}
</style></head><body>"""


def write_page(report: Report, path: FilePath) -> None:
    verdict, *others = map(escape, findings(report))
    parts = [HEAD, f"<h1>{verdict}</h1>", *(f"<p>{line}</p>" for line in others), "<table>"]
    parts.append(_row("th", ["parameter", "start", "recommended", "importance"]))
    parts += [*(_row("td", cells) for cells in parameter_rows(report)), "</table>"]
    for row in report._panels:
        parts += ['<div class="row">', *(_svg(panel, WIDTH // len(row)) for panel in row), "</div>"]
    parts.append(f"<p>{KEY}</p></body></html>\n")
    write_atomically(path, ["\n".join(parts).encode()])


def _row(tag: str, cells: Iterable[str]) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"


class _Ruler:
    """Maps values to the pixels from `first` to `last`."""

    def __init__(self, scale: Scale, values: Floats, first: float, last: float) -> None:
        self.scale, self.pixels = scale, (first, last)
        values = self._warped(values) if len(values) else np.zeros(1)
        low, high = float(values.min()), float(values.max())
        if scale.labels:
            low, high = -0.3, len(scale.labels) - 0.7
        margin = max(0.04 * (high - low), 1e-9 * abs(high)) if high > low else abs(high) / 10 or 1
        self.low, self.high = low - margin, high + margin

    def _warped(self, values: Floats) -> Floats:
        return np.log10(values) if self.scale.is_log else values

    def __call__(self, values: Floats) -> Floats:
        return np.asarray(np.interp(self._warped(values), (self.low, self.high), self.pixels))

    def ticks(self) -> list[tuple[float, str]]:
        """Round values, as pixels and text."""
        labels = list(self.scale.labels)
        values = np.arange(float(len(labels)))
        if not 0 < len(labels) <= MOST_LABELS:
            if self.scale.is_log and self.high - self.low > 2:
                stride = math.ceil((self.high - self.low) / 5)
                values = 10.0 ** np.arange(math.ceil(self.low), self.high, stride)
            elif self.scale.is_log and self.high - self.low > 1:
                powers = 10.0 ** np.arange(math.floor(self.low), self.high)
                values = np.outer(powers, [1, 3]).ravel()
                values = values[(10**self.low < values) & (values < 10**self.high)]
            elif self.scale.is_log:
                values = _round_values(10**self.low, 10**self.high)
            else:
                values = _round_values(self.low, self.high)
            labels = [f"{value:.10g}" for value in values]
        return list(zip(self(values).tolist(), labels, strict=True))


def _round_values(low: float, high: float) -> Floats:
    least = max((high - low) / 5, 1e-300)
    power = 10.0 ** math.floor(math.log10(least))
    step = next(power * factor for factor in (1, 2, 5, 10, 20) if power * factor >= least)
    return np.asarray(step * np.arange(math.ceil(low / step), math.floor(high / step) + 1), float)


def _svg(panel: Panel, width: int) -> str:
    series = np.hstack([panel.dots, panel.starts, panel.line, panel.band[:2], panel.band[::2]])
    right, bottom = width - RIGHT, HEIGHT - BOTTOM
    across, up = _Ruler(panel.x, series[0], LEFT, right), _Ruler(panel.y, series[1], bottom, TOP)

    def places(x: Floats, y: Floats) -> list[str]:
        return [f"{a:.1f} {b:.1f}" for a, b in zip(across(x), up(y), strict=True)]

    def dots(points: Floats) -> str:
        return "".join(f"M{place}h0" for place in places(*points))

    lows, highs = places(*panel.band[:2]), places(*panel.band[::2])
    paths = {"grid": "".join(f"M{LEFT} {y:.1f}H{right}" for y, _ in up.ticks())}
    paths["dots"] = dots(panel.dots)
    if panel.is_joined:
        paths["band"] = "M" + "L".join(lows + highs[::-1]) if lows else ""
        paths["line"] = "M" + "L".join(places(*panel.line))
    else:
        paths["bars"] = "".join(f"M{low}L{high}" for low, high in zip(lows, highs, strict=True))
        paths["points"] = dots(panel.line)
    paths["starts"] = dots(panel.starts)
    turned = f'transform="translate(14 {(TOP + bottom) / 2}) rotate(-90)"'
    texts = [
        (f'x="{LEFT}" y="18" class="title"', "start", panel.title),
        (f'x="{(LEFT + right) / 2}" y="{HEIGHT - 8}"', "middle", panel.x.title),
        (turned, "middle", panel.y.title),
        *((f'x="{x:.1f}" y="{bottom + 16}"', "middle", text) for x, text in across.ticks()),
        *((f'x="{LEFT - 6}" y="{y + 4:.1f}"', "end", text) for y, text in up.ticks()),
    ]
    return "".join(
        [
            f'<svg viewBox="0 0 {width} {HEIGHT}" role="img"><title>{escape(panel.title)}</title>',
            *(f'<path class="{kind}" d="{data}"/>' for kind, data in paths.items() if data),
            *(f'<text {at} text-anchor="{to}">{escape(text)}</text>' for at, to, text in texts),
            "</svg>",
        ]
    )

"""Matplotlib, which is an optional extra."""

from __future__ import annotations

from typing import TYPE_CHECKING

from bcofast.core.checks import optional

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def axes_or_new(ax: Axes | None) -> Axes:
    if ax is None:
        _, ax = optional("matplotlib.pyplot", "plot").subplots(layout="constrained")
    return ax


def plain_text(label: str) -> str:
    """Matplotlib would read $ as mathematics, and hide a label that begins with _."""
    return " " * label.startswith("_") + label.replace("$", r"\$")

"""A report in words."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bcofast.reporting.report import Report

MOST_LISTED, MOST_CHARACTERS = 8, 60


def printable(text: str, most: int = MOST_CHARACTERS) -> str:
    """Cut short, and with control characters spelt out."""
    text = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text[: most + 1])
    return text if len(text) <= most else text[: most - 1] + "…"


def shown(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float) else printable(str(value))


def with_interval(mean: float, low: float, high: float) -> str:
    """With enough digits to tell the ends apart."""
    ratio = max(abs(low), abs(high)) / (high - low) if high > low else 1
    digits = min(3 + max(0, int(math.log10(ratio))), 8)
    mean_text, low_text, high_text = (
        f"{value:,.0f}" if 10**digits <= abs(value) < 1e9 else f"{value:.{digits}g}"
        for value in (mean, low, high)
    )
    return f"{mean_text} (95% interval {low_text} to {high_text})"


def findings(report: Report) -> list[str]:
    """The verdict first, and then all else but the parameters."""
    after = f"After {report.rounds:,} round{'s' * (report.rounds != 1)}"
    lines = [f"{after}, nothing can be said of the gain."]
    if report.interval == (0, 0) and not _changed(report):
        lines = [f"{after}, the recommendation is to keep the start."]
    elif not math.isnan(report.gain):
        verdict = "worse than" if report.interval[1] < 0 else "not shown to be better than"
        basis = f"{report.pairs:,} randomised pairs" if report.pairs else "a model of the rounds"
        lines = [
            f"{after}, the recommendation is {'better than' if report.is_better else verdict} "
            "the start.",
            f"Gain: {with_interval(report.gain, *report.interval)}, from {basis}.",
        ]
    if math.isfinite(report.remaining):
        lines.append(f"More tuning is unlikely to gain over {report.remaining:.3g}.")
    for name, estimate in report.limits.items():
        if all(map(math.isfinite, estimate)):
            verdicts = " and ".join(report._verdicts[name])
            lines.append(f"{printable(name)}: {with_interval(*estimate)}; the limit {verdicts}.")
    return lines + [printable(note, 400) for note in report.notes]


def parameter_rows(report: Report) -> list[tuple[str, str, str, str]]:
    """The name, start, recommended value and importance of each, the most important first."""
    start, settings = _by_name(report, report.start), _by_name(report, report.settings)
    is_known = any(report.importance.values())
    return [
        (
            printable(name),
            shown(start.get(name, "unused")),
            shown(settings.get(name, "unused")),
            f"{share:.0%}" if is_known else "",
        )
        for name, share in sorted(report.importance.items(), key=lambda item: -item[1])
    ]


def summary(report: Report) -> list[str]:
    lines, rows = findings(report), parameter_rows(report)
    for name, start, value, share in rows[:MOST_LISTED]:
        change = "as at the start" if value == start else f"from {start}"
        lines.append(f"  {name} = {value} ({change})" + f", importance {share}" * bool(share))
    if len(rows) > MOST_LISTED:
        lines.append(f"  and {len(rows) - MOST_LISTED:,} more")
    return lines


def _by_name(report: Report, settings: Any) -> Mapping[str, Any]:
    if isinstance(settings, Mapping):
        return settings
    return dict(zip(report.importance, settings.tolist(), strict=True))


def _changed(report: Report) -> bool:
    return _by_name(report, report.start) != _by_name(report, report.settings)

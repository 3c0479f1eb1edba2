"""`Report`, and how one is put together."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from bcofast.reporting.effects import effects_of, shares_of
from bcofast.reporting.evidence import Evidence, Source, Table
from bcofast.reporting.figure import draw
from bcofast.reporting.gain import Estimate, complete_pairs, modelled_gain, paired_gain, student
from bcofast.reporting.page import write_page
from bcofast.reporting.panels import Panel, panels_of
from bcofast.reporting.remaining import remaining_gain
from bcofast.reporting.surface import Surface
from bcofast.reporting.terms import Terms
from bcofast.reporting.wording import summary

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from bcofast.storage.files import FilePath

#: A model needs this many finite losses, and one more for each parameter up to the second number.
FEWEST_ROUNDS, MOST_COUNTED = 10, 40
UNKNOWN = Estimate(math.nan, -math.inf, math.inf)


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """How much better the recommendation is than the start. Printing it gives a few plain lines.

    Attributes
    ----------
    settings : dict or ndarray
        The recommendation; with contexts, that for a typical one.
    start : dict or ndarray
        What it is compared with.
    gain : float
        How much better it is, in the loss's units: positive is better, also when maximising. With
        contexts it is the policy's mean gain over the recent ones. It is NaN if it is unknown.
    interval : (float, float)
        A 95% interval for the gain. It is infinite if the gain is unknown.
    remaining : float
        A cautious estimate of what more tuning could still gain. It is infinite if it is unknown.
    importance : dict
        Each parameter's share of the loss's variation, over the values that were tried.
    limits : dict
        For each measured name, its mean at `settings`, as (estimate, low, high).
    rounds : int
        The rounds told so far.
    pairs : int
        How many pairs from `confirm` the gain rests on. It is 0 if the gain is the model's.
    notes : tuple of str
        What else a reader should know, such as that the start breaks a limit.
    """

    settings: Any
    start: Any
    gain: float
    interval: tuple[float, float]
    remaining: float
    importance: dict[str, float]
    limits: dict[str, tuple[float, float, float]]
    rounds: int
    pairs: int
    notes: tuple[str, ...]
    _verdicts: dict[str, list[str]] = field(default_factory=dict)
    _panels: tuple[list[Panel], ...] = ()

    @property
    def is_better(self) -> bool:
        """Whether the whole interval is above 0."""
        return self.interval[0] > 0

    def __str__(self) -> str:
        return "\n".join(summary(self))

    def __repr__(self) -> str:
        return f"<Report: {summary(self)[0]}>"

    def to_dict(self) -> dict[str, Any]:
        """The attributes as JSON values. A number that is NaN or infinite becomes None."""
        names = [name for name in vars(self) if name[0] != "_"]
        return {name: _json_value(getattr(self, name)) for name in [*names, "is_better"]}

    def plot(self) -> Figure:
        """A figure of the losses, and of the main parameters' paths and effects."""
        return draw(self._panels)

    def to_html(self, path: FilePath) -> None:
        """Write the report and its plots as one page, which has no scripts and loads nothing.

        Parameters
        ----------
        path : str or path
        """
        write_page(self, path)


def report_on(learner: Source) -> Report:
    return report_from(Evidence(learner))


def report_from(evidence: Evidence, terms: Terms | None = None) -> Report:
    terms = terms or Terms(evidence)
    timeline, epoch_start = evidence.timeline()
    usable, pairs = timeline[np.isfinite(timeline.losses)], complete_pairs(evidence)
    needed = FEWEST_ROUNDS + min(len(terms.axes), MOST_COUNTED)
    surface, effects, shares, remaining = None, [], np.zeros(len(terms.axes)), math.inf
    notes, limits = [], evidence.limits
    dropped = max(0, evidence.count - len(timeline))  # with many parameters, few rounds are kept
    if len(usable) >= max(FEWEST_ROUNDS, needed - dropped) and len(evidence.widths):
        surface = Surface(evidence, usable, epoch_start)
        effects = effects_of(evidence, surface, terms.axes)
        shares, remaining = shares_of(effects), remaining_gain(evidence, surface, terms)
    elif not len(evidence.widths):
        remaining = 0.0
    elif not len(pairs):
        notes.append(f"There are too few rounds: a report needs {needed} that gave a loss.")
        limits = np.full_like(limits, math.nan)
    if (evidence.limits[:, 1] > evidence.bounds).any():
        remaining = math.inf  # the search for settings that keep the limits is not over

    starts = timeline[evidence.is_start(timeline.actions)]
    refused = np.isposinf(evidence.pairs.losses[1::2]).sum() * evidence.is_confirmed
    if refused:
        notes.append(f"The recommendation was unacceptable in {refused} of the compared pairs.")
    if evidence.is_confirmed and not len(pairs) and np.isnan(evidence.pairs.times).any():
        notes.append(
            "The comparison with the start has too few pairs so far. "
            "Under step limits, the steps between the two take rounds of their own."
        )
    notes += _faults_of_start(starts, terms)
    if evidence.is_start(evidence.policy).all() and (len(pairs) or remaining == 0 or surface):
        gain = Estimate(0.0, 0.0, 0.0)
    elif refused or (len(starts) and np.isposinf(starts.losses).all()):
        gain = UNKNOWN
    elif len(pairs):
        gain = paired_gain(pairs)
    else:
        gain = modelled_gain(evidence, surface) if surface else UNKNOWN
    return Report(
        settings=terms.settings(evidence.best),
        start=terms.settings(evidence.start),
        gain=gain.mean,
        interval=(gain.low, gain.high),
        remaining=remaining,
        importance={axis.name: float(s) for axis, s in zip(terms.axes, shares, strict=True)},
        limits=terms.named_limits(limits),
        rounds=evidence.count,
        pairs=len(pairs) // 2,
        notes=tuple(notes),
        _verdicts=_verdicts(evidence, terms),
        _panels=panels_of(evidence, terms, timeline, surface, effects, shares),
    )


def _faults_of_start(starts: Table, terms: Terms) -> list[str]:
    notes, failed = [], int((~np.isfinite(starts.losses)).sum())
    if 2 * failed > len(starts):
        notes.append(f"The start failed in {failed} of its {len(starts)} trials.")
    for bound, column in zip(terms.bounds, starts.measured.T, strict=True):
        values = column[np.isfinite(column)]
        if len(values) and values.mean() > bound.bound:
            is_clear = len(values) > 1 and bound.bound < (
                student(values.mean(), values.std(ddof=1) / len(values) ** 0.5, len(values) - 1).low
            )
            notes.append(
                f"The start {'breaks' if is_clear else 'seems to break'} the limit {bound.text}: "
                f"{bound.name} averaged {bound.sign * values.mean():.4g} there."
            )
    return notes


def _verdicts(evidence: Evidence, terms: Terms) -> dict[str, list[str]]:
    """For each measured name, whether the recommendation keeps each limit on it."""
    found: dict[str, list[str]] = {}
    for bound, (_, low, high) in zip(terms.bounds, evidence.limits, strict=True):
        verdict = "holds" if high <= bound.bound else "may not hold"
        verdict = "is broken" if low > bound.bound else verdict
        side = "<=" if bound.sign > 0 else ">="
        found.setdefault(bound.name, []).append(f"{side} {bound.sign * bound.bound:g} {verdict}")
    return found


def _json_value(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _json_value(each) for key, each in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [_json_value(each) for each in value]
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    return value

"""What a run gives back."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from bcofast._plotting import axes_or_new
from bcofast.core.checks import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from bcofast.reporting import Report
    from bcofast.reporting.snapshot import Snapshot


@dataclass(frozen=True, eq=False)
class Trace:
    """Some of a run's rounds, or all of them. Each array has one entry for each.

    Attributes
    ----------
    t : ndarray of int
        The rounds, counted from 0.
    x : ndarray
        What was played: a point a row, or for a pseudo-1d learner a number.
    loss : ndarray
    total_loss, regret : ndarray
        Sums over all rounds up to and including `t`. `regret` is None without a comparator.
    """

    t: NDArray[np.int64]
    x: Floats
    loss: Floats
    total_loss: Floats
    regret: Floats | None

    def __len__(self) -> int:
        return len(self.t)


@dataclass(frozen=True, eq=False)
class Result:
    """The outcome of `run`.

    Attributes
    ----------
    x : ndarray
        The learner's recommendation at the end. For an `Optimizer` with contexts, it is that for a
        typical context.
    rounds : int
        The rounds played, which is fewer than asked for if the run was stopped.
    failed : int
        The rounds whose loss was NaN. They count in neither sum.
    total_loss : float
    regret : float or None
        The total loss less that of the comparator `best`, if one was given. It leaves out rounds
        in which either was NaN, and is NaN if the comparator's always was.
    trace : Trace
    regret_bound : float
        The learner's, at the end.
    converged : bool
        Whether the run stopped because less than its `tolerance` was left to gain.
    """

    x: Floats
    rounds: int
    failed: int
    total_loss: float
    regret: float | None
    trace: Trace = field(repr=False)
    regret_bound: float = field(default=np.inf, repr=False)
    converged: bool = False
    _snapshot: Snapshot | None = field(default=None, repr=False)
    _keeps_limits: bool = field(default=True, repr=False)

    @property
    def success(self) -> bool:
        """Whether any round gave a loss to learn from, and `x` may keep every measured limit.

        It is false if `x` clearly breaks a limit, or if a limit's measurement was always NaN.
        """
        return self.failed < self.rounds and self._keeps_limits

    def report(self) -> Report:
        """How much better `x` is than the start. Later rounds of the learner do not change it."""
        if self._snapshot is None:
            raise TypeError(
                "only a run of an Optimizer has a report; other learners keep no rounds"
            )
        return self._snapshot.report()

    def plot(self, ax: Axes | None = None, *, label: str | None = None) -> Axes:
        """Draw regret against rounds, or the losses if there is no comparator.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            A new figure's by default.
        label : str, optional
            For the legend.
        """
        ax, trace = axes_or_new(ax), self.trace
        rounds = trace.t + 1
        if trace.regret is None:
            (line,) = ax.plot(rounds, trace.total_loss / rounds, label=label or "mean so far")
            if not self.failed:
                ax.plot(rounds, trace.loss, ".", color=line.get_color(), alpha=0.2, markersize=3)
            else:  # the totals leave failed rounds out, so only the losses themselves are true
                line.set(ydata=trace.loss, linestyle="", marker=".", label=label or "each round")
        else:
            (line,) = ax.plot(rounds, trace.regret, label=label or "measured")
            if self.regret_bound < np.inf:
                ax.axhline(self.regret_bound, color=line.get_color(), ls="--", label="its bound")
                ax.set(xscale="log", yscale="log" if (trace.regret > 0).any() else "linear")
        ax.set(xlabel="round", ylabel="loss" if trace.regret is None else "regret")
        ax.legend()
        return ax

"""What a run gives back."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from bcofast._checks import Floats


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
        The learner's recommendation at the end.
    rounds : int
        The rounds played, which is fewer than asked for if the callback stopped the run.
    failed : int
        The rounds whose loss was NaN. They count in neither sum.
    total_loss : float
    regret : float or None
        The total loss less that of the comparator `best`, if one was given.
    trace : Trace
    """

    x: Floats
    rounds: int
    failed: int
    total_loss: float
    regret: float | None
    trace: Trace = field(repr=False)

    @property
    def success(self) -> bool:
        """Whether any round gave a loss to learn from."""
        return self.failed < self.rounds

"""When to stop tuning."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

from bcofast.core.checks import positive

if TYPE_CHECKING:
    from bcofast.reporting.report import Report

FIRST_CHECK, GROWTH = 20, 1.4


class StoppingRule:
    """Says when a report's `remaining` is under a tolerance.

    It looks at geometrically spaced rounds, because a report takes time, and each look is another
    chance to stop by luck. `due` is the round of the next look.

    Parameters
    ----------
    tolerance : float
        In the loss's units.
    """

    def __init__(self, tolerance: float) -> None:
        self.tolerance, self.due = positive(tolerance, "tolerance"), FIRST_CHECK

    def is_met(self, rounds: int, report: Callable[[], Report]) -> bool:
        """Whether to stop after this many rounds. It calls `report` only if a look is due."""
        if rounds < self.due:
            return False
        self.due = math.ceil(GROWTH * rounds)
        return report().remaining < self.tolerance

"""The loss that an Optuna trial stands for."""

import math
from collections.abc import Sequence

from optuna.trial import FrozenTrial, TrialState

#: The weight of the latest complete trial in a step's average gap.
GAIN = 0.2


class Losses:
    """Reads finished trials, and foretells how a pruned one would have ended.

    A pruner may stop nine trials in ten. To ignore those, or call them all unacceptable, would
    leave nothing to learn from.
    """

    def __init__(self, maximize: bool) -> None:
        self.sign = -1.0 if maximize else 1.0
        self.gaps: dict[int, float] = {}  # from each step's report to the final value

    def read(self, trial: FrozenTrial, state: TrialState, values: Sequence[float] | None) -> float:
        loss = math.nan
        if state == TrialState.COMPLETE and values:
            loss = self.sign * values[0]
            self._note_gaps(trial, values[0])
        elif state == TrialState.PRUNED:
            loss = self._foretell(trial)
        return math.nan if loss == -math.inf else loss

    def _note_gaps(self, trial: FrozenTrial, value: float) -> None:
        for step, report in trial.intermediate_values.items():
            gap = value - report
            if math.isfinite(gap):
                self.gaps[step] = GAIN * gap + (1 - GAIN) * self.gaps.get(step, gap)

    def _foretell(self, trial: FrozenTrial) -> float:
        step = trial.last_step
        if step is None or math.isnan(trial.intermediate_values[step]):
            return math.inf
        return self.sign * (trial.intermediate_values[step] + self.gaps.get(step, math.nan))

"""A `Tuner` for a search space that shows itself one parameter at a time."""

import copy
import math
from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from optuna.distributions import BaseDistribution
from optuna.trial import FrozenTrial

from bcofast.integrations._axes import Axis, first_value, scattered_value
from bcofast.integrations._conditions import Sample, inferred_condition
from bcofast.integrations._constraints import Constraints
from bcofast.tuning import Trial, Tuner
from bcofast.tuning.parameters import Parameter

#: A range that changes more often than this is taken to move, which bounds the rebuilds.
MOST_CHANGES = 3
#: A parameter whose inferred condition has been wrong more often than this is always active.
MOST_CORRECTIONS = 8


@dataclass
class Sighting:
    """A parameter's latest distribution, and the trial that had it."""

    distribution: BaseDistribution
    number: int
    changes: int = 0


class Outcome(NamedTuple):
    loss: float
    constraints: dict[str, float]
    is_complete: bool


class Search:
    """Tunes every parameter seen so far. A change in the space needs a new tuner.

    That is built at the next ask, and is told the past trials. Trials are named by their numbers.
    Optuna's names may be any text, so the tuner has `keys` of its own, which a condition can use.
    """

    def __init__(self, random: np.random.Generator) -> None:
        self.random = random
        self.seen: dict[str, Sighting] = {}
        self.axes: dict[str, Axis] = {}
        self.keys: dict[str, str] = {}
        self.corrections: Counter[str] = Counter()
        self.past: list[tuple[dict[str, Any], dict[str, BaseDistribution], Outcome]] = []
        self.constraints = Constraints()
        self.tuner: Tuner | None = None
        self.start: dict[str, float] = {}
        # Each running trial's ask, with the tuner and the axes of that time.
        self.asks: dict[int, tuple[Trial, Tuner | None, dict[str, Axis]]] = {}

    def reseed(self, random: np.random.Generator) -> None:
        self.random, self.tuner = random, None

    def suggest(
        self, number: int, name: str, distribution: BaseDistribution, is_alone: bool
    ) -> Any:
        """`is_alone` is whether no other trial is running."""
        if number not in self.asks:
            if self.tuner is None and self.axes:
                self._rebuild()
            trial = Trial({}, 0) if self.tuner is None else self.tuner.ask()
            self.asks[number] = trial, self.tuner, dict(self.axes)
        self._see(number, name, distribution)
        trial, _, axes = self.asks[number]
        if name in axes and self.keys[name] in trial.params:
            return axes[name].value(trial.params[self.keys[name]], distribution)
        if not axes and not is_alone:  # another worker may be playing the start
            return scattered_value(distribution, self.random)
        return first_value(distribution)

    def learn(self, trial: FrozenTrial, loss: float, is_complete: bool) -> None:
        asked, tuner, _ = self.asks.pop(trial.number, (None, None, None))
        for name, distribution in trial.distributions.items():
            self._see(trial.number, name, distribution)
        if not trial.params and asked is None:
            return
        outcome = Outcome(loss, trial.constraints, is_complete)
        if self.constraints.see(outcome.constraints):
            self.tuner = None
        self.past.append((dict(trial.params), dict(trial.distributions), outcome))
        if self.tuner is not None:
            played = self._settings(trial.params, trial.distributions)
            if played is not None and self._corrects(self.tuner, Sample(played, is_complete)):
                self.tuner = None
            else:
                self._tell(self.tuner, asked if tuner is self.tuner else None, played, outcome)

    def _corrects(self, tuner: Tuner, sample: Sample) -> bool:
        """Whether the trial contradicts a condition, which must then be inferred again."""
        inactive = set(tuner._space.inactive(self.start | dict(sample.settings)))
        absent = self.start.keys() - sample.settings.keys()
        unexpected = inactive ^ absent if sample.is_complete else inactive - absent
        wrong = [key for key in unexpected if self.corrections[key] <= MOST_CORRECTIONS]
        self.corrections.update(wrong)
        return bool(wrong)

    def _see(self, number: int, name: str, distribution: BaseDistribution) -> None:
        last = self.seen.get(name)
        if distribution.single() or (
            last and (number < last.number or last.changes > MOST_CHANGES)
        ):
            return
        if last and distribution == last.distribution:
            last.number = number
            return
        changes = last.changes + 1 if last else 0
        self.keys.setdefault(name, f"x{len(self.keys)}")
        self.axes[name] = Axis(distribution, moves=changes > MOST_CHANGES)
        self.seen[name], self.tuner = Sighting(distribution, number, changes), None

    def _settings(
        self, params: dict[str, Any], distributions: dict[str, BaseDistribution]
    ) -> dict[str, Any] | None:
        """None for a trial outside the present space."""
        settings = {
            self.keys[name]: self.axes[name].setting(value, distributions[name])
            for name, value in params.items()
            if name in self.axes
        }
        return None if None in settings.values() else settings

    def _rebuild(self) -> None:
        past = [(self._settings(*trial), outcome) for *trial, outcome in self.past]
        samples = [Sample(played, each.is_complete) for played, each in past if played is not None]
        starts: dict[str, Any] = {}
        for played, outcome in reversed(past):
            if played and outcome.loss < math.inf:
                starts |= played
        parameters: dict[str, Parameter] = {}
        for name, axis in self.axes.items():
            key, parameter = self.keys[name], copy.copy(axis.parameter)
            self.start[key] = parameter.start = starts.get(key, axis.first_setting)
            if self.corrections[key] <= MOST_CORRECTIONS:
                parameter.when = inferred_condition(key, parameters, samples)
            parameters[key] = parameter
        tuner = Tuner(parameters, limits=self.constraints.limits(), rng=self.random)
        for played, outcome in past:
            self._tell(tuner, None, played, outcome)
        if self.asks and not tuner.rounds:
            tuner.cancel(tuner.ask())  # a running trial has the start already
        self.tuner = tuner

    def _tell(
        self, tuner: Tuner, asked: Trial | None, played: dict[str, Any] | None, outcome: Outcome
    ) -> None:
        loss, measured = outcome.loss, self.constraints.measured(outcome.constraints)
        if played is None:
            if asked is not None:
                tuner.cancel(asked)
        elif asked is not None:
            tuner.tell(asked, loss, measured=measured, played=self.start | asked.params | played)
        else:
            # A trial from before a parameter existed must not suggest that it has no effect.
            tuner.tell(tuner.ask(), loss, measured=measured, played=self.start | played)

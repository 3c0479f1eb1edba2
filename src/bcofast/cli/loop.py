"""The tuning loop: ask, save, run, log, tell, save. Other processes have turns in between."""

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from tqdm import tqdm

import bcofast as bco
from bcofast.cli.common import Stop
from bcofast.cli.log import Log
from bcofast.cli.measurement import Outcome, context_from, describe, measure
from bcofast.cli.programs import Programs, Run
from bcofast.cli.sources import NotFoundError
from bcofast.cli.spec import Spec
from bcofast.cli.state import State
from bcofast.cli.store import Store
from bcofast.cli.template import Template

PATIENCE = 10  # failures in a row, after which the program may be broken
CHECKS = 3  # failures at values that once worked, after which it is


def placeholder_values(trial: bco.Trial) -> dict[str, Any]:
    return {"seed": trial.seed, **trial.context, **trial.params}


def record(
    state: State, spec: Spec, trial: bco.Trial, outcome: Outcome, seconds: float | None = None
) -> None:
    """Tells a round of `tune`. A ValueError means that the tuner refused its numbers."""
    # Another process may have added a limit since the trial began.
    measured = dict.fromkeys(state.limited, math.nan) | outcome.measured
    is_outdated = state.is_outdated(trial)
    state.tell(trial.ticket, outcome.loss, measured, spec, seconds)
    notes = state.notes
    notes.last_round, notes.streak = state.tuner.rounds, notes.streak + 1
    if math.isfinite(outcome.loss):
        notes.good, notes.streak = {} if is_outdated else placeholder_values(trial), 0


@dataclass
class Loop:
    """Plays rounds. A trial is saved before it starts, so a resumed run repeats it."""

    store: Store
    template: Template
    programs: Programs
    log: Log | None
    jobs: int
    context: dict[str, Any]
    context_command: list[str]
    _running: dict[Run, bco.Trial] = field(default_factory=dict)
    _failures: int = 0
    _latest: str = "not recorded"

    def run(self, rounds: int, is_done: Callable[[State], bool] = lambda state: False) -> None:
        """Plays until the tuner has that many rounds, or `is_done` says so after a round."""
        state, has_ended = self.store.read(), False
        with tqdm(total=rounds, initial=state.tuner.rounds, unit="round", disable=None) as bar:
            while True:
                # When in doubt start no more, but let quick failures not outrun a slow success.
                while not (has_ended or self._is_in_doubt(state)) and len(self._running) < min(
                    self.jobs, rounds - state.tuner.rounds
                ):
                    state = self._start()
                if self._running:
                    run = self.programs.wait()
                    outcome = self._measure(run)
                    with self.store.turn() as state:
                        outcome = self._record(state, run, outcome)
                    self._show(bar, state.tuner, run, outcome)
                    has_ended = has_ended or is_done(state)
                elif not has_ended and self._is_in_doubt(state):
                    state = self._resolve_doubt(state)
                else:
                    break
        self._check_success(state)

    def _is_in_doubt(self, state: State) -> bool:
        if not self.store.spec.describes(state.tuner):
            return True
        if state.notes.has_finite_loss:
            return state.notes.streak >= PATIENCE
        return state.tuner.failed == state.tuner.rounds and self._failures >= PATIENCE

    def _resolve_doubt(self, state: State) -> State:
        """Stops, unless the program still works at values at which it once did."""
        if not self.store.spec.describes(state.tuner):
            raise Stop(f"{self.store.spec.path} has changed; repeat the command to go on with it")
        if not state.notes.has_finite_loss:
            self._check_success(state)
        values = state.notes.good
        if not values:  # the spec has changed since, or the finite losses were not from `tune`
            context = self._context()
            values = {"seed": 0, **context, **state.tuner.recommend(context or None)}
        for _ in range(CHECKS):
            run = self.programs.wait(self.programs.start(self.template.fill(values)))
            if math.isfinite((outcome := self._measure(run)).loss):
                with self.store.turn() as state:
                    state.notes.streak = 0
                return state
        raise Stop(
            f"the program seems broken: the last {state.notes.streak} rounds gave no finite loss, "
            f"nor did {CHECKS} runs at known good values. Mend it, and repeat the command to go on "
            f"from round {state.tuner.rounds}.\n"
            f"The last failure: {outcome.failure or outcome.loss}\n{describe(run)}"
        )

    def _check_success(self, state: State) -> None:
        rounds = state.tuner.rounds
        if state.tuner.failed == rounds:
            raise Stop(
                f"all {rounds} rounds failed. Mend the program, or give the spec start "
                f"values at which it works.\nThe last failure: {self._latest}"
            )
        if not state.notes.has_finite_loss:
            raise Stop(f"none of {rounds} rounds gave a finite loss")

    def _context(self) -> dict[str, Any]:
        if not self.context_command:
            return self.context
        run = self.programs.wait(self.programs.start(self.context_command))
        try:
            context = context_from(run) | self.context
            if absent := [name for name in self.store.spec.context if name not in context]:
                raise NotFoundError(f"its JSON lacks {absent[0]!r}; give null for a missing value")
        except NotFoundError as error:
            raise Stop(f"the context command failed: {error}\n{describe(run)}") from None
        return {name: context[name] for name in self.store.spec.context}

    def _start(self) -> State:
        """Starts a trial that an earlier run left open, or else a new one."""
        state, busy = self.store.read(), {trial.ticket for trial in self._running.values()}
        trial = next((trial for trial in state.own_trials if trial.ticket not in busy), None)
        if trial is None:
            context = self._context()
            with self.store.turn() as state:
                if not self.store.spec.describes(state.tuner):
                    return state
                try:
                    trial = state.ask(context, is_handed=False)
                except TypeError as error:  # such as a list in the context
                    raise Stop(f"the context command failed: {error}") from None
        self._running[self.programs.start(self.template.fill(placeholder_values(trial)))] = trial
        return state

    def _measure(self, run: Run) -> Outcome:
        return measure(run, self.store.spec.measure, self.store.spec.maximize)

    def _record(self, state: State, run: Run, outcome: Outcome) -> Outcome:
        trial, spec = self._running.pop(run), self.store.spec
        is_open = any(each.ticket == trial.ticket for each in state.own_trials)
        try:
            if not is_open:  # it was told or cancelled by hand, but this measurement still counts
                known = {n: x for n, x in outcome.measured.items() if n in state.limited} or None
                values = state.tuner.recommend() | trial.params
                state.tuner.add(values, outcome.loss, context=trial.context or None, measured=known)
                return outcome
            record(state, spec, trial, outcome, run.seconds)
        except ValueError as error:
            outcome = Outcome(math.nan, dict.fromkeys(outcome.measured, math.nan), str(error))
            if is_open:
                record(state, spec, trial, outcome, run.seconds)
        if self.log and is_open:
            self.log.add(state.tuner.rounds, trial, outcome)
        return outcome

    def _show(self, bar: tqdm[Any], tuner: bco.Tuner, run: Run, outcome: Outcome) -> None:
        if outcome.failure:
            self._failures += 1
            self._latest = f"{outcome.failure}\n{describe(run)}"
            told = self._latest if self._failures == 1 else outcome.failure
            bar.write(f"Round {tuner.rounds} failed: {told}", file=sys.stderr)
        bar.set_postfix(loss=outcome.loss, failed=tuner.failed, refresh=False)
        bar.update(tuner.rounds - bar.n)

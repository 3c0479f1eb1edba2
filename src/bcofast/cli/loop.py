"""The tuning loop: ask, save, run, log, tell."""

from __future__ import annotations

import math
import sys
from collections import deque
from dataclasses import dataclass
from pathlib import Path

from tqdm import tqdm

import bcofast as bco
from bcofast.cli.common import Stop
from bcofast.cli.log import Log
from bcofast.cli.measurement import describe, measure
from bcofast.cli.programs import Programs, Run
from bcofast.cli.template import Template

PATIENCE = 10  # failures before any success, after which the program is taken to be broken


@dataclass
class Loop:
    """Plays rounds. A trial is saved before it starts, so a resumed run repeats it."""

    tuner: bco.Tuner
    template: Template
    programs: Programs
    state: Path
    log: Log | None

    def run(self, rounds: int, jobs: int) -> None:
        tuner = self.tuner
        waiting = deque(tuner.open_trials)
        running: dict[Run, bco.Trial] = {}
        goal, failures, latest = rounds, 0, ""
        # A saved run may have had an acceptable point.
        acceptable = tuner.rounds > tuner.failed
        with tqdm(total=rounds, initial=tuner.rounds, unit="round", disable=None) as bar:
            while (wanted := min(jobs, goal - tuner.rounds)) > 0:
                waiting.extend(tuner.ask() for _ in range(wanted - tuner.open_asks))
                tuner.save(self.state)
                while len(running) < wanted:
                    trial = waiting.popleft()
                    running[self.programs.start(self.template.fill(trial.params))] = trial
                run = self.programs.wait()
                loss, failure = self._record(run, running.pop(run))
                acceptable |= math.isfinite(loss)
                if failure:
                    failures += 1
                    latest = f"{failure}\n{describe(run)}"
                    told = latest if failures == 1 else failure
                    bar.write(f"Round {tuner.rounds} failed: {told}", file=sys.stderr)
                bar.set_postfix(loss=loss, failed=tuner.failed, refresh=False)
                bar.update()
                if tuner.failed == tuner.rounds and failures >= PATIENCE:
                    # Start no more, but let quick failures not outrun a slow success.
                    goal = tuner.rounds + len(running)
                else:
                    goal = rounds
        tuner.save(self.state)
        if tuner.failed == tuner.rounds:
            raise Stop(
                f"all {tuner.rounds} rounds failed. Mend the program, or give the spec start "
                f"values at which it works.\nThe last failure: {latest or 'not recorded'}"
            )
        if not acceptable:
            raise Stop(f"none of {tuner.rounds} rounds gave a finite loss")

    def _record(self, run: Run, trial: bco.Trial) -> tuple[float, str]:
        loss, failure = measure(run, self.tuner.maximize)
        if self.log:
            self.log.add(trial, loss, failure)
        self.tuner.tell(trial, loss)
        return loss, failure

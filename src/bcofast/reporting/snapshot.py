"""A report that is put off until someone asks for it."""

import pickle
from typing import Any

from bcofast.reporting.evidence import Evidence, Source
from bcofast.reporting.report import Report, report_from


class Snapshot:
    """Gives the report on a learner as it is now.

    Until `keep` has copied the learner's rounds, that works only while the learner stands still.
    """

    def __init__(self, learner: Source) -> None:
        self._learner: Source | None = learner
        self._rounds = learner.rounds
        self._kept: Evidence | Report | None = None

    def keep(self) -> None:
        if self._learner is not None and self._learner.rounds == self._rounds:
            self._kept = Evidence(self._learner)
        self._learner = None

    def report(self) -> Report:
        self.keep()
        if self._kept is None:
            raise RuntimeError("the run has moved on from this result; call report in the callback")
        if isinstance(self._kept, Evidence):
            self._kept = report_from(self._kept)
        return self._kept

    def __getstate__(self) -> dict[str, Any]:
        self.keep()
        if isinstance(self._kept, Evidence):
            try:
                pickle.dumps(self._kept.domain)
            except pickle.PicklingError, AttributeError, TypeError:  # it holds a local function
                self.report()
        return vars(self)

"""What a report takes from a learner. Losses and measurements have the learner's signs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bcofast.core.checks import Floats
from bcofast.core.learner import PointLearner
from bcofast.sets import ConvexSet

#: The policy is judged on this many of the latest contexts, if they hold few enough numbers.
MOST_CONTEXTS, MOST_CONTEXT_NUMBERS = 128, 16_000


class Source(Protocol):
    """A learner that keeps its rounds."""

    @property
    def domain(self) -> ConvexSet: ...
    @property
    def rounds(self) -> int: ...
    @property
    def limits(self) -> Floats: ...
    def estimate_limits(self, x: ArrayLike) -> Floats: ...
    def _evidence(self) -> dict[str, Any]: ...
    def _locate(self, actions: ArrayLike) -> Floats: ...


@dataclass(frozen=True)
class Table:
    """Rows of round, loss, seed, measurements, action and context."""

    rows: Floats
    measured_size: int
    action_size: int

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, which: slice | NDArray[Any]) -> Table:
        return Table(self.rows[which], self.measured_size, self.action_size)

    def joined(self, other: Table) -> Table:
        return Table(np.vstack([self.rows, other.rows]), self.measured_size, self.action_size)

    @property
    def times(self) -> Floats:
        return self.rows[:, 0]

    @property
    def losses(self) -> Floats:
        return self.rows[:, 1]

    @property
    def seeds(self) -> Floats:
        return self.rows[:, 2]

    @property
    def measured(self) -> Floats:
        return self.rows[:, 3 : 3 + self.measured_size]

    @property
    def actions(self) -> Floats:
        return self.rows[:, 3 + self.measured_size :][:, : self.action_size]

    @property
    def contexts(self) -> Floats:
        return self.rows[:, 3 + self.measured_size + self.action_size :]


class Evidence:
    """A copy of what a learner knows now. Of the learner it later uses only `locate`, a fixed map.

    `policy` has the recommended action for each of the recent `contexts`. Without a context, each
    has one row. In `pairs`, even rows are of the start, and odd ones of the recommendation.
    """

    def __init__(self, learner: Source) -> None:
        found = learner._evidence()
        self.domain, self.count, self.bounds = learner.domain, learner.rounds, learner.limits
        self.locate: Callable[[Floats], Floats] = learner._locate
        self.start: Floats = found["start"]
        self.best: Floats = found["recommendation"].clip(*self.domain._bounds)
        self.rounds, self.past, self.pairs = (
            Table(found[name], len(self.bounds), len(self.start))
            for name in ("rounds", "past", "confirmation")
        )
        self.is_confirmed: bool = found["is_confirmed"]
        self.epoch_start: int = found["epoch_start"]
        self.widths: Floats = found["widths"]
        self.curved: int = found["curved"]
        self.limits = learner.estimate_limits(self.best) if len(self.bounds) else np.zeros((0, 3))
        most = int(np.clip(MOST_CONTEXT_NUMBERS // self.rounds.rows.shape[1], 8, MOST_CONTEXTS))
        self.contexts = self.rounds.contexts[-most:]
        if self.contexts.size:
            assert isinstance(learner, PointLearner)
            # The base class's method does not warn of a limit.
            self.policy = np.array([PointLearner.recommend(learner, row) for row in self.contexts])
        else:
            self.contexts, self.policy = np.zeros((1, self.contexts.shape[1])), self.best[None]

    def is_start(self, actions: Floats) -> NDArray[np.bool_]:
        return np.asarray((actions == self.start).all(axis=-1))

    def timeline(self) -> tuple[Table, float]:
        """All told rounds in order, and the epoch's start, on a clock that counts the pairs too."""
        pairs = self.pairs[~np.isnan(self.pairs.times)]
        pairs = pairs[np.argsort(pairs.times, kind="stable")]
        table = self.rounds.joined(pairs)
        times: Floats = np.r_[self.rounds.times, self.epoch_start]
        earlier = np.searchsorted(pairs.times, times, "right")
        table.times[:] += np.r_[earlier[:-1], np.arange(len(pairs))]
        return table[np.argsort(table.times)], self.epoch_start + float(earlier[-1])

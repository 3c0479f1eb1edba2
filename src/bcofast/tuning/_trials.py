"""What a tuner keeps about its open trials, beyond what its learner has."""

import contextlib
import json
import math
import operator
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple, Self

from bcofast.core.checks import Floats
from bcofast.storage.archive import Tree
from bcofast.tuning._context import saved_values
from bcofast.tuning._learner import GridOptimizer
from bcofast.tuning._past import PastValues
from bcofast.tuning._space import Space
from bcofast.tuning.parameters import json_text, plain


class Inherited(NamedTuple):
    """A trial that was asked before a revision, and the names that it was to measure then."""

    params: dict[str, Any]
    mark: str
    measured: list[str]


class Notes:
    """By ticket: the context as read, the time of the ask if a history is kept, and `Inherited`.

    The learner's contexts would not do, since they leave out a category that has no column.
    """

    def __init__(self) -> None:
        self.contexts: dict[int, tuple[Any, ...]] = {}
        self.asked: dict[int, float] = {}
        self.inherited: dict[int, Inherited] = {}

    def forget(self, ticket: int) -> None:
        for notes in self.contexts, self.asked, self.inherited:
            if notes:
                notes.pop(operator.index(ticket), None)

    def to_text(self) -> str:
        """All but the contexts, which are saved with their columns."""
        return json.dumps([list(self.asked.items()), list(self.inherited.items())])

    @classmethod
    def from_saved(
        cls, text: str, context: Tree | None, names: tuple[str, ...], tickets: Collection[int]
    ) -> Self:
        notes, (asked, inherited) = cls(), json.loads(text)
        for ticket, values in () if context is None else context["trials"]:
            notes.contexts[operator.index(ticket)] = saved_values(names, values)
        if context is not None and sorted(notes.contexts) != sorted(tickets):
            raise ValueError("the saved contexts are not those of the saved trials")
        notes.asked = {ticket: float(time) for ticket, time in asked}
        notes.inherited = {ticket: Inherited(*each) for ticket, each in inherited}
        if not (
            {*notes.asked, *notes.inherited} <= set(tickets)
            and all(map(math.isfinite, notes.asked.values()))
            and all([*map(type, each)] == [dict, str, list] for each in notes.inherited.values())
        ):
            raise ValueError("the saved notes on the open trials are malformed")
        return notes


def own_run(
    space: Space, learner: GridOptimizer, ticket: int, played: Mapping[str, Any] | None
) -> tuple[dict[str, Any], Floats]:
    """The values that ran for a trial that was asked in this space, and their positions."""
    positions = learner.positions(ticket)
    params = learner.codec.params(positions)
    if played is None:
        return params, positions
    played = dict(played)
    positions = space.positions(params | played, "what was played")
    fixed = {name: x for name, x in played.items() if name not in space.tuned}
    return learner.codec.params(positions) | _checked_values(fixed), positions


def inherited_run(
    space: Space, trial: Inherited, played: Mapping[str, Any] | None
) -> tuple[dict[str, Any], Floats | None]:
    """The same for an inherited trial. The positions are None if this space does not allow it."""
    played = {} if played is None else dict(played)
    for name in played:
        if name not in trial.params and name not in space.parameters:
            raise ValueError(f"{name!r} is not a parameter")
    params = trial.params | _checked_values(played)
    if space.has_names_of(params) and PastValues(space).place(params)[1]:
        with contextlib.suppress(ValueError):
            return params, space.positions(params)
    return params, None


def _checked_values(played: Mapping[str, Any]) -> dict[str, Any]:
    for name, value in played.items():
        json_text(plain(value), f"the played {name!r}")
    return {name: plain(value) for name, value in played.items()}

"""What a tuner keeps about its open trials, beyond what its learner has."""

from __future__ import annotations

import json
import math
import operator
from collections.abc import Collection
from typing import Any, NamedTuple, Self

from bcofast.storage.archive import Tree
from bcofast.tuning._context import saved_values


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

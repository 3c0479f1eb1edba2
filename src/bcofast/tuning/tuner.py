"""`Tuner`: named parameters in, a dict of values out."""

from __future__ import annotations

import json
import math
import operator
import threading
from array import array
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self, SupportsFloat

import numpy as np

from bcofast.core.state import rebuild
from bcofast.sets import ConvexSet
from bcofast.storage.archive import Tree
from bcofast.storage.saveable import Given, Saveable, from_tree, saved_array, to_tree
from bcofast.tuning._context import Columns, checked_names, read_context, saved_values
from bcofast.tuning._learner import GridOptimizer, checked_loss
from bcofast.tuning._space import Space
from bcofast.tuning.parameters import describe, from_description

if TYPE_CHECKING:
    from bcofast.core.checks import Floats, Seed


@dataclass(slots=True)
class Trial:
    """One set of values to try.

    Attributes
    ----------
    params : dict
        A value for each parameter, fixed ones included.
    ticket : int
        Names the trial in `tell` and `cancel`, also after a `save` and `load`.
    context : dict
        The ask's context as it was read: a float, a string, a boolean or None for each name.
        It is empty if the tuner has no context.
    """

    params: dict[str, Any]
    ticket: int
    context: dict[str, Any] = field(default_factory=dict)
    _mark: bytes = field(default=b"", repr=False, compare=False)


class Tuner(Saveable):
    """Tunes named parameters online, from one noisy loss for each trial.

    It is `Optimizer` underneath. Every trial and recommendation keeps the constraints, after
    rounding. Trials may be told in any order, and from any thread.

    Parameters
    ----------
    parameters : dict
        A `Real`, `Integer` or `Choice` for each name. A plain value is a fixed parameter.
    constraints : list of str
        Linear comparisons such as ``"a + 2*b <= 100"``. They are parsed, and never evaluated.
    context : list of str
        The names of up to 1,000 features that are known before each trial but not chosen, such as
        the load. The best values may depend on them.
    maximize : bool
        Whether what is told is a reward, and not a loss.
    history : bool
        Whether to keep every told trial. Without it, memory stays flat.
    rng : seed or Generator, optional
    """

    def __init__(
        self,
        parameters: Mapping[str, Any],
        *,
        constraints: str | Iterable[str] = (),
        context: str | Iterable[str] | None = (),
        maximize: bool = False,
        history: bool = False,
        rng: Seed = None,
    ) -> None:
        space = Space(parameters, constraints)
        self._start = space.start()
        columns = Columns(checked_names(context))
        learner = GridOptimizer(space, self._start, rng, len(columns.blank))
        self._set_up(space, columns, learner, maximize, history)

    def _set_up(
        self, space: Space, columns: Columns, learner: GridOptimizer, maximize: bool, history: bool
    ) -> None:
        for name, flag in (("maximize", maximize), ("history", history)):
            if not isinstance(flag, bool | np.bool_):
                raise TypeError(f"{name} must be true or false, not {flag!r}")
        if history and {"ticket", "loss"} & space.parameters.keys():
            raise ValueError("a history has its own 'ticket' and 'loss'; rename that parameter")
        for name in columns.names:
            if name in space.parameters:
                raise ValueError(f"{name!r} names both a parameter and a feature of the context")
            if history and name in ("ticket", "loss"):
                raise ValueError(f"a history has its own {name!r}; rename that feature")
        self._space, self._learner, self._sign = space, learner, -1.0 if maximize else 1.0
        self._columns = columns
        # Each told trial's ticket, loss and positions.
        self._records = array("d") if history else None
        # The contexts of the open trials and the history, by ticket. The learner's rows would not
        # do, since they leave out a category that has no column.
        self._contexts: dict[int, tuple[Any, ...]] = {}
        # It keeps all those in step with the learner, which an ask with a context may replace.
        self._lock = threading.RLock()

    def ask(self, context: Any = None) -> Trial:
        """The next values to try. The first trial has the start values.

        Parameters
        ----------
        context : mapping, pandas row or namedtuple
            Needed if the tuner has a context, and read by name. Numbers and times may have any
            units. A string, boolean or Enum is a category. None or NaN is a missing value.
        """
        if context is None and not self._columns.names:
            return _ask(self._learner, None, {})
        values = read_context(self._columns.names, context)
        with self._lock:
            columns, learner = self._columns, self._learner
            row, unplaced = columns.encode(values)
            if unplaced and (columns := columns.including(unplaced)) is not self._columns:
                row, unplaced = columns.encode(values)
                changed = columns.changes_from(self._columns)
                has_rows = learner.rounds or learner.open_asks
                if len(row) > learner.context_size or (len(changed) and has_rows):
                    learner = learner.widened(self._space, self._start, columns.blank, changed)
            trial = _ask(learner, row, values)
            # Nothing has changed until here, in case the learner refuses the ask.
            self._columns, self._learner = columns, learner
            self._contexts[trial.ticket] = tuple(values.values())
            columns.remember(unplaced)
        return trial

    def _context_of(self, ticket: int) -> dict[str, Any]:
        return dict(zip(self._columns.names, self._contexts.get(ticket, ()), strict=True))

    def _ticket(self, trial: Trial | int) -> int:
        if trial is None:
            raise TypeError("expected a trial or its ticket, not None")
        if not isinstance(trial, Trial):
            return trial
        if trial._mark and trial._mark != self._learner.positions(trial.ticket).tobytes():
            raise ValueError(
                f"this tuner's trial {trial.ticket} has other values: the one given is from "
                "another tuner, or was asked after the save that this one was loaded from"
            )
        return trial.ticket

    def tell(
        self, trial: Trial | int, loss: SupportsFloat, *, played: Mapping[str, Any] | None = None
    ) -> None:
        """Report how a trial went.

        Parameters
        ----------
        trial : Trial or int
            An open trial, or its ticket.
        loss : float
            The reward, if maximising. NaN is a failed measurement. An infinitely bad value marks
            the trial's values as unacceptable.
        played : dict, optional
            Values that were used in place of the trial's. They must keep ranges and constraints.
            The context stays that of the ask.
        """
        ticket, value = self._ticket(trial), checked_loss(loss)
        if self._sign * value == -math.inf:
            raise ValueError(f"a loss of {value} is infinitely good; tell NaN for a failed trial")
        with self._lock:
            positions = None
            if played is not None or self._records is not None:
                positions = self._learner.positions(ticket)
                if played is not None:
                    positions = self._space.positions(
                        self._learner.codec.params(positions) | dict(played)
                    )
            self._learner.tell_played(
                ticket, self._sign * value, None if played is None else positions
            )
            if self._records is not None and positions is not None:
                self._records.extend([ticket, value, *positions.tolist()])
            elif self._contexts:
                del self._contexts[operator.index(ticket)]

    def cancel(self, trial: Trial | int) -> None:
        """Drop an open trial, whose loss will never come.

        Parameters
        ----------
        trial : Trial or int
            An open trial, or its ticket.
        """
        with self._lock:
            ticket = self._ticket(trial)
            self._learner.cancel(ticket)
            self._contexts.pop(operator.index(ticket), None)

    def recommend(self, context: Any = None) -> dict[str, Any]:
        """The best values now, without exploration.

        Parameters
        ----------
        context : mapping, pandas row or namedtuple, optional
            As for `ask`. Without it, the values are those for a typical context.
        """
        if context is None:
            return self._learner.recommend_params()
        values = read_context(self._columns.names, context)
        with self._lock:
            return self._learner.recommend_params(self._columns.encode(values)[0])

    @property
    def parameters(self) -> dict[str, Any]:
        """The parameters, by name."""
        return dict(self._space.parameters)

    @property
    def constraints(self) -> tuple[str, ...]:
        """The constraints' text."""
        return self._space.constraints

    @property
    def context(self) -> tuple[str, ...]:
        """The names of the context's features."""
        return self._columns.names

    @property
    def maximize(self) -> bool:
        """Whether what is told is a reward."""
        return self._sign < 0

    @property
    def rounds(self) -> int:
        """The trials told so far, failed ones included."""
        return self._learner.rounds

    @property
    def failed(self) -> int:
        """How many trials were told NaN."""
        return self._learner.failed

    @property
    def open_asks(self) -> int:
        """How many trials wait for their losses."""
        return self._learner.open_asks

    @property
    def open_trials(self) -> list[Trial]:
        """The trials that wait for their losses, oldest first."""
        with self._lock:
            asks = self._learner.open_params()
            return [Trial(params, ticket, self._context_of(ticket)) for ticket, params in asks]

    @property
    def history(self) -> list[dict[str, Any]]:
        """A dict for each told trial, of `ticket`, the context, the values and `loss`.

        pandas reads it as is.
        """
        if self._records is None:
            raise RuntimeError("no history is kept; ask for one with Tuner(..., history=True)")
        with self._lock:
            rows = np.array(self._records).reshape(-1, 2 + self._space.size)
        params = self._learner.codec.params
        return [
            {
                "ticket": int(r[0]),
                **self._context_of(int(r[0])),
                **params(r[2:]),
                "loss": float(r[1]),
            }
            for r in rows
        ]

    def _to_tree(self) -> Tree:
        with self._lock:
            state = self._learner._state()
            history = None if self._records is None else np.array(self._records)
            context = self._columns.to_tree() | {"trials": list(self._contexts.items())}
        described = {name: describe(each) for name, each in self._space.parameters.items()}
        return {
            "parameters": json.dumps(described),  # as text, so that no value passes for a tree
            "constraints": list(self.constraints),
            "maximize": self.maximize,
            "region": to_tree(self._space.region),
            "start": self._start,
            "history": history,
            "state": state,
        } | ({"context": json.dumps(context)} if self.context else {})

    @classmethod
    def _from_tree(cls, tree: Tree, given: Given) -> Self:
        tuner = cls.__new__(cls)
        tuner._restore(tree)
        return tuner

    def _restore(self, tree: Tree) -> None:
        described = json.loads(tree["parameters"])
        parameters = {name: from_description(**each) for name, each in described.items()}
        region = from_tree(tree["region"], Given(), ConvexSet)  # type: ignore[type-abstract]
        space = Space(parameters, tree["constraints"], region)
        self._start = saved_array(tree, "start", space.size)
        context = json.loads(tree["context"]) if "context" in tree else None
        columns = Columns(()) if context is None else Columns.from_tree(context)
        settings = {"space": space, "start": self._start, "context_size": len(columns.blank)}
        learner = rebuild(GridOptimizer, settings | {"rng": 0}, tree["state"])
        self._set_up(space, columns, learner, tree["maximize"], tree["history"] is not None)
        if self._records is not None:
            rows = tree["history"].reshape(-1, 2 + space.size)
            self._records.frombytes(rows.astype(float, casting="equiv").tobytes())
        if context is not None:
            for ticket, values in context["trials"]:
                self._contexts[operator.index(ticket)] = saved_values(columns.names, values)
            told = () if self._records is None else self._records[:: 2 + space.size]
            if sorted(self._contexts) != sorted([*told, *learner.open_tickets]):
                raise ValueError("the saved contexts are not those of the saved trials")

    def __getstate__(self) -> dict[str, Any]:
        rebuilt = (
            "_space",
            "_learner",
            "_sign",
            "_start",
            "_records",
            "_lock",
            "_columns",
            "_contexts",
        )
        others = {name: value for name, value in vars(self).items() if name not in rebuilt}
        return {"tree": self._to_tree(), "others": others}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._restore(state["tree"])
        vars(self).update(state["others"])

    def __repr__(self) -> str:
        goal = "maximising" if self.maximize else "minimising"
        lines = [
            f"<Tuner, {goal}: {self.rounds} rounds, {self.failed} failed, {self.open_asks} open"
        ]
        for (name, parameter), value in zip(
            self._space.parameters.items(), self.recommend().values(), strict=True
        ):
            is_tuned = name in self._space.ranges or name in self._space.choices
            shown = f"{value:.6g}" if isinstance(value, float) else repr(value)
            lines.append(f"{name} = {shown}" + (f" in {parameter!r}" if is_tuned else " (fixed)"))
        lines += [f"subject to {text}" for text in self.constraints]
        if self.context:
            lines.append(f"for a typical context of {', '.join(self.context)}")
        return "\n  ".join(lines) + ">"


def _ask(learner: GridOptimizer, row: Floats | None, context: dict[str, Any]) -> Trial:
    params, ticket = learner.ask_params(row), learner.ticket or 0
    return Trial(params, ticket, context, learner.positions(ticket).tobytes())

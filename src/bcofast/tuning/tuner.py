"""`Tuner`: named parameters in, a dict of values out."""

from __future__ import annotations

import copy
import json
import math
import operator
import threading
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self, SupportsFloat

from bcofast.adaptive.optimizer import warn_of_breach
from bcofast.core.checks import flag, positive
from bcofast.core.state import rebuild
from bcofast.storage.archive import Tree
from bcofast.storage.saveable import Given, Saveable, saved_array
from bcofast.tuning._context import Columns, checked_names, read_context
from bcofast.tuning._history import History, check_names, layout_of
from bcofast.tuning._learner import GridOptimizer
from bcofast.tuning._limits import Limits
from bcofast.tuning._past import PastReader, PastRow, checked_outcome
from bcofast.tuning._revision import Revision, changes
from bcofast.tuning._space import Space
from bcofast.tuning._trials import Inherited, Notes, inherited_run, own_run
from bcofast.tuning.parameters import ReadOnlyParameters

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from bcofast.core.checks import Floats, Seed
    from bcofast.reporting.report import Report


@dataclass(slots=True)
class Trial:
    """One set of values to try.

    Attributes
    ----------
    params : dict
        A value for each parameter, fixed ones included. One whose `when` does not hold is absent.
    ticket : int
        Names the trial in `tell` and `cancel`, also after a `save` and `load`.
    context : dict
        The ask's context as it was read: a float, a string, a boolean or None for each name.
        It is empty if the tuner has no context.
    seed : int or None
        The seed for this trial's simulation, if the tuner is `seeded`.
    """

    params: dict[str, Any]
    ticket: int
    context: dict[str, Any] = field(default_factory=dict)
    _mark: bytes = field(default=b"", repr=False, compare=False)
    seed: int | None = None


class Tuner(Saveable):
    """Tunes named parameters online, from one noisy loss for each trial.

    It is `Optimizer` underneath. Every trial and recommendation keeps the constraints, after
    rounding. Trials may be told in any order, and from any thread.

    Parameters
    ----------
    parameters : dict
        A `Real`, `Integer`, `Ordered` or `Choice` for each name. Any other value is fixed.
    constraints : list of str
        Such as ``"a + 2*b <= 100"`` or ``"mode == 'fast' or a * b <= 64"``. They are parsed, and
        never evaluated by Python.
    limits : list of str
        Up to 32 bounds on the means of measured quantities, such as ``"p99 <= 250"``. `tell` then
        takes the measurements. Unlike a constraint, a limit is learnt, so a trial may break it.
    context : list of str
        The names of up to 1,000 features that are known before each trial but not chosen, such as
        the load. The best values may depend on them.
    maximize : bool
        Whether what is told is a reward, and not a loss.
    seeded : bool
        Whether each trial has a `seed` for a simulator. Trials that share one are compared with
        each other, which cancels the noise that they have in common.
    history : bool
        Whether to keep every told trial and added row. Without it, memory stays flat.
    rng : seed or Generator, optional
    """

    def __init__(
        self,
        parameters: Mapping[str, Any],
        *,
        constraints: str | Iterable[str] = (),
        limits: str | Iterable[str] | None = (),
        context: str | Iterable[str] | None = (),
        maximize: bool = False,
        seeded: bool = False,
        history: bool = False,
        rng: Seed = None,
    ) -> None:
        space = Space(parameters, constraints)
        self._start = space.start()
        self._set_up(space, Columns(checked_names(context)), limits, maximize, seeded, history)
        self._learner = GridOptimizer(**self._settings(), rng=rng)

    def _set_up(
        self,
        space: Space,
        columns: Columns,
        limits: str | Iterable[str] | None,
        maximize: bool,
        seeded: bool,
        history: bool,
    ) -> None:
        for name in columns.names:
            if name in space.parameters:
                raise ValueError(f"{name!r} names both a parameter and a feature of the context")
        self._space, self._columns = space, columns
        self._limits = Limits(limits, space.parameters, columns.names)
        self._sign = -1.0 if flag(maximize, "maximize") else 1.0
        self._seeded, measured = flag(seeded, "seeded"), self._limits.names
        self._history = None
        if flag(history, "history"):
            self._history = History(space)
            check_names(
                {"parameter": space.parameters, "feature": columns.names, "measurement": measured},
                self._seeded,
            )
        self._layout = layout_of(self._seeded, columns.names, space.parameters, measured)
        self._past = PastReader(space, columns.names, self._limits, self._sign)
        self._notes = Notes()
        # It keeps all those in step with the learner, which an ask with a context may replace.
        self._lock = threading.RLock()

    def _settings(self) -> dict[str, Any]:
        """The learner's arguments, other than `rng`."""
        return {
            "space": self._space,
            "start": self._start,
            "context_size": len(self._columns.blank),
            "limits": self._limits.bounds,
            "seeded": self._seeded,
        }

    def ask(self, context: Any = None) -> Trial:
        """The next values to try. The first trial has the start values.

        Parameters
        ----------
        context : mapping, pandas row or namedtuple
            Needed if the tuner has a context, and read by name. Numbers and times may have any
            units. A string, boolean or Enum is a category. None or NaN is a missing value.
        """
        if context is None and not self._columns.names:
            if self._history is None:
                return self._ask(self._learner, None, {})
            with self._lock:
                trial = self._ask(self._learner, None, {})
                self._notes.asked[trial.ticket] = time.time()
            return trial
        values = read_context(self._columns.names, context)
        with self._lock:
            columns, learner = self._columns, self._learner
            row, unplaced = columns.encode(values)
            if unplaced and (columns := columns.including(unplaced)) is not self._columns:
                row, unplaced = columns.encode(values)
                learner = self._learner_for(columns)
            trial = self._ask(learner, row, values)
            # Nothing has changed until here, in case the learner refuses the ask.
            self._columns, self._learner = columns, learner
            self._notes.contexts[trial.ticket] = tuple(values.values())
            if self._history is not None:
                self._notes.asked[trial.ticket] = time.time()
            columns.remember(unplaced)
        return trial

    def _learner_for(self, columns: Columns) -> GridOptimizer:
        learner, changed = self._learner, columns.changes_from(self._columns)
        if len(columns.blank) > learner.context_size or (len(changed) and learner.has_rows):
            return learner.widened(self._space, self._start, columns.blank, changed)
        return learner

    def _ask(self, learner: GridOptimizer, row: Floats | None, context: dict[str, Any]) -> Trial:
        params, ticket = learner.ask_params(row), learner.ticket or 0
        seed = learner.seed_for(ticket) if self._seeded else None
        return Trial(params, ticket, context, learner.positions(ticket).tobytes(), seed)

    def _context_of(self, ticket: int) -> dict[str, Any]:
        return dict(zip(self._columns.names, self._notes.contexts.get(ticket, ()), strict=True))

    def _mark(self, ticket: int) -> bytes:
        if (inherited := self._notes.inherited.get(ticket)) is not None:
            return bytes.fromhex(inherited.mark)
        return self._learner.positions(ticket).tobytes()

    def _ticket(self, trial: Trial | int) -> int:
        if trial is None:
            raise TypeError("expected a trial or its ticket, not None")
        if not isinstance(trial, Trial):
            return trial
        if trial._mark and trial._mark != self._mark(trial.ticket):
            raise ValueError(
                f"this tuner's trial {trial.ticket} has other values: the one given is from "
                "another tuner, or was asked after the save that this one was loaded from"
            )
        return trial.ticket

    def tell(
        self,
        trial: Trial | int,
        loss: SupportsFloat,
        *,
        measured: Any = None,
        played: Mapping[str, Any] | None = None,
        duration: float | None = None,
    ) -> None:
        """Report how a trial went.

        Parameters
        ----------
        trial : Trial or int
            An open trial, or its ticket.
        loss : float
            The reward, if maximising. NaN is a failed measurement. An infinitely bad value marks
            the trial's values as unacceptable.
        measured : mapping, pandas row or namedtuple
            A number for each name in the `limits`. NaN is a failed measurement, and an infinity
            beyond a limit marks the values as unacceptable. It may be left out if the loss is
            not finite.
        played : dict, optional
            Values that were used in place of the trial's. They must keep ranges and constraints.
            The context stays that of the ask.
        duration : float, optional
            The trial's seconds, for the history. By default it is the time since the ask.
        """
        ticket, value = self._ticket(trial), checked_outcome(loss, self._sign)
        if duration is not None:
            duration = positive(duration, "duration", or_zero=True)
        with self._lock:
            inherited = None
            if self._notes.inherited:
                self._learner.positions(ticket)  # which checks the ticket
                inherited = self._notes.inherited.get(ticket)
            values, signed = {}, None
            if measured is not None or self._limits.names or inherited:
                earlier = inherited.measured if inherited else None
                values = self._limits.read(measured, math.isfinite(value), earlier)
                signed = self._limits.signed(values)
            learner, params, positions = self._learner, None, None
            if inherited:
                params, positions = inherited_run(self._space, inherited, played)
            elif played is not None or self._history is not None:
                params, positions = own_run(self._space, learner, ticket, played)
            seed = learner.seed_for(ticket) if self._seeded else None
            if inherited and positions is None:
                self._tell_as_past(ticket, params or {}, value, values)
            else:
                learner.tell_played(ticket, self._sign * value, positions, signed)
            if self._history is not None and params is not None:
                layout, now = self._layout, time.time()
                if not inherited and self._space.logic.conditional:
                    params = {name: params.get(name) for name in self._space.parameters}
                elif inherited:
                    layout = layout_of(self._seeded, self.context, params, values)
                if duration is None and ticket in self._notes.asked:
                    duration = max(now - self._notes.asked[ticket], 0.0)
                row: list[Any] = [operator.index(ticket)] + [seed] * self._seeded
                row += [*self._context_of(ticket).values(), *params.values(), value]
                self._history.extend(layout, [[*row, *values.values(), now, duration]])
            self._notes.forget(ticket)

    def _tell_as_past(
        self, ticket: int, params: dict[str, Any], loss: float, measured: dict[str, float]
    ) -> None:
        """As a round, values from outside the space could come to be recommended."""
        self._learner.close_unlearnt(ticket, loss)
        if self._space.has_names_of(params):
            self._learn_past([(self._context_of(ticket), params, loss, measured)])

    def add(
        self,
        params: Any,
        loss: SupportsFloat | None = None,
        *,
        context: Any = None,
        measured: Any = None,
    ) -> int:
        """Learn from a past measurement, or from a table of them. They do not count as rounds.

        If a row cannot be read, the error names it, and nothing is added.

        Parameters
        ----------
        params : mapping, or a table
            The values that ran, which may be outside the ranges, steps and constraints. A table is
            a DataFrame, a list of dicts or a mapping of columns, oldest first. It has a column for
            each parameter, feature and measurement, and one named ``loss``. Others are ignored.
        loss : float
            As for `tell`. It is left out for a table, as are `context` and `measured`.
        context : mapping, pandas row or namedtuple
            As for `ask`.
        measured : mapping, pandas row or namedtuple, optional
            As for `tell`, but any name may be left out.

        Returns
        -------
        int
            How many rows the model was given. It has no place for a value that a `Choice` does not
            offer, another value of a fixed parameter, or one that is not positive on a log scale.
            Such rows go into the history only.
        """
        if loss is not None:
            rows = [self._past.row(params, loss, context, measured)]
        elif context is not None or measured is not None:
            raise TypeError("add needs a loss; a table has its context and measurements as columns")
        else:
            rows = self._past.table(params)
        with self._lock:
            used = self._learn_past(rows)
            if self._history is not None:
                own = [None] * (1 + self._seeded)
                self._history.extend(
                    self._layout,
                    (
                        [*own, *c.values(), *p.values(), x, *m.values(), None, None]
                        for c, p, x, m in rows
                    ),
                )
        return used

    def _learn_past(self, rows: list[PastRow]) -> int:
        columns, usable = self._past.for_learner(rows, self._columns)
        if columns is not self._columns:
            self._columns, self._learner = columns, self._learner_for(columns)
        if usable:
            self._learner.add(**usable)
        return len(usable.get("loss", ()))

    def revised(
        self,
        parameters: Mapping[str, Any] | None = None,
        *,
        constraints: str | Iterable[str] | None = None,
        limits: str | Iterable[str] | None = None,
    ) -> Self:
        """A new tuner with these in place of the old. This one stays as it is.

        It keeps what was learnt, the history and the open trials. A confirmation is dropped.

        Parameters
        ----------
        parameters : dict, optional
            All of them, such as ``tuner.parameters | {"web": Integer(4, 128)}``.
        constraints, limits : list of str, optional
            All of them. An empty list leaves none.
        """
        space, new_limits = self._proposed(parameters, constraints, limits)
        new = copy.copy(self)
        if not changes(self._space, self._limits, space, new_limits):
            return new
        history, notes, has_history = new._history, new._notes, new._history is not None
        revision = Revision(new._space, new._limits, new._start, space, new_limits)
        for ticket, params in new._learner.open_params():
            asked = Inherited(params, new._mark(ticket).hex(), list(self._limits.names))
            notes.inherited.setdefault(ticket, asked)
        new._set_up(space, new._columns, new_limits.texts, self.maximize, self.seeded, has_history)
        new._start, new._learner = revision.start, revision.learner(new._learner)
        new._history, new._notes = history, notes
        if history is not None:
            history.space = space
        return new

    def changes(
        self,
        parameters: Mapping[str, Any] | None = None,
        *,
        constraints: str | Iterable[str] | None = None,
        limits: str | Iterable[str] | None = None,
    ) -> list[str]:
        """What `revised` would change, as a sentence for each difference.

        Parameters
        ----------
        parameters, constraints, limits : optional
            As for `revised`.
        """
        return changes(self._space, self._limits, *self._proposed(parameters, constraints, limits))

    def _proposed(
        self,
        parameters: Mapping[str, Any] | None,
        constraints: str | Iterable[str] | None,
        limits: str | Iterable[str] | None,
    ) -> tuple[Space, Limits]:
        space = Space(
            self._space.parameters if parameters is None else parameters,
            self.constraints if constraints is None else constraints,
        )
        limits = self.limits if limits is None else limits
        return space, Limits(limits, space.parameters, self.context)

    def confirm(self, rounds: int) -> None:
        """Spend the next trials on a randomised comparison of the recommendation with the start.

        They come in pairs, one of each in random order. `report` then rests on those losses.

        Parameters
        ----------
        rounds : int
            At least 4. An odd number is rounded up.
        """
        with self._lock:
            self._learner.confirm(rounds)

    def report(self) -> Report:
        """How much better the recommendation is than the start, as a `Report`."""
        from bcofast.tuning import _report

        return _report.report(self)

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
            self._notes.forget(ticket)

    def recommend(self, context: Any = None) -> dict[str, Any]:
        """The best values now, without exploration. It warns if they clearly break a limit.

        Parameters
        ----------
        context : mapping, pandas row or namedtuple, optional
            As for `ask`. Without it, the values are those for a typical context.
        """
        with self._lock:
            learner, row = self._learner, self._row(context)
            positions, breached = learner.recommend_positions(row), []
            if self._limits.names:
                breached = self._limits.breached(learner.estimate_limits(positions, row))
        for text in breached:
            warn_of_breach(repr(text))
        return learner.codec.params(positions)

    def estimate_limits(
        self, params: Mapping[str, Any] | None = None, context: Any = None
    ) -> dict[str, tuple[float, float, float]]:
        """The mean of each measured quantity, by name, as (estimate, low, high).

        The last two are a 95% interval from the local model, which holds near recent trials.
        All three are NaN before the first measurement.

        Parameters
        ----------
        params : dict, optional
            Where to estimate it. A parameter that is left out has its recommended value.
        context : mapping, pandas row or namedtuple, optional
            As for `recommend`.
        """
        with self._lock:
            row = self._row(context)
            positions = self._learner.recommend_positions(row)
            if params is not None:
                positions = self._space.positions(
                    self._learner.codec.params(positions) | dict(params)
                )
            return self._limits.named(self._learner.estimate_limits(positions, row))

    def _row(self, context: Any) -> Floats | None:
        if context is None:
            return None
        return self._columns.encode(read_context(self._columns.names, context))[0]

    @property
    def parameters(self) -> dict[str, Any]:
        """The parameters, by name, as a read-only copy. To change them, use `revised`."""
        return ReadOnlyParameters(copy.deepcopy(self._space.parameters))

    @property
    def constraints(self) -> tuple[str, ...]:
        """The constraints' text."""
        return self._space.constraints

    @property
    def limits(self) -> tuple[str, ...]:
        """The limits' text."""
        return self._limits.texts

    @property
    def context(self) -> tuple[str, ...]:
        """The names of the context's features."""
        return self._columns.names

    @property
    def maximize(self) -> bool:
        """Whether what is told is a reward."""
        return self._sign < 0

    @property
    def seeded(self) -> bool:
        """Whether each trial has a seed."""
        return self._seeded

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
            inherited = self._notes.inherited
            return [
                Trial(
                    copy.deepcopy(inherited[ticket].params) if ticket in inherited else params,
                    ticket,
                    self._context_of(ticket),
                    seed=self._learner.seed_for(ticket),
                )
                for ticket, params in self._learner.open_params()
            ]

    @property
    def history(self) -> list[dict[str, Any]]:
        """A dict for each told trial and added row, which pandas reads as is.

        It has `ticket`, `seed` if there is one, the context, the values, `loss`, what was measured,
        `time` and `duration`. An added row has None for its ticket, seed, time and duration.
        """
        with self._lock:
            return self._kept_history().rows()

    @property
    def history_columns(self) -> dict[str, NDArray[Any]]:
        """The history as an array for each name. A row that lacks a value has None."""
        with self._lock:
            return self._kept_history().named_columns(self._layout)

    def _kept_history(self) -> History:
        if self._history is None:
            raise RuntimeError("no history is kept; ask for one with Tuner(..., history=True)")
        return self._history

    def _to_tree(self) -> Tree:
        with self._lock:
            context = self._columns.to_tree() | {"trials": list(self._notes.contexts.items())}
            return (
                self._space.to_tree()
                | {
                    "limits": list(self.limits),
                    "maximize": self.maximize,
                    "seeded": self.seeded,
                    "start": self._start,
                    "history": None if self._history is None else self._history.to_tree(),
                    "notes": self._notes.to_text(),
                    "state": self._learner._state(),
                }
                | ({"context": json.dumps(context)} if self.context else {})
            )

    @classmethod
    def _from_tree(cls, tree: Tree, given: Given) -> Self:
        tuner = cls.__new__(cls)
        tuner._restore(tree)
        return tuner

    def _restore(self, tree: Tree) -> None:
        space = Space.from_tree(tree)
        self._start = saved_array(tree, "start", space.size)
        context = json.loads(tree["context"]) if "context" in tree else None
        columns = Columns(()) if context is None else Columns.from_tree(context)
        # Release 0.1.0 had neither limits nor seeds.
        limits, seeded = tree.get("limits", ()), tree.get("seeded", False)
        self._set_up(space, columns, limits, tree["maximize"], seeded, tree["history"] is not None)
        self._learner = rebuild(GridOptimizer, self._settings() | {"rng": 0}, tree["state"])
        if self._history is not None:
            self._history = History.from_tree(tree["history"], space)
        text = tree.get("notes", self._notes.to_text())
        self._notes = Notes.from_saved(text, context, columns.names, self._learner.open_tickets)

    def __getstate__(self) -> dict[str, Any]:
        rebuilt = (
            "_space",
            "_learner",
            "_sign",
            "_start",
            "_seeded",
            "_limits",
            "_history",
            "_lock",
            "_columns",
            "_notes",
            "_layout",
            "_past",
        )
        others = {name: value for name, value in vars(self).items() if name not in rebuilt}
        return {"tree": self._to_tree(), "others": others}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._restore(state["tree"])
        vars(self).update(state["others"])

    def __repr__(self) -> str:
        goal = "maximising" if self.maximize else "minimising"
        goal += " with seeds" if self.seeded else ""
        lines = [
            f"<Tuner, {goal}: {self.rounds} rounds, {self.failed} failed, {self.open_asks} open"
        ]
        values = self._learner.recommend_params()
        for name, parameter in self._space.parameters.items():
            value = values.get(name)
            shown = f"= {value:.6g}" if isinstance(value, float) else f"= {value!r}"
            place = f"in {parameter!r}" if name in self._space.tuned else "(fixed)"
            lines.append(f"{name} {shown if name in values else 'is inactive'} {place}")
        lines += [f"subject to {text}" for text in self.constraints]
        lines += [f"with the limit {text}" for text in self.limits]
        if self.context:
            lines.append(f"for a typical context of {', '.join(self.context)}")
        return "\n  ".join(lines) + ">"

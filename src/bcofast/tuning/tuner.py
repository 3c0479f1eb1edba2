"""`Tuner`: named parameters in, a dict of values out."""

from __future__ import annotations

import json
import math
import operator
import threading
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self, SupportsFloat

from bcofast.adaptive.optimizer import warn_of_breach
from bcofast.core.checks import flag
from bcofast.core.state import rebuild
from bcofast.sets import ConvexSet
from bcofast.storage.archive import Tree
from bcofast.storage.saveable import Given, Saveable, from_tree, saved_array, to_tree
from bcofast.tuning._context import Columns, checked_names, read_context, saved_values
from bcofast.tuning._history import History
from bcofast.tuning._learner import GridOptimizer, checked_loss
from bcofast.tuning._limits import Limits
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
        A `Real`, `Integer` or `Choice` for each name. A plain value is a fixed parameter.
    constraints : list of str
        Linear comparisons such as ``"a + 2*b <= 100"``. They are parsed, and never evaluated.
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
        Whether to keep every told trial. Without it, memory stays flat.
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
            self._history = History(space.size, measured, self._seeded)
            self._history.check_names(
                {"parameter": space.parameters, "feature": columns.names, "measurement": measured}
            )
        # The contexts of the open trials and the history, by ticket. The learner's rows would not
        # do, since they leave out a category that has no column.
        self._contexts: dict[int, tuple[Any, ...]] = {}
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
            return self._ask(self._learner, None, {})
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
            trial = self._ask(learner, row, values)
            # Nothing has changed until here, in case the learner refuses the ask.
            self._columns, self._learner = columns, learner
            self._contexts[trial.ticket] = tuple(values.values())
            columns.remember(unplaced)
        return trial

    def _ask(self, learner: GridOptimizer, row: Floats | None, context: dict[str, Any]) -> Trial:
        params, ticket = learner.ask_params(row), learner.ticket or 0
        seed = learner.seed_for(ticket) if self._seeded else None
        return Trial(params, ticket, context, learner.positions(ticket).tobytes(), seed)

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
        self,
        trial: Trial | int,
        loss: SupportsFloat,
        *,
        measured: Any = None,
        played: Mapping[str, Any] | None = None,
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
        """
        ticket, value = self._ticket(trial), checked_loss(loss)
        if self._sign * value == -math.inf:
            raise ValueError(f"a loss of {value} is infinitely good; tell NaN for a failed trial")
        values, signed = {}, None
        if measured is not None or self._limits.names:
            values = self._limits.read(measured, is_needed=math.isfinite(value))
            signed = self._limits.signed(values)
        with self._lock:
            learner, positions = self._learner, None
            if played is not None:
                positions = self._replaced(learner.positions(ticket), played, "what was played")
            if self._history is not None:
                used = learner.positions(ticket) if positions is None else positions
                seed = learner.seed_for(ticket)
            learner.tell_played(ticket, self._sign * value, positions, signed)
            if self._history is not None:
                self._history.append(
                    ticket=[ticket],
                    loss=[value],
                    positions=used.tolist(),
                    seed=[] if seed is None else [seed],
                    measured=values.values(),
                )
            elif self._contexts:
                del self._contexts[operator.index(ticket)]

    def _replaced(self, positions: Floats, values: Mapping[str, Any], what: str) -> Floats:
        return self._space.positions(self._learner.codec.params(positions) | dict(values), what)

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
                positions = self._replaced(positions, params, "what was given")
            return self._limits.named(self._learner.estimate_limits(positions, row))

    def _row(self, context: Any) -> Floats | None:
        if context is None:
            return None
        return self._columns.encode(read_context(self._columns.names, context))[0]

    @property
    def parameters(self) -> dict[str, Any]:
        """The parameters, by name."""
        return dict(self._space.parameters)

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
            return [
                Trial(params, ticket, self._context_of(ticket), seed=self._learner.seed_for(ticket))
                for ticket, params in self._learner.open_params()
            ]

    @property
    def history(self) -> list[dict[str, Any]]:
        """A dict for each told trial, which pandas reads as is.

        It has `ticket`, `seed` if there is one, the context, the values, `loss` and what was
        measured.
        """
        if self._history is None:
            raise RuntimeError("no history is kept; ask for one with Tuner(..., history=True)")
        with self._lock:
            return list(self._history.rows(self._learner.codec.params, self._context_of))

    def _to_tree(self) -> Tree:
        with self._lock:
            state = self._learner._state()
            history = None if self._history is None else self._history.to_array()
            context = self._columns.to_tree() | {"trials": list(self._contexts.items())}
        described = {name: describe(each) for name, each in self._space.parameters.items()}
        return {
            "parameters": json.dumps(described),  # as text, so that no value passes for a tree
            "constraints": list(self.constraints),
            "limits": list(self.limits),
            "maximize": self.maximize,
            "seeded": self.seeded,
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
        # Release 0.1.0 had neither limits nor seeds.
        limits, seeded = tree.get("limits", ()), tree.get("seeded", False)
        self._set_up(space, columns, limits, tree["maximize"], seeded, tree["history"] is not None)
        self._learner = rebuild(GridOptimizer, self._settings() | {"rng": 0}, tree["state"])
        if self._history is not None:
            self._history.extend(tree["history"])
        if context is not None:
            for ticket, values in context["trials"]:
                self._contexts[operator.index(ticket)] = saved_values(columns.names, values)
            told = () if self._history is None else self._history.columns()["ticket"].flat
            if sorted(self._contexts) != sorted([*told, *self._learner.open_tickets]):
                raise ValueError("the saved contexts are not those of the saved trials")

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
            "_contexts",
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
        for (name, parameter), value in zip(
            self._space.parameters.items(), self._learner.recommend_params().values(), strict=True
        ):
            is_tuned = name in self._space.ranges or name in self._space.choices
            shown = f"{value:.6g}" if isinstance(value, float) else repr(value)
            lines.append(f"{name} = {shown}" + (f" in {parameter!r}" if is_tuned else " (fixed)"))
        lines += [f"subject to {text}" for text in self.constraints]
        lines += [f"with the limit {text}" for text in self.limits]
        if self.context:
            lines.append(f"for a typical context of {', '.join(self.context)}")
        return "\n  ".join(lines) + ">"

"""Carries what a learner knows into another space, or under other limits."""

import contextlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bcofast.core.checks import Floats
from bcofast.tuning._codec import Codec
from bcofast.tuning._grid import Grid
from bcofast.tuning._learner import GridOptimizer
from bcofast.tuning._limits import Limits
from bcofast.tuning._past import PastValues
from bcofast.tuning._rules import Rules
from bcofast.tuning._space import Space

#: The columns of a row of rounds, as in adaptive/tables.pxd. The record follows the measurements.
ROUND, LOSS, SEED, MEASURED = range(4)


class Revision:
    """A round is *exact* if the new space can say just what ran, even outside its ranges.

    Exact rounds stay rounds. The others become past rows, which the learner trusts less.
    `start` is the new space's.
    """

    def __init__(
        self, old: Space, old_limits: Limits, old_start: Floats, new: Space, new_limits: Limits
    ) -> None:
        self._old, self._old_limits, self._new, self._new_limits = old, old_limits, new, new_limits
        self._values = PastValues(new)
        self._grid = Grid(new.program, new.inner_position(new.region))
        self._rules = Rules(new, Codec(new), self._grid)
        self._is_comparable = old.parameters.keys() == new.parameters.keys() and (
            _equalities(new) <= _equalities(old)  # the model sees nothing across an equality
        )
        self.start = new.start()
        self._keep_start(old_start)

    def _keep_start(self, old_start: Floats) -> None:
        """Where no start is given, the one that has run stays, so that gains stay comparable."""
        start = self._converted(old_start[None])[0][0]
        is_kept = [each.start is None for each in self._new.ranges.values()]
        start = np.where(is_kept + [False] * len(self._new.choices), start, self.start)
        if self._is_inside(start[None])[0]:
            with contextlib.suppress(ValueError):
                self._new._check_steps(start[: len(is_kept)])
                self.start = start

    def _converted(self, records: Floats) -> tuple[Floats, NDArray[np.bool_]]:
        """The records with new positions, and which are exact. The start fills in for the rest."""
        old, numbers = self._old, len(self._old.ranges)
        values = records[:, : old.size].copy()
        values[:, :numbers] = old._origins + old._steps * values[:, :numbers]
        positions, is_exact = np.empty((len(records), self._new.size)), np.empty(len(records), bool)
        for i, row in enumerate(values.tolist()):
            named = old.parameters | dict(zip(old.tuned, row, strict=True))
            for name, listed in old.listed.items():
                named[name] = listed.values[int(named[name])]
            for name in old.inactive(named):
                del named[name]
            positions[i], is_exact[i] = self._values.place(named)
        for j, (name, each) in enumerate(self._new.ranges.items()):
            if name in self._values.fixed:
                positions[:, j] = self.start[j]
            elif name in old.listed or name in self._new.listed:
                continue
            elif name in old.ranges and old.ranges[name]._line == each._line:  # without rounding
                same = records[:, list(old.ranges).index(name)]
                positions[:, j] = np.where(np.isnan(positions[:, j]), np.nan, same)
        positions = np.where(np.isnan(positions), self.start, positions)
        return np.hstack([positions, records[:, old.size :]]), is_exact & self._is_comparable

    def _is_inside(self, records: Floats) -> NDArray[np.bool_]:
        program, numbers = self._new.program, records[:, : len(self._new.ranges)]
        is_on_step = (numbers == np.rint(numbers)) | ~program.discrete
        is_in_range = (program.lb <= numbers) & (numbers <= program.ub) & is_on_step
        sums = numbers @ program.rows.T
        holds = (program.low <= sums) & (sums <= program.high)
        is_inside = np.asarray(is_in_range.all(axis=1) & holds.all(axis=1))
        for i in np.flatnonzero(is_inside) if self._new.logic.rules.texts else ():
            is_inside[i] = self._rules.allows(records[i, : self._new.size])
        return is_inside

    def _nearest(self, positions: Floats) -> Floats:
        """Allowed positions near these converted ones."""
        if self._is_inside(positions[None])[0]:
            return positions
        space, numbers = self._new, len(self._new.ranges)
        target = positions[:numbers].clip(space.program.lb, space.program.ub)
        if len(space.program.rows) or space.logic.log_rows:
            target = space.positions_at(space.region.project(space.coordinates(target)))
        found = self._grid.nearest(target)
        rounded = np.append(self.start[:numbers] if found is None else found, positions[numbers:])
        ends = [len(each.values) - 1 for each in space.choices.values()]
        lowest, highest = (
            np.r_[space.program.lb, np.zeros(len(ends))],
            np.r_[space.program.ub, ends],
        )
        settled = self._rules.search(rounded, lowest, highest)
        return self.start if isinstance(settled, list) else settled

    def _rows(self, rows: Floats) -> tuple[Floats, NDArray[np.bool_]]:
        """Rows of rounds under the new limits and in the new space, and which are exact."""
        known = {
            limit.name: limit.sign * rows[:, MEASURED + k]
            for k, limit in enumerate(self._old_limits.each)
        }
        unknown = np.full(len(rows), np.nan)
        measured = [limit.sign * known.get(limit.name, unknown) for limit in self._new_limits.each]
        for column in measured:  # a refusal under a limit from the other side measures nothing
            column[column == -np.inf] = np.nan
        records, is_exact = self._converted(rows[:, MEASURED + len(self._old_limits.each) :])
        return np.column_stack([rows[:, :MEASURED], *measured, records]), is_exact

    def learner(self, old: GridOptimizer) -> GridOptimizer:
        state, size = old._state(), self._new.size
        first = MEASURED + len(self._new_limits.each)
        store = state["observations"]
        dropped, count = store["dropped"][0], len(store["losses"])
        stored = [dropped + np.arange(count), store["losses"], store.get("seeds", np.zeros(count))]
        stored += [store[f"measured_{k}"] for k in range(old.measured_size)]
        rounds, is_exact = self._rows(np.column_stack([*stored, store["actions"]]))
        journal, is_kept = self._rows(state["journal"]["rows"])
        # A learner that has outgrown its store has no more use for what was added.
        past, is_usable = self._rows(state["past"]["rows"][: 0 if dropped else None])
        past = np.vstack([past[is_usable | ~is_usable.any()], rounds[~is_exact]])
        rounds = rounds[is_exact]
        outside = np.flatnonzero(~self._is_inside(rounds[:, first:]))
        stand_ins = (rounds[:, ROUND] < store["inferred"][0]).sum()
        observations = {f"measured_{k}": rounds[:, MEASURED + k] for k in range(first - MEASURED)}
        observations |= {"seeds": rounds[:, SEED]} if old.seeded else {}
        observations |= {"actions": rounds[:, first:], "losses": rounds[:, LOSS]}
        observations |= {"dropped": store["dropped"], "inferred": store["dropped"] + stand_ins}

        # Each open ask gets a placeholder, as the tuner keeps its values. Its confirmation is over.
        memos = state["tickets"]["memos"][:, self._old.size :]
        memos[:, old.context_size] = 0
        memos = np.hstack([np.tile(self.start, (len(memos), 1)), memos])
        best, previous = self._converted(
            np.array([state["recommendation"], state["pacing"]["previous"]])
        )[0]
        if not state["tickets"]["issued"][0]:
            previous = self.start
        entry = self._nearest(previous)
        stable: dict[str, Any] = {
            "rounds": state["rounds"],
            "failed": state["failed"],
            "tickets": state["tickets"] | {"memos": memos},
            "observations": observations,
            "first_allowed": store["dropped"] + outside.max(initial=-1) + 1,
            "journal": {"rows": journal[is_kept]},
            "pacing": state["pacing"] | {"previous": entry},
            "recommendation": self._nearest(best) if len(rounds) or len(past) else self.start,
        }
        if self._new_limits.texts == self._old_limits.texts:  # which a cell's faults are of
            cells = state["cells"]["table"]["rows"]
            records, is_kept = self._converted(cells[:, -self._old.size :])
            rows = np.hstack([cells[:, : -self._old.size], records])
            stable["cells"] = {"table": {"rows": rows[is_kept & self._is_inside(records)]}}
        new = old.successor(
            stable, self._new, self.start, old.context_size, self._new_limits.bounds
        )
        has_moved = (entry != previous)[: len(self._new.ranges)] & np.isfinite(self._new.max_steps)
        new.has_stepped |= bool(has_moved.any())
        if self._new_limits.texts != self._old_limits.texts:
            new._replan()
        if len(past):
            new.add(
                past[:, first : first + size],
                past[:, LOSS],
                context=past[:, first + size :] if old.context_size else None,
                measured=past[:, MEASURED:first],
            )
        return new


def _equalities(space: Space) -> set[str]:
    linear = {each.text for each in space.comparisons if each.relation == "=="}
    return linear | {repr(row) for row in space.logic.log_rows if row.is_equality}


def changes(old: Space, old_limits: Limits, new: Space, new_limits: Limits) -> list[str]:
    """A sentence for each difference."""

    def shown(space: Space, name: str) -> str:
        each = space.parameters[name]
        return repr(each) if name in space.tuned else f"fixed at {each!r}"

    found = []
    for name in old.parameters | new.parameters:
        if name not in old.parameters:
            found.append(f"the parameter {name} is new: {shown(new, name)}")
        elif name not in new.parameters:
            found.append(f"the parameter {name} is dropped")
        elif shown(old, name) != shown(new, name):
            found.append(f"{name} was {shown(old, name)}, and is now {shown(new, name)}")
    for kind, before, after in (
        ("constraint", old.constraints, new.constraints),
        ("limit", old_limits.texts, new_limits.texts),
    ):
        found += [f"the {kind} {text!r} is dropped" for text in before if text not in after]
        found += [f"the {kind} {text!r} is new" for text in after if text not in before]
    return found

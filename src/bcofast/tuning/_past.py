"""Reads past measurements, whose values need not be allowed today."""

import decimal
import math
import numbers
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, SupportsFloat

import numpy as np

from bcofast.core.checks import LARGEST
from bcofast.tuning._context import Columns, read_context
from bcofast.tuning._learner import checked_loss
from bcofast.tuning._limits import Limits
from bcofast.tuning._space import Space
from bcofast.tuning.parameters import ON_STEP, Listed, Parameter, Range, json_text, plain

#: The context, the values, the loss and the measurements, as they were read.
type PastRow = tuple[dict[str, Any], dict[str, Any], float, dict[str, float]]
_ON_STEP = float(ON_STEP)


def checked_outcome(loss: SupportsFloat, sign: float) -> float:
    value = checked_loss(loss)
    if sign * value == -math.inf:
        raise ValueError(f"a loss of {value} is infinitely good; tell NaN for a failed trial")
    return value


def is_missing(value: Any) -> bool:
    """pandas' own missing values are recognised without importing it."""
    if isinstance(value, float | np.floating | decimal.Decimal):
        return math.isnan(value)
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def as_mapping(row: Any) -> Any:
    if type(row) is dict:
        return row
    if hasattr(type(row), "_asdict"):
        return row._asdict()
    if not hasattr(row, "keys"):
        raise TypeError(f"expected a mapping or a pandas row, not {type(row).__name__}")
    return dict(row)


def table_rows(table: Any, names: Sequence[str]) -> Iterator[Any]:
    """The rows of a list; or those of a DataFrame or mapping of columns, with only these names."""
    if not hasattr(table, "keys"):
        if isinstance(table, str | bytes) or not isinstance(table, Iterable):
            raise TypeError(
                "a table is a DataFrame, a list of dicts or a mapping of columns, "
                f"not {type(table).__name__}"
            )
        return iter(table)
    keys, columns = list(table.keys()), {}
    if "loss" not in keys:
        raise ValueError("add needs a loss: add(params, loss), or a table with a column 'loss'")
    for name in (name for name in names if name in keys):
        column = table[name]
        is_column = getattr(column, "ndim", 1) == 1 and isinstance(column, Iterable)
        if not is_column or isinstance(column, str | bytes | Mapping):
            raise TypeError(
                f"the table's {name!r} must be one column, not {column!r:.60}; "
                "for one row, use add(params, loss)"
            )
        is_plain = hasattr(column, "tolist") and getattr(column.dtype, "kind", "") not in "mM"
        columns[name] = column.tolist() if is_plain else list(column)
    for name, column in columns.items():
        if len(column) != len(columns["loss"]):
            raise ValueError(
                f"the table's {name!r} has {len(column):,} rows, "
                f"but its 'loss' has {len(columns['loss']):,}"
            )
    return (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))


class PastValues:
    """Places values in a space, on its lines but perhaps beyond its ranges, steps and constraints.

    `fixed` has each parameter that has only one value, with that value.
    """

    def __init__(self, space: Space) -> None:
        self._space, self._parameters = space, space.parameters
        self._conditional = {name for name, each in space.tuned.items() if each.when}
        self._lines: list[tuple[str, float, float, bool, float]] = [
            (name, float(a), float(b), each.step is not None, 0 if each.log else -math.inf)
            for name, each in space.ranges.items()
            for a, b in [each._line]
        ]
        self._indices = {
            name: {value: i for i, value in enumerate(each.values) if type(value) is str}
            for name, each in space.listed.items()
        }
        self.fixed = {
            name: each.low if isinstance(each, Range) else each
            for name, each in space.parameters.items()
            if (each.low == each.high if isinstance(each, Range) else not isinstance(each, Listed))
        }

    def read(self, row: Mapping[str, Any]) -> dict[str, Any]:
        """A plain value for each parameter. A fixed or inactive one that is left out is None."""
        values: dict[str, Any] = {}
        absent = []
        for name, each in self._parameters.items():
            value = row.get(name, math.nan)
            kind = type(value)
            if name in self._conditional and is_missing(value) and not _offers(each, value):
                values[name] = None
                absent.append(name)
            elif isinstance(each, Range):
                if not ((kind is float or kind is int) and abs(value) <= LARGEST):
                    value = _number(value, name)
                values[name] = float(value)
            elif kind is str:
                values[name] = value
            elif isinstance(each, Listed):
                if is_missing(value) and not _offers(each, value):
                    raise _lack(name)
                index = self.index(name, value)
                values[name] = plain(value) if index is None else each.values[index]
            elif is_missing(value):
                values[name] = None
            else:
                json_text(plain(value), repr(name))
                values[name] = plain(value)
        # Under a value that is no longer offered, nothing says which parameters were active.
        if absent and all(
            name in absent or self.index(name, values[name]) is not None for name in self._indices
        ):
            inactive = self._space.inactive(values)
            for name in (name for name in absent if name not in inactive):
                raise _lack(name)
        return values

    def index(self, name: str, value: Any) -> int | None:
        if type(value) is str:
            return self._indices[name].get(value)
        try:
            index: int = self._parameters[name]._position(value, repr(name))
        except ValueError:
            return None
        return index

    def place(self, values: Mapping[str, Any]) -> tuple[list[float], bool]:
        """The positions, and whether they say all about the values.

        A position is NaN if the value is absent, or if the space has no place for it.
        """
        positions: list[float] = []
        is_exact = True
        for name, origin, step, has_steps, floor in self._lines:
            value: Any = values.get(name)
            if name in self._indices:
                value = self.index(name, value) if name in values else None
            if type(value) in (float, int) and floor < value and abs(value) <= LARGEST:
                position = (value - origin) / step
                if has_steps and abs(position) < 2**53:
                    whole = round(position)
                    position = whole if abs(position - whole) <= _ON_STEP else position
                if abs(position) <= LARGEST:
                    positions.append(position)
                    continue
            positions.append(math.nan)
            is_exact = False
        for name in self._space.choices:
            index = self.index(name, values[name]) if name in values else None
            positions.append(math.nan if index is None else index)
            is_exact &= index is not None
        inactive = self._space.inactive(values) if self._conditional else []
        if inactive:
            for j, name in enumerate(self._space.tuned):
                positions[j] = self._space.unused(j) if name in inactive else positions[j]
            is_exact = not any(map(math.isnan, positions))
        for name, value in self.fixed.items():
            is_exact &= values.get(name) is None or values[name] == value or name in inactive
        return positions, is_exact


class PastReader:
    """Reads what `Tuner.add` is given. `sign` is -1 for a tuner that maximises."""

    def __init__(
        self, space: Space, features: tuple[str, ...], limits: Limits, sign: float
    ) -> None:
        self._values, self._features = PastValues(space), features
        self._limits, self._sign = limits, sign
        self._names = [*space.parameters, *features, *limits.names]

    def row(self, params: Any, loss: SupportsFloat, context: Any, measured: Any) -> PastRow:
        return (
            read_context(self._features, context) if self._features or context is not None else {},
            self._values.read(as_mapping(params)),
            checked_outcome(loss, self._sign),
            self._limits.read(measured, is_needed=False),
        )

    def table(self, table: Any) -> list[PastRow]:
        if "loss" in self._names:
            raise ValueError("a table has its own 'loss', so add this tuner's rows one at a time")
        rows: list[PastRow] = []
        for given in table_rows(table, [*self._names, "loss"]):
            try:
                row = as_mapping(given)
                if (loss := row.get("loss")) is None:
                    raise ValueError("'loss' is missing; give NaN if the measurement failed")
                known = {n: row[n] for n in self._limits.names if not is_missing(row.get(n))}
                loss = math.nan if is_missing(loss) else loss
                rows.append(self.row(row, loss, row if self._features else None, known or None))
            except (TypeError, ValueError, OverflowError) as error:
                kind = TypeError if isinstance(error, TypeError) else ValueError
                raise kind(f"row {len(rows)}: {error}") from None
        return rows

    def for_learner(self, rows: list[PastRow], columns: Columns) -> tuple[Columns, dict[str, Any]]:
        """Columns with room for the new categories, and the arguments of the learner's `add`.

        It has only the rows that the model can use, and there are no arguments if there are none.
        """
        positions, losses, measured, contexts = [], [], [], []
        for context, params, loss, values in rows:
            found, is_exact = self._values.place(params)
            if is_exact:
                positions.append(found)
                losses.append(self._sign * loss)
                measured.append(self._limits.signed(values))
                contexts.append(context)
        if not positions:
            return columns, {}
        usable: dict[str, Any] = {"x": positions, "loss": losses, "measured": measured}
        if columns.names:
            for context in contexts:
                if unplaced := columns.encode(context)[1]:
                    columns = columns.including(unplaced)
                    columns.remember(columns.encode(context)[1])
            usable["context"] = [columns.encode(context)[0] for context in contexts]
        return columns, {name: np.array(each, float) for name, each in usable.items()}


def _offers(parameter: Parameter, value: Any) -> bool:
    """Whether this is None, and that is one of the parameter's values."""
    return value is None and isinstance(parameter, Listed) and None in parameter.values


def _lack(name: str) -> ValueError:
    return ValueError(f"{name!r} is missing; give the value that it had, or leave that row out")


def _number(value: Any, name: str) -> float:
    if is_missing(value):
        raise _lack(name)
    if isinstance(value, bool) or not isinstance(value, numbers.Real | decimal.Decimal):
        raise TypeError(f"{name!r} must be a number, not {value!r:.60}")
    if not abs(float(value)) <= LARGEST:
        raise ValueError(f"{name!r} must be finite, and at most {LARGEST:g} in size")
    return float(value)

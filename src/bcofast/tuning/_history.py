"""The told trials and the added rows, as matrices of floats that load and save without parsing."""

import json
import math
from array import array
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from bcofast.core.checks import LARGEST, Floats
from bcofast.storage.archive import Tree
from bcofast.tuning._past import PastValues
from bcofast.tuning._space import Space
from bcofast.tuning.parameters import Integer

#: Each column's name and kind. A "measure" holds any float, and shows NaN as it is. A "value" holds
#: any JSON value, with NaN for None. A "count" is a value that shows a whole number as an int.
type Layout = tuple[tuple[str, str], ...]
KINDS = ("measure", "value", "count")
#: A value that is no number is kept as its place in the text times this, beyond `LARGEST`.
TEXT_UNIT = 2.0**400
#: How many texts are remembered, and how many bytes are searched, so that a text is kept only once.
REMEMBERED, SEARCHED = 4096, 4096


def check_names(names: Mapping[str, Iterable[str]], seeded: bool) -> None:
    """Refuses a name, listed under its kind, that a row needs for itself."""
    own = ["ticket", "loss"] + ["seed"] * seeded
    for kind, taken in names.items():
        for name in taken:
            if name in own:
                raise ValueError(f"a history has its own {name!r}; rename that {kind}")


def layout_of(
    seeded: bool, features: Iterable[str], parameters: Mapping[str, Any], measured: Iterable[str]
) -> Layout:
    columns = [("ticket", "count")] + [("seed", "count")] * seeded
    columns += [(name, "value") for name in features]
    columns += [(n, "count" if isinstance(p, Integer) else "value") for n, p in parameters.items()]
    columns += [(name, "measure") for name in ("loss", *measured)]
    taken = {name for name, _ in columns}
    for name in "time", "duration":
        while name in taken:  # release 0.1.0 left these names to the user
            name = f"_{name}"
        columns.append((name, "value"))
    return tuple(columns)


class History:
    """Rows in the user's own values and signs. Those in a run with one layout form a block.

    `space` is the present one.
    """

    def __init__(self, space: Space) -> None:
        self.space = space
        self._blocks: list[tuple[Layout, array[float]]] = []
        self._text = bytearray(b"\n")  # a line of JSON for each value that is no number
        self._codes: dict[str, float] = {}
        self._string_codes: dict[str, float] = {}

    def extend(self, layout: Layout, rows: Iterable[Iterable[Any]]) -> None:
        kinds, code = [kind for _, kind in layout], self._code
        cells = [
            value
            if type(value) is float and (abs(value) <= LARGEST or kind == "measure")
            else code(value, kind)
            for row in rows
            for value, kind in zip(row, kinds, strict=True)
        ]
        if cells:
            if not self._blocks or self._blocks[-1][0] != layout:
                self._blocks.append((layout, array("d")))
            self._blocks[-1][1].fromlist(cells)

    def _code(self, value: Any, kind: str) -> float:
        if value is None:
            return math.nan
        if kind == "count" and type(value) is int and abs(value) <= 2**53:
            return value
        codes, key = self._string_codes, value
        if type(value) is not str:
            codes, key = self._codes, json.dumps(value)
        if key not in codes:
            if len(codes) == REMEMBERED:
                codes.clear()
            line = f"\n{json.dumps(value)}\n".encode()
            at = self._text.find(line, 0, SEARCHED)
            if at < 0:
                at = len(self._text) - 1
                self._text += line[1:]
            codes[key] = (at + 1) * TEXT_UNIT
        return codes[key]

    def _values(self, cells: Floats, kind: str) -> NDArray[Any]:
        """As floats or ints if all are such, and otherwise as objects."""
        if kind == "measure":
            return cells.copy()
        is_number = np.abs(cells) <= LARGEST
        is_whole = (cells == np.floor(cells)) & (np.abs(cells) <= 2**53) & (kind == "count")
        if is_whole.all():
            return cells.astype(np.int64)
        if is_number.all() and not is_whole.any():
            return cells.copy()
        values, is_text = cells.astype(object), cells > LARGEST
        values[~is_number] = None
        values[is_whole] = cells[is_whole].astype(np.int64).tolist()
        codes, which = np.unique(cells[is_text], return_inverse=True)
        starts = (codes / TEXT_UNIT).astype(np.int64).tolist()
        texts = [self._text[at : self._text.index(b"\n", at)] for at in starts]
        values[is_text] = np.fromiter(map(json.loads, texts), object)[which]
        return values

    def _tables(self) -> Iterator[dict[str, NDArray[Any]]]:
        for layout, cells in self._blocks:
            columns = zip(layout, np.array(cells).reshape(-1, len(layout)).T, strict=True)
            yield {name: self._values(column, kind) for (name, kind), column in columns}

    def rows(self) -> list[dict[str, Any]]:
        return [
            dict(zip(table, row, strict=True))
            for table in self._tables()
            for row in zip(*(column.tolist() for column in table.values()), strict=True)
        ]

    def columns(self) -> dict[str, Floats]:
        """The told trials' `loss` and `positions`, of those that the space has a place for.

        An inactive parameter's position is NaN.
        """
        parts, size = [np.empty((0, 1 + self.space.size))], self.space.size
        past, tuned = PastValues(self.space), self.space.tuned
        for layout, cells in self._blocks:
            kinds, rows = dict(layout), np.array(cells).reshape(-1, len(layout))
            if not kinds.keys() >= {*tuned}:
                continue
            told = dict(zip(kinds, rows[~np.isnan(rows[:, 0])].T, strict=True))
            part = np.column_stack([told[name] for name in ("loss", *tuned)])
            for j, name in enumerate(tuned):
                cell = part[:, 1 + j]
                if name not in self.space.listed:
                    each = self.space.ranges[name]
                    origin, step = map(float, each._line)
                    is_placed = (np.abs(cell) <= LARGEST) & ((cell > 0) | (not each.log))
                    cell[:] = np.where(is_placed, (cell - origin) / step, np.nan)
                    cell[:] = cell.round(9) if each.step else cell
                else:
                    codes, which = np.unique(cell, return_inverse=True)
                    values = self._values(codes, kinds[name]).tolist()
                    cell[:] = np.array([past.index(name, x) for x in values], float)[which]
            is_needed = [not each.when for each in tuned.values()]
            parts.append(part[~(np.isnan(part[:, -size:]) & is_needed).any(axis=1)])
        table = np.vstack(parts)
        return {"loss": table[:, 0], "positions": table[:, 1:]}

    def named_columns(self, layout: Layout) -> dict[str, NDArray[Any]]:
        """Those of `layout`, and then any earlier ones. A row that lacks one has None."""
        tables = list(self._tables())
        names = dict.fromkeys([*dict(layout), *(name for table in tables for name in table)])
        columns = {}
        for name in names:
            parts = [t[name] if name in t else np.full(len(t["loss"]), None) for t in tables]
            columns[name] = np.concatenate(parts) if parts else np.empty(0)
        return columns

    def to_tree(self) -> Tree:
        blocks = {
            str(i): {"columns": layout, "rows": np.array(cells).reshape(-1, len(layout))}
            for i, (layout, cells) in enumerate(self._blocks)
        }
        padded = bytes(self._text) + b" " * (-len(self._text) % 8)  # files have no array of bytes
        return {"blocks": blocks, "text": np.frombuffer(padded, "<u8")}

    @classmethod
    def from_tree(cls, tree: Tree, space: Space) -> Self:
        history = cls(space)
        history._text = bytearray(
            tree["text"].astype("<u8", casting="equiv").tobytes().rstrip(b" ")
        )
        text = np.frombuffer(bytes(history._text), np.uint8)
        is_sound = history._text.startswith(b"\n") and history._text.endswith(b"\n")
        for block in tree["blocks"].values():
            layout, rows = tuple((name, kind) for name, kind in block["columns"]), block["rows"]
            if not (
                all(type(name) is str and kind in KINDS for name, kind in layout)
                and dict(layout).get("loss") == "measure"
                and (rows.dtype, rows.shape[1:]) == (np.float64, (len(dict(layout)),))
                and len(layout) == len(dict(layout))
            ):
                raise ValueError("the saved history's columns are malformed")
            is_text = (rows > LARGEST) & np.array([kind != "measure" for _, kind in layout])
            starts = rows[is_text] / TEXT_UNIT
            is_sound = is_sound and bool(((starts >= 1) & (starts < len(text))).all())
            is_sound = is_sound and bool((text[starts.astype(np.int64) - 1] == ord("\n")).all())
            cells = array("d")
            cells.frombytes(np.ascontiguousarray(rows).reshape(-1).view(np.uint8).data)
            history._blocks.append((layout, cells))
        if not is_sound:
            raise ValueError("the saved history does not fit its text")
        return history

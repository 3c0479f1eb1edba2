"""The told trials, as a table of floats."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from bcofast.core.checks import Floats


class History:
    """A row for each told trial, with the loss and the measurements in the user's signs.

    `widths` has each column's name, and how many numbers it takes in a row. Files hold the rows
    end to end, in that order. Format 1 had only the first three columns.
    """

    def __init__(self, size: int, measured: Sequence[str], seeded: bool) -> None:
        self.widths = {
            "ticket": 1,
            "loss": 1,
            "positions": size,
            "seed": int(seeded),
            "measured": len(measured),
        }
        self._measured, self._values = measured, array("d")

    def check_names(self, names: Mapping[str, Iterable[str]]) -> None:
        """Refuses a name, listed under its kind, that a row needs for itself."""
        own = ["ticket", "loss"] + ["seed"] * self.widths["seed"]
        for kind, taken in names.items():
            for name in taken:
                if name in own:
                    raise ValueError(f"a history has its own {name!r}; rename that {kind}")

    def append(self, **cells: Iterable[float]) -> None:
        """Takes the numbers of each column, by its name."""
        self._values.extend([value for name in self.widths for value in cells[name]])

    def to_array(self) -> Floats:
        return np.array(self._values)

    def extend(self, saved: Floats) -> None:
        """Adds the rows of an earlier `to_array`."""
        rows = saved.reshape(-1, sum(self.widths.values()))
        self._values.frombytes(rows.astype(float, casting="equiv").tobytes())

    def columns(self) -> dict[str, Floats]:
        """A copy of each column, as a matrix."""
        ends = np.cumsum(list(self.widths.values()))
        parts = np.hsplit(self.to_array().reshape(-1, ends[-1]), ends[:-1])
        return dict(zip(self.widths, parts, strict=True))

    def rows(
        self,
        params: Callable[[Floats], dict[str, Any]],
        context: Callable[[int], dict[str, Any]],
    ) -> Iterator[dict[str, Any]]:
        """What a user sees, given the values at some positions and the context of a ticket."""
        columns = self.columns()
        for i, ticket in enumerate(map(int, columns["ticket"][:, 0])):
            yield {
                "ticket": ticket,
                **({"seed": int(columns["seed"][i, 0])} if self.widths["seed"] else {}),
                **context(ticket),
                **params(columns["positions"][i]),
                "loss": float(columns["loss"][i, 0]),
                **dict(zip(self._measured, columns["measured"][i].tolist(), strict=True)),
            }

"""A tidy table that needs no library."""

import csv
from collections.abc import Iterable
from typing import Any

from bcofast.storage.files import FilePath, spreadsheet_text

SHOWN_ROWS = 60


class Table(list[dict[str, Any]]):
    """A list of dicts with the same keys. ``pandas.DataFrame(table)`` reads it."""

    def groups(self, *columns: str) -> dict[tuple[Any, ...], Table]:
        """The rows for each combination of these columns' values, in order of appearance.

        Parameters
        ----------
        *columns : str
        """
        found: dict[tuple[Any, ...], Table] = {}
        for row in self:
            found.setdefault(tuple(row[column] for column in columns), Table()).append(row)
        return found

    def column(self, name: str) -> list[Any]:
        """One column's values.

        Parameters
        ----------
        name : str
        """
        return [row[name] for row in self]

    def to_csv(self, path: FilePath) -> None:
        """Write UTF-8 CSV. Text that a spreadsheet would take for a formula gets an apostrophe.

        Parameters
        ----------
        path : str or path-like
        """
        with open(path, "w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(
                [spreadsheet_text(cell) if isinstance(cell, str) else cell for cell in line]
                for line in self._lines(self)
            )

    def _lines(self, rows: Iterable[dict[str, Any]]) -> list[list[Any]]:
        return [list(self[0]), *(list(row.values()) for row in rows)] if self else []

    def __repr__(self) -> str:
        lines = [
            [f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in line]
            for line in self._lines(self[:SHOWN_ROWS])
        ]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        shown = ["  ".join(map(str.ljust, line, widths, strict=True)).rstrip() for line in lines]
        more = [f"... and {len(self) - SHOWN_ROWS:,} more rows"] * (len(self) > SHOWN_ROWS)
        return "\n".join(shown + more) or "(no rows)"

"""Reads past measurements from CSV, as spreadsheets save it."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import bcofast as bco
from bcofast.cli.common import as_text
from bcofast.cli.spec import faults_named, read_text
from bcofast.cli.values import MISSING, feature, readings, unguarded
from bcofast.tuning.parameters import Listed, Parameter

DELIMITERS = ",;\t|"
HEADER_ROWS = 100  # the header is among this many rows that are not empty


class Row(NamedTuple):
    place: str
    cells: dict[str, str]


def _key(text: str) -> str:
    return unicodedata.normalize("NFKC", text).strip().casefold()


def _name(text: str) -> str:
    return re.sub(r"[\s_-]+", "_", _key(unguarded(text)))


class Table:
    """The cells under the wanted names, and the decimal mark that they show."""

    def __init__(
        self, path: Path, needed: Sequence[str], optional: Sequence[str], decimal: str | None
    ) -> None:
        self._path, self._text = path, read_text(path)
        if "\0" in self._text:
            raise ValueError(f"{path} is not UTF-8 text; save it as CSV in UTF-8")
        self._delimiter, line, header = self._header(needed)
        self.columns = self._columns(header, [*needed, *optional])
        self.rows = []
        for number, cells in self._records(self._delimiter, strict_after=line):
            if number > line and cells != header:  # joined files repeat the header
                self.rows.append(self._row(f"{path}, line {number}", cells, len(header)))
        if not self.rows:
            raise ValueError(f"{path} has no rows below its header")
        self._decimal, self._is_stated = decimal, decimal is not None

    def _records(self, delimiter: str, strict_after: float) -> Iterator[tuple[int, list[str]]]:
        """Each row that is not empty, with the line on which it begins."""
        lines = io.StringIO(self._text)
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
        while True:
            line = reader.line_num + 1
            try:
                cells = next(reader)
            except StopIteration:
                return
            except csv.Error as error:
                if line > strict_after:
                    raise ValueError(f"{self._path}, line {line}: bad quoting ({error})") from None
            else:
                if "".join(cells).strip():
                    yield line, cells

    def _header(self, needed: Sequence[str]) -> tuple[str, int, list[str]]:
        """The first row that has every needed name, under whichever delimiter gives one."""
        fewest = list(needed)
        for delimiter in DELIMITERS:
            for line, cells in islice(self._records(delimiter, math.inf), HEADER_ROWS):
                names = set(map(_name, cells))
                missing = [name for name in needed if _name(name) not in names]
                if not missing:
                    return delimiter, line, cells
                fewest = min(fewest, missing, key=len)
        raise ValueError(
            f"{self._path} has no column named {' or '.join(map(repr, fewest))}; "
            f"its header must have {', '.join(needed)}"
        )

    def _columns(self, header: list[str], names: Sequence[str]) -> dict[str, int]:
        columns = {}
        for name in names:
            exact = [i for i, text in enumerate(header) if unguarded(text) == name]
            loose = [i for i, text in enumerate(header) if _name(text) == _name(name)]
            has_twin = sum(_name(other) == _name(name) for other in names) > 1
            found = exact if has_twin else loose
            if len(found) > 1 or (loose and not found):
                raise ValueError(f"{self._path} has more than one column that could be {name!r}")
            if found:
                columns[name] = found[0]
        return columns

    def _row(self, place: str, cells: list[str], width: int) -> Row:
        if "".join(cells[width:]).strip():
            raise ValueError(
                f"{place}: it has {len(cells)} cells, and the header has {width}. "
                f"A value with {self._delimiter!r} in it needs quotes"
            )
        cells = cells + [""] * (width - len(cells))
        return Row(place, {name: unguarded(cells[i]) for name, i in self.columns.items()})

    def infer_decimal_mark(self, names: Sequence[str]) -> None:
        """One number such as 0,5 in these columns settles what 1,234 means."""
        if self._is_stated:
            return
        texts = {row.cells[name] for row in self.rows for name in names if name in self.columns}
        shown = {mark for found in map(readings, texts) if len(found) == 1 for mark in found}
        if len(shown) == 1:
            self._decimal = shown.pop()
        elif not shown and self._delimiter == "," and not any("," in text for text in texts):
            self._decimal = "point"

    def number(self, text: str) -> float:
        found = readings(text)
        if self._decimal in found:
            return found[self._decimal]
        if not found or self._is_stated:
            mark = f" with a decimal {self._decimal}" if found else ""
            raise ValueError(
                f"{text!r:.60} is not a number{mark}" if text.strip() else "it is empty"
            )
        if len(set(found.values())) > 1:
            raise ValueError(
                f"{text!r} is ambiguous: it is {found['point']:.15g} with a decimal point, and "
                f"{found['comma']:.15g} with a decimal comma. "
                "Give --decimal point or --decimal comma"
            )
        return next(iter(found.values()))

    def measurement(self, row: Row, name: str) -> float:
        """NaN if the cell is empty, or the file has no such column."""
        text = row.cells.get(name, "")
        with faults_named(name):
            return math.nan if _key(text) in (*MISSING, "na") else self.number(text)

    def loss(self, row: Row) -> float:
        if not row.cells["loss"].strip():
            raise ValueError("the loss is empty; write nan if the measurement failed")
        return self.measurement(row, "loss")

    def feature(self, row: Row, name: str) -> Any:
        with faults_named(name):
            return feature(row.cells[name], self.number)

    def value(self, row: Row, name: str, parameter: Any) -> Any:
        """A parameter's value. A fixed one needs no column, and may have had another value."""
        text = row.cells.get(name, "")
        with faults_named(name):
            if (
                isinstance(parameter, Parameter)
                and parameter.when
                and self._is_gap(parameter, text)
            ):
                return None
            if isinstance(parameter, bco.Ordered) and parameter._is_numeric:
                return self.number(text)  # like any number, it may be one that is not allowed today
            if isinstance(parameter, Listed):
                return self._one_of(parameter.values, text)
            if not isinstance(parameter, Parameter):
                is_same = _key(text) in ("", _key(as_text(parameter)))
                return parameter if is_same else feature(text, self.number)
            value = self.number(text)
            if isinstance(parameter, bco.Integer) and not value.is_integer():
                raise ValueError(f"{text!r} is not a whole number")
            return int(value) if isinstance(parameter, bco.Integer) else value

    def _is_gap(self, parameter: Parameter, text: str) -> bool:
        """Whether the cell holds no value, as it may for a parameter that was inactive."""
        values = parameter.values if isinstance(parameter, Listed) else []
        return _key(text) in {*MISSING, "na"} - {_key(as_text(value)) for value in values}

    def _one_of(self, values: list[Any], text: str) -> Any:
        found = [value for value in values if as_text(value) == text]
        found = found or [value for value in values if _key(as_text(value)) == _key(text)]
        if not found and readings(text):
            number = self.number(text)
            found = [value for value in values if type(value) in (int, float) and value == number]
        if len(found) != 1:
            fault = "could be more than one of" if found else "is not one of"
            raise ValueError(f"{text!r:.60} {fault} {', '.join(map(as_text, values)):.200}")
        return found[0]

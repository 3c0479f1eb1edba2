"""The CSV log, which stays in step with the state file.

A row is written before the state that includes it. So after a kill the log is level with the
state, or one row ahead.
"""

from __future__ import annotations

import csv
import io
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import BinaryIO

import bcofast as bco
from bcofast.cli.common import as_text, say
from bcofast.cli.state import lock
from bcofast.storage.files import spreadsheet_text


class Log:
    """Appends to `file`, which is open as "a+b". Tells the tuner a row that its state missed."""

    def __init__(self, file: BinaryIO, tuner: bco.Tuner) -> None:
        self.path = Path(file.name)
        self._file, self._tuner = file, tuner
        lock(file, self.path)
        names = list(tuner.parameters)
        header = [_unlike("round", names), *map(_cell, names), "loss", _unlike("failure", names)]
        file.seek(0)
        if file.read(1):
            self._catch_up(header)
            return
        self._append(header)
        if tuner.rounds:
            say(f"{self.path} is new, so it begins at round {tuner.rounds + 1}.")

    def add(self, trial: bco.Trial, loss: float, failure: str) -> None:
        """Records the round that the tuner is about to be told."""
        self._append([str(self._tuner.rounds + 1), *self._cells(trial.params), repr(loss), failure])

    def _cells(self, values: Mapping[str, object]) -> list[str]:
        return [_cell(values[name]) for name in self._tuner.parameters]

    def _append(self, row: Sequence[str]) -> None:
        self._write(_encode(row))

    def _write(self, data: bytes) -> None:
        self._file.write(data)
        self._file.flush()
        os.fsync(self._file.fileno())

    def _catch_up(self, header: list[str]) -> None:
        self._file.seek(0)
        rows = csv.reader(line.decode("utf-8-sig", errors="replace") for line in self._file)
        last: list[str] = []
        try:
            if next(rows) != header:
                raise self._refusal("it has other columns")
            start = end = self._file.tell()
            for row in filter(None, rows):
                last, start, end = row, end, self._file.tell()
        except csv.Error:
            raise self._refusal("it is not CSV") from None
        self._file.seek(end - 1)
        ended = self._file.read(1) == b"\n"
        done = self._tuner.rounds
        if last and not ended and self._is_torn(start):
            self._file.truncate(start)
        elif not last or (last[0] == str(done) and len(last) == len(header)):
            self._write(b"" if ended else b"\r\n")
        elif last[0] == str(done + 1) and (trial := self._open_trial(last)):
            self._tuner.tell(trial, float(last[-2]))
        else:
            raise self._refusal(f"it ends at round {last[0]}, and this run has done {done}")

    def _is_torn(self, start: int) -> bool:
        """Whether the rest is the beginning of the next row, as a full disk would leave it."""
        self._file.seek(start)
        found = self._file.read()
        for trial in self._tuner.open_trials:
            expected = _encode([str(self._tuner.rounds + 1), *self._cells(trial.params), ""])[:-2]
            if found[: len(expected)] == expected[: len(found)]:
                return True
        return False

    def _open_trial(self, row: list[str]) -> bco.Trial | None:
        return next(
            (t for t in self._tuner.open_trials if self._cells(t.params) == row[1:-2]), None
        )

    def _refusal(self, reason: str) -> ValueError:
        return ValueError(
            f"{self.path} is not the log of this run: {reason}. Move it, or give another --log"
        )


def _encode(row: Sequence[str]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerow(row)
    return text.getvalue().encode()


def _cell(value: object) -> str:
    return spreadsheet_text(value) if isinstance(value, str) else as_text(value)


def _unlike(column: str, names: Sequence[str]) -> str:
    return _unlike(column + "_", names) if column in names else column

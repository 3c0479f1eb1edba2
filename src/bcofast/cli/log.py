"""The CSV log, which stays in step with the state file.

A row is written before the state that includes it. So after a kill the log is level with the
state, or one row ahead.
"""

import csv
import math
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import BinaryIO

import bcofast as bco
from bcofast.cli.common import say, unlike
from bcofast.cli.exclusion import lock
from bcofast.cli.measurement import Outcome
from bcofast.cli.spec import Spec
from bcofast.cli.state import State
from bcofast.cli.values import cell, csv_text, feature_cell
from bcofast.storage.files import write_atomically


class Log:
    """Opens the log, and refuses one of another run. `missed` is a row that the state lacks."""

    def __init__(self, path: Path, state: State, spec: Spec) -> None:
        self.path, self._spec = path, spec
        self.missed: tuple[int, bco.Trial, Outcome] | None = None
        self._measured = [name for name in spec.measure if name != "loss"]
        names = [*spec.context, *spec.parameters, "loss", *self._measured]
        names = ["seed"] * state.tuner.seeded + names
        self._header = [unlike("round", names), *map(cell, names), unlike("failure", names)]
        self._file = self._open()
        try:
            if self._file.seek(0, os.SEEK_END):
                self._catch_up(state)
                return
            self._write(csv_text([self._header]))
        except BaseException:
            self.close()
            raise
        if state.tuner.rounds:
            say(f"{path} is new, so it begins at round {state.tuner.rounds + 1}.")

    def _open(self) -> BinaryIO:
        file = self.path.open("a+b")
        try:
            lock(file, self.path)
        except ValueError:
            file.close()
            raise
        return file

    def close(self) -> None:
        self._file.close()

    def add(self, number: int, trial: bco.Trial, outcome: Outcome) -> None:
        cells = _cells(trial) | {"loss": cell(outcome.loss)}
        cells |= {cell(name): cell(value) for name, value in outcome.measured.items()}
        middle = [cells.get(name, "") for name in self._header[1:-1]]
        self._write(csv_text([[str(number), *middle, cell(outcome.failure)]]))

    def _write(self, text: str) -> None:
        self._file.write(text.encode())
        self._file.flush()
        os.fsync(self._file.fileno())

    def _rows(self) -> Iterator[list[str]]:
        self._file.seek(0)
        lines = (line.decode("utf-8-sig", errors="replace") for line in self._file)
        try:
            yield from filter(None, csv.reader(lines))
        except csv.Error:
            raise self._refusal("it is not CSV") from None

    def _catch_up(self, state: State) -> None:
        wanted, rows = self._header, self._rows()
        self._header = header = next(rows, [""])
        if not (
            [header[0].rstrip("_"), header[-1].rstrip("_")] == ["round", "failure"]
            and "loss" in header
            and any(cell(name) in header[1:-1] for name in self._spec.parameters)
            and (header == wanted or state.notes.last_round or state.tuner.open_asks)
        ):
            raise self._refusal("it has other columns")
        last: list[str] = []
        start = end = self._file.tell()
        for row in rows:
            last, start, end = row, end, self._file.tell()
        self._file.seek(end - 1)
        ended, done = self._file.read(1) == b"\n", state.notes.last_round
        is_whole = len(last) == len(header)
        if last and not ended and self._is_torn(start, state):
            self._file.truncate(start)
        elif not last or (last[0] == str(done) and is_whole):
            self._write("" if ended else "\r\n")
        elif is_whole and _is_next(last[0], state) and (trial := self._open_trial(last, state)):
            self.missed = int(last[0]), trial, self._outcome(dict(zip(header, last, strict=True)))
        else:
            raise self._refusal(f"it ends at round {last[0]}, and this run has done {done}")
        if new := [name for name in wanted[1:-1] if name not in header[1:-1]]:
            self._widen(new)

    def _widen(self, new: list[str]) -> None:
        """Adds the columns of a changed spec, which are empty in the rows so far."""
        rows = [[*row[:-1], *[""] * len(new), row[-1]] for row in self._rows()]
        names = self._header[1:-1] + new
        self._header = rows[0] = [unlike("round", names), *names, unlike("failure", names)]
        write_atomically(self.path, [csv_text(rows).encode()])
        self.close()
        self._file = self._open()

    def _leading_cells(self, trial: bco.Trial) -> list[str]:
        """What a trial's row has between its round and its loss."""
        cells = _cells(trial)
        return [cells.get(name, "") for name in self._header[1 : self._header.index("loss")]]

    def _is_torn(self, start: int, state: State) -> bool:
        """Whether the rest is the beginning of the next row, as a full disk would leave it."""
        self._file.seek(start)
        number, comma, found = self._file.read().partition(b",")
        if not number.isdigit() or (comma and not _is_next(number.decode(), state)):
            return False
        rows = [csv_text([[*self._leading_cells(t), ""]]).encode()[:-2] for t in state.own_trials]
        return any(found[: len(row)] == row[: len(found)] for row in rows)

    def _open_trial(self, row: list[str], state: State) -> bco.Trial | None:
        for trial in state.own_trials:
            cells = _cells(trial)
            if all(cells.get(name, x) == x for name, x in zip(self._header, row, strict=True)):
                return trial
        return None

    def _outcome(self, cells: Mapping[str, str]) -> Outcome:
        measured = {name: float(cells.get(cell(name)) or math.nan) for name in self._measured}
        return Outcome(float(cells["loss"]), measured, cells[self._header[-1]])

    def _refusal(self, reason: str) -> ValueError:
        return ValueError(
            f"{self.path} is not the log of this run: {reason}. Move it, or give another --log"
        )


def _is_next(number: str, state: State) -> bool:
    """Whether it can follow the last round of `tune`. Other subcommands may have told rounds."""
    return number.isdecimal() and state.notes.last_round < int(number) <= state.tuner.rounds + 1


def _cells(trial: bco.Trial) -> dict[str, str]:
    cells = {} if trial.seed is None else {"seed": str(trial.seed)}
    cells |= {cell(name): feature_cell(value) for name, value in trial.context.items()}
    return cells | {cell(name): cell(value) for name, value in trial.params.items()}

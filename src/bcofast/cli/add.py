"""`bcofast add`: past measurements from a CSV file."""

import argparse
import math
from pathlib import Path
from typing import Any

import bcofast as bco
from bcofast.cli.common import Commands, add_command, say
from bcofast.cli.spec import Spec, faults_named
from bcofast.cli.store import open_store
from bcofast.cli.table import Row, Table
from bcofast.cli.values import MARKS
from bcofast.tuning.parameters import Parameter


def add_to(commands: Commands) -> None:
    parser = add_command(commands, "add", add, "learn from past measurements in a CSV file")
    option = parser.add_argument
    option("file", type=Path, metavar="CSV", help="a column for each parameter, and one named loss")
    option("--decimal", choices=list(MARKS), help="the decimal mark, if the file leaves it open")


def add(options: argparse.Namespace) -> list[str]:
    store = open_store(options, must_exist=False)
    spec = store.spec
    limited = spec.limited()
    tuned = [name for name, each in spec.parameters.items() if isinstance(each, Parameter)]
    needed = [name for name in tuned if name not in spec.conditions]
    optional = [name for name in spec.parameters if name not in needed]
    table = Table(
        options.file, [*needed, *spec.context, "loss"], [*optional, *limited], options.decimal
    )
    numeric = [name for name in tuned if not isinstance(spec.parameters[name], bco.Choice)]
    table.infer_decimal_mark([*numeric, *spec.context, "loss", *limited])
    rows = [_read(table, row, spec, limited) for row in table.rows]
    with store.shared_turn() as state:
        try:
            used = state.tuner.add(rows)
        except (ValueError, TypeError) as error:
            # The tuner counts rows from zero, and the user needs the file's line.
            where, _, cause = str(error).partition(": ")
            places = {f"row {i}": row.place for i, row in enumerate(table.rows)}
            fault = f"{places[where]}: {cause}" if where in places else str(error)
            raise ValueError(fault) from None
        state.notes.has_finite_loss |= any(math.isfinite(row["loss"]) for row in rows)
    say(f"Rows added to {store.path}: {len(rows)}.")
    if absent := [name for name in limited if name not in table.columns]:
        say(f"The file has no column for {', '.join(absent)}, so those limits learnt nothing.")
    if used < len(rows):
        say(
            f"The model cannot use {len(rows) - used} of them, which have another value of a fixed "
            "parameter, one that an ordered list lacks, or one that is not positive on a log scale."
        )
    return []


def _read(table: Table, row: Row, spec: Spec, limited: tuple[str, ...]) -> dict[str, Any]:
    with faults_named(row.place):
        return {
            **{name: table.value(row, name, each) for name, each in spec.parameters.items()},
            **{name: table.feature(row, name) for name in spec.context},
            **{name: table.measurement(row, name) for name in limited},
            "loss": table.loss(row),
        }

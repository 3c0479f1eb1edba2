"""`bcofast report` and `recommend`: what a run has found, and every measurement that it holds."""

import argparse
import json
from pathlib import Path

from bcofast.cli.common import Commands, add_command, add_pairs, iso_time, say
from bcofast.cli.state import State, announce
from bcofast.cli.store import open_store
from bcofast.cli.values import cell, csv_text, feature, feature_cell, pairs
from bcofast.storage.files import write_atomically


def add_to(commands: Commands) -> None:
    parser = add_command(commands, "report", report, "say what to use, and how much better it is")
    add = parser.add_argument
    add("--json", action="store_true", help="print one line of JSON")
    add("--html", type=Path, metavar="FILE", help="write one self-contained page")
    add("--csv", type=Path, metavar="FILE", help="write every measurement")

    parser = add_command(commands, "recommend", recommend, "print the best values as JSON")
    add_pairs(parser, "--context", "a feature of the context (default: a typical one)")


def recommend(options: argparse.Namespace) -> list[str]:
    store = open_store(options, must_exist=True)
    context = pairs(options.context, "--context", feature, store.spec.context)
    state = store.read()
    announce(state.follow(store.spec, store.path), store.spec)
    return [json.dumps(state.tuner.recommend(state.checked(context) if context else None))]


def report(options: argparse.Namespace) -> list[str]:
    store = open_store(options, must_exist=True)
    for file in filter(None, [options.html, options.csv]):
        if file.resolve() in (store.path.resolve(), store.spec.path.resolve()):
            raise ValueError(f"{file} is the run's own spec or state; give another file")
    if options.html and options.csv and options.html.resolve() == options.csv.resolve():
        raise ValueError(f"--html and --csv both name {options.csv}; give each its own file")
    state = store.read()
    if options.csv:  # first, so that it works even if the run cannot follow the spec
        write_atomically(options.csv, [_measurements(state).encode()])
        say(f"Wrote {options.csv}.")
        if not (options.json or options.html):
            return []
    announce(state.follow(store.spec, store.path), store.spec)
    found = state.tuner.report()
    if options.html:
        found.to_html(options.html)
        say(f"Wrote {options.html}.")
    if options.json:
        return [json.dumps(found.to_dict())]
    return [] if options.html else [str(found)]


def _measurements(state: State) -> str:
    """The history as CSV, with a row for each round and each added row."""
    try:
        columns = {name: each.tolist() for name, each in state.tuner.history_columns.items()}
    except RuntimeError:
        raise ValueError("this run keeps no history, so it has no measurements to write") from None
    for name, rows in state.extras.items():
        known = dict(rows.tolist())  # a limit may have come or gone, so the history may have it too
        kept = columns.get(name, [None] * len(columns["loss"]))
        columns[name] = [known.get(t, x) for t, x in zip(columns["ticket"], kept, strict=True)]
    taken, clock = {*state.tuner.parameters, *state.tuner.context, *state.limited}, "time"
    while clock in taken:
        clock = f"_{clock}"
    columns[clock] = [iso_time(x) if type(x) is float else x for x in columns[clock]]
    cells = [
        [feature_cell(x) if name in state.tuner.context or x is None else cell(x) for x in column]
        for name, column in columns.items()
    ]
    return csv_text([list(map(cell, columns)), *zip(*cells, strict=True)])

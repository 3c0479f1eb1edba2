"""`bcofast tune`: its options, and the files of a run."""

from __future__ import annotations

import argparse
import contextlib
import json
import math
import re
import sys
from pathlib import Path

import bcofast as bco
from bcofast.cli.common import Commands, Stop, at_least, say
from bcofast.cli.spec import read_spec
from bcofast.cli.template import Template


def add_to(commands: Commands) -> None:
    parser = commands.add_parser(
        "tune",
        help="tune the arguments of any program",
        usage="%(prog)s SPEC [options] -- PROGRAM [ARGUMENT ...]",
        description="Runs the program once a round, with each {name} in its arguments filled in. "
        "The last line that it prints is the loss. The recommendation goes to standard output "
        "as JSON. To resume, repeat the command.",
        epilog="example: %(prog)s spec.toml --log log.csv -- ./simulate --threads {threads}",
    )
    add = parser.add_argument
    add("spec", type=Path, metavar="SPEC", help="a TOML file of parameters and constraints")
    add("--rounds", type=at_least(1), default=200, metavar="N", help="rounds in all (default 200)")
    add("--jobs", type=at_least(1), default=1, metavar="N", help="programs at once (default 1)")
    add("--timeout", type=seconds, default=math.inf, metavar="S", help="seconds for one round")
    add("--log", type=Path, metavar="FILE", help="a CSV file that gets a row a round")
    add("--state", type=Path, metavar="FILE", help="where to save (default: beside the spec)")
    add("--seed", type=at_least(0), metavar="N", help="makes a new run repeatable")
    parser.set_defaults(run=tune, program=[])


def seconds(text: str) -> float:
    if not float(text) > 0:
        raise argparse.ArgumentTypeError(f"must be above 0, not {text}")
    return float(text)


def tune(options: argparse.Namespace) -> None:
    if sys.platform == "win32":
        raise ValueError(
            "tune needs POSIX process groups and file locks; "
            "on Windows, run it in WSL, or use bcofast.Tuner from Python"
        )
    # Windows cannot import these, and must still have the other subcommands.
    from bcofast.cli import state
    from bcofast.cli.log import Log
    from bcofast.cli.loop import Loop
    from bcofast.cli.programs import Interrupted, Programs

    if not options.program:
        raise ValueError("name the program after --, as in: spec.toml -- ./simulate {threads}")
    tuner = read_spec(options.spec, options.seed)
    template = Template(options.program, tuner.parameters)
    _check_all_used(tuner, template)
    path = options.state or state.default_path(options.spec, options.program, options.seed)
    _check_files(path, options.log)
    with state.held(path), contextlib.ExitStack() as stack:
        if path.exists():
            tuner = state.resume(path, tuner)
        log = Log(stack.enter_context(options.log.open("a+b")), tuner) if options.log else None
        _announce(tuner, path, options.rounds)
        try:
            with Programs(options.timeout) as programs:
                Loop(tuner, template, programs, path, log).run(options.rounds, options.jobs)
        except Interrupted as stop:
            raise Stop(
                f"stopped by {stop.signal.name} after {tuner.rounds} rounds; repeat the command "
                f"to resume. So far: {json.dumps(tuner.recommend())}",
                status=128 + stop.signal,
            ) from None
        except Stop:
            if tuner.failed == tuner.rounds:
                # They hold no measurement, and would be in the way once the fault is mended.
                for file in filter(None, [options.log, path]):
                    file.resolve().unlink(missing_ok=True)
            raise
    say(f"Finished {tuner.rounds} rounds, of which {tuner.failed} failed.")
    if tuner.failed > tuner.rounds / 4:
        say(
            "That is many, so check the recommendation. If some values always "
            f"fail, narrow the spec, or print {'-inf' if tuner.maximize else 'inf'} for them."
        )
    print(json.dumps(tuner.recommend()))


def _check_all_used(tuner: bco.Tuner, template: Template) -> None:
    for name, parameter in tuner.parameters.items():
        # A constraint may use a fixed value, and an equality may settle the last of some shares.
        tuned = isinstance(parameter, bco.Real | bco.Integer | bco.Choice)
        texts = [text for text in tuner.constraints if "==" in text or not tuned]
        if name not in template.used and name not in re.findall(r"\w+", " ".join(texts)):
            raise ValueError(
                f"the command never uses the parameter {name!r}; "
                f"put {{{name}}} in it, or take the parameter out of the spec"
            )


def _check_files(path: Path, log: Path | None) -> None:
    for file in filter(None, [path, log]):
        if not file.parent.is_dir():
            raise ValueError(f"cannot write {file}: there is no folder {file.parent}")
        if file.exists() and not file.is_file():
            raise ValueError(f"cannot write {file}: it is not a regular file")
    if log and log.resolve() == path.resolve():
        raise ValueError("--log and --state must be different files")


def _announce(tuner: bco.Tuner, path: Path, rounds: int) -> None:
    if not path.exists():
        say(f"Starting a new run, saved in {path}.")
    elif tuner.rounds < rounds:
        say(f"Resuming from {path}, after {tuner.rounds} of {rounds} rounds.")
    else:
        say(
            f"{path} has its rounds already. Raise --rounds to go on, or delete it to start afresh."
        )

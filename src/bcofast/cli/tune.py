"""`bcofast tune`: its options, and the files and phases of a run."""

from __future__ import annotations

import argparse
import contextlib
import json
import math
import re
import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import bcofast as bco
from bcofast.cli.common import (
    Commands,
    Stop,
    above_zero,
    add_command,
    add_pairs,
    at_least,
    check_writable,
    say,
)
from bcofast.cli.spec import Spec, faults_named, read_spec
from bcofast.cli.state import Notes, State, announce
from bcofast.cli.store import Store, digest_of, store_for_command
from bcofast.cli.template import Template
from bcofast.cli.values import feature, pairs
from bcofast.tuning.parameters import Parameter

if TYPE_CHECKING:
    from bcofast.cli.log import Log
    from bcofast.cli.loop import Loop


def add_to(commands: Commands) -> None:
    parser = add_command(
        commands,
        "tune",
        tune,
        "tune the arguments of any program",
        usage="%(prog)s SPEC [options] -- PROGRAM [ARGUMENT ...]",
        description="Runs the program once a round, with each {name} in its arguments filled in. "
        "The last line that it prints is the loss, unless the spec has a [measure] table. The "
        "recommendation goes to standard output as JSON. To resume, repeat the command.",
        epilog="example: %(prog)s spec.toml --log log.csv -- ./simulate --threads {threads}",
    )
    add = parser.add_argument
    add("--rounds", type=at_least(1), default=200, metavar="N", help="rounds in all (default 200)")
    add("--tolerance", type=above_zero, metavar="X", help="stop once less than X is left to gain")
    add("--confirm", type=at_least(4), metavar="N", help="then compare with the start for N rounds")
    add("--jobs", type=at_least(1), default=1, metavar="N", help="programs at once (default 1)")
    add("--timeout", type=above_zero, default=math.inf, metavar="S", help="seconds for one round")
    add("--log", type=Path, metavar="FILE", help="a CSV file that gets a row a round")
    add("--seed", type=at_least(0), metavar="N", help="makes a new run repeatable")
    add_pairs(parser, "--context", "a feature that holds for every round")
    add("--context-command", default="", metavar="TEXT", help="prints each round's context as JSON")
    parser.set_defaults(program=[])


def tune(options: argparse.Namespace) -> list[str]:
    if sys.platform == "win32":
        raise ValueError(
            "tune needs POSIX process groups; on Windows, run it in WSL, "
            "or call bcofast ask and bcofast tell from a script"
        )
    # Windows cannot import these, and the other subcommands start sooner without them.
    from bcofast.cli.exclusion import held
    from bcofast.cli.log import Log
    from bcofast.cli.loop import Loop
    from bcofast.cli.measurement import SEARCHED_BYTES
    from bcofast.cli.programs import TAIL, Interrupted, Programs

    spec = read_spec(options.spec)
    spec.rng = spec.rng if options.seed is None else options.seed
    template = _template(options.program, spec)
    context, context_command = _context_sources(options, spec)
    digest = digest_of(options.program, options.seed)
    store = Store(spec, options.state) if options.state else store_for_command(spec, digest)
    _check_files(store.path, options.log)
    with held(store.path), contextlib.ExitStack() as stack:
        state, log = store.read(), None
        # On a copy, so that a spec which the run cannot follow is refused before any file changes.
        State(state.tuner, Notes(), {}).follow(spec, store.path)
        if options.log:
            log = stack.enter_context(contextlib.closing(Log(options.log, state, spec)))
        _announce(state.tuner, store.path, options.rounds)
        _prepare(store, log, digest)
        try:
            with Programs(options.timeout, SEARCHED_BYTES if spec.measure else TAIL) as programs:
                loop = Loop(store, template, programs, log, options.jobs, context, context_command)
                _play(loop, options)
        except Interrupted as stop:
            tuner = store.read().tuner
            raise Stop(
                f"stopped by {stop.signal.name} after {tuner.rounds} rounds; repeat the command "
                f"to resume. So far: {json.dumps(tuner.recommend())}",
                status=128 + stop.signal,
            ) from None
        except Stop:
            # They hold no measurement, and would be in the way once the fault is mended.
            if store.remove_if_empty() and options.log:
                options.log.resolve().unlink(missing_ok=True)
            raise
    return [_conclude(store.read().tuner, None if context_command else context or None)]


def _template(program: list[str], spec: Spec) -> Template:
    """The command, once it is seen to fit the spec. `{seed}` in it makes the spec seeded."""
    if not program:
        raise ValueError("name the program after --, as in: spec.toml -- ./simulate {threads}")
    template = Template(program, spec.parameters, [*spec.context, "seed"])
    template.check_conditions(spec.conditions)
    _check_all_used(spec, template)
    if "seed" not in [*spec.parameters, *spec.context]:
        if spec.seeded not in (None, is_used := "seed" in template.used):
            raise ValueError(
                f"the spec has seeded = {json.dumps(spec.seeded)}, but the command "
                f"{'has' if is_used else 'never uses'} {{seed}}"
            )
        spec.seeded = is_used
    for name in spec.limited():
        if name not in spec.measure:
            raise ValueError(
                f"{spec.path} has a limit on {name!r}, but does not say where to find it; "
                f"add a line such as {name} = {{ regex = '{name}: (\\S+)' }} under [measure]"
            )
    return template


def _check_all_used(spec: Spec, template: Template) -> None:
    for name, parameter in spec.parameters.items():
        # A constraint may use a fixed value, an equality may settle the last of some shares, and
        # a switch may only decide whether another argument is passed.
        tuned = isinstance(parameter, Parameter)
        texts = [text for text in spec.constraints if "==" in text or not tuned]
        texts += spec.conditions.values()
        if name not in template.used and name not in re.findall(r"\w+", " ".join(texts)):
            raise ValueError(
                f"the command never uses the parameter {name!r}; "
                f"put {{{name}}} in it, or take the parameter out of the spec"
            )


def _context_sources(options: argparse.Namespace, spec: Spec) -> tuple[dict[str, Any], list[str]]:
    context = pairs(options.context, "--context", feature, spec.context)
    with faults_named("--context-command"):
        command = shlex.split(options.context_command)
    if command and not spec.context:
        raise ValueError(
            f'--context-command needs a line such as context = ["load"] in {spec.path}'
        )
    if not command and (absent := [name for name in spec.context if name not in context]):
        raise ValueError(
            f"the context lacks {absent[0]!r}: give --context {absent[0]}=VALUE, "
            "or a --context-command that prints it"
        )
    return context, command


def _check_files(path: Path, log: Path | None) -> None:
    for file in filter(None, [path, log]):
        check_writable(file)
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


def _prepare(store: Store, log: Log | None, digest: str) -> None:
    """Brings the state level with the log and the spec."""
    from bcofast.cli.loop import record

    with store.turn() as state:
        changes = state.follow(store.spec, store.path)
        state.notes.command = state.notes.command or digest
        if log and log.missed:
            number, trial, outcome = log.missed
            if trial in state.own_trials:
                record(state, store.spec, trial, outcome)
            state.notes.last_round = number
        # They have not run, and today's spec may forbid their values.
        for trial in filter(state.is_outdated, state.own_trials):
            state.cancel(trial.ticket)
    announce(changes, store.spec)


def _play(loop: Loop, options: argparse.Namespace) -> None:
    """Tunes, and then confirms. A repeated command does neither again."""
    store, tolerance = loop.store, options.tolerance
    state = store.read()
    if tolerance and 0 < state.notes.settled <= tolerance:
        say(f"Less than {tolerance:g} is left to gain already. Lower --tolerance to go on.")
    elif tolerance:
        loop.run(options.rounds, _stopping_rule(store, tolerance))
    else:
        loop.run(options.rounds)
    if not options.confirm:
        return
    with store.turn() as state:
        notes, rounds = state.notes, state.tuner.rounds
        if rounds > notes.confirm_to:
            for trial in state.own_trials:  # an interrupted run of more rounds left them
                state.cancel(trial.ticket)
            notes.confirm_from = notes.confirm_to = rounds
        if (more := notes.confirm_from + options.confirm - notes.confirm_to) > 0:
            more = max(more + more % 2, 4)
            with faults_named("--confirm"):
                state.tuner.confirm(more)
            notes.confirm_to += more
    if rounds < notes.confirm_to:
        say(f"Comparing the recommendation with the start, until round {notes.confirm_to}.")
        loop.run(notes.confirm_to)


def _stopping_rule(store: Store, tolerance: float) -> Callable[[State], bool]:
    from bcofast.reporting import StoppingRule

    rule = StoppingRule(tolerance)

    def is_done(state: State) -> bool:
        if not rule.is_met(state.tuner.rounds, state.tuner.report):
            return False
        with store.turn() as state:
            state.notes.settled = tolerance
        say(f"After {state.tuner.rounds} rounds, less than {tolerance:g} is left to gain.")
        return True

    return is_done


def _conclude(tuner: bco.Tuner, context: dict[str, Any] | None) -> str:
    say(f"Finished {tuner.rounds} rounds, of which {tuner.failed} failed.")
    if tuner.failed > tuner.rounds / 4:
        say(
            "That is many, so check the recommendation. If some values always "
            f"fail, narrow the spec, or print {'-inf' if tuner.maximize else 'inf'} for them."
        )
    say(str(tuner.report()))
    return json.dumps(tuner.recommend(context))

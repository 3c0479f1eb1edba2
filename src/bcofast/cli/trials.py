"""`bcofast ask`, `tell`, `pending`, `cancel` and `confirm`: trials that something else runs."""

import argparse
import json
import time
from collections.abc import Iterator
from typing import Any

import bcofast as bco
from bcofast.cli.common import Commands, above_zero, add_command, add_pairs, at_least, iso_time, say
from bcofast.cli.spec import faults_named
from bcofast.cli.store import open_store
from bcofast.cli.values import feature, pairs, typed_number


def add_to(commands: Commands) -> None:
    parser = add_command(commands, "ask", ask, "print the next values to try, with a ticket")
    add_pairs(parser, "--context", "a feature of the context")

    parser = add_command(commands, "tell", tell, "record how a trial went")
    add = parser.add_argument
    add("ticket", type=at_least(0), metavar="TICKET", help="from ask")
    add("loss", metavar="LOSS", help="a number; nan if it failed; inf if it is unacceptable")
    add_pairs(parser, "--measured", "a measurement for the limits")
    add("--duration", type=above_zero, metavar="S", help="seconds (default: since the ask)")

    add_command(commands, "pending", pending, "list the trials that have not been told")

    parser = add_command(commands, "cancel", cancel, "drop trials that will never be told")
    add = parser.add_argument
    add("tickets", type=at_least(0), nargs="*", metavar="TICKET")
    add("--older-than", type=above_zero, metavar="S", help="those asked over S seconds ago")
    add("--all", action="store_true", help="every open trial")

    parser = add_command(commands, "confirm", confirm, "compare the recommendation with the start")
    parser.add_argument("rounds", type=at_least(4), metavar="N", help="how many asks to spend")


def _shown(trial: bco.Trial) -> dict[str, Any]:
    seed = {} if trial.seed is None else {"seed": trial.seed}
    return {"ticket": trial.ticket, "params": trial.params, **seed}


def ask(options: argparse.Namespace) -> list[str]:
    store = open_store(options, must_exist=False)
    context = pairs(options.context, "--context", feature, store.spec.context)
    with store.shared_turn() as state:
        trial = state.ask(context, is_handed=True)
    return [json.dumps(_shown(trial))]


def tell(options: argparse.Namespace) -> list[str]:
    with faults_named("the loss"):
        loss = typed_number(options.loss)
    measured = pairs(options.measured, "--measured", typed_number)
    store = open_store(options, must_exist=True)
    with store.shared_turn() as state, faults_named(store.path):
        state.tell(options.ticket, loss, measured, store.spec, options.duration)
    return []


def pending(options: argparse.Namespace) -> Iterator[str]:
    state = open_store(options, must_exist=True).read()
    for trial in state.tuner.open_trials:
        context = {"context": trial.context} if trial.context else {}
        asked = state.notes.handed.get(str(trial.ticket))
        yield json.dumps(_shown(trial) | context | {"asked": asked and iso_time(asked)})


def cancel(options: argparse.Namespace) -> list[str]:
    if bool(options.tickets) + options.all + (options.older_than is not None) != 1:
        raise ValueError("give tickets, or --older-than, or --all")
    store = open_store(options, must_exist=True)
    with store.shared_turn() as state, faults_named(store.path):
        tickets = list(dict.fromkeys(options.tickets))
        if options.all:
            tickets = [trial.ticket for trial in state.tuner.open_trials]
        elif options.older_than:
            latest = time.time() - options.older_than
            tickets = [int(key) for key, asked in state.notes.handed.items() if asked < latest]
        for ticket in tickets:
            state.cancel(ticket)
    say(f"Trials cancelled: {len(tickets)}. Still open: {state.tuner.open_asks}.")
    return []


def confirm(options: argparse.Namespace) -> list[str]:
    with open_store(options, must_exist=True).shared_turn() as state:
        state.tuner.confirm(options.rounds)
    return []

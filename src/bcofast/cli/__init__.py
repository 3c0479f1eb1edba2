"""The `bcofast` command."""

import argparse
import gc
import re
import sys
import warnings
from collections.abc import Sequence

import bcofast as bco
from bcofast.cli import add, demo, report, reproduce, trials, tune
from bcofast.cli.common import Stop, say

# Each has `add_to(commands)`, which adds parsers whose default `run` takes the parsed options.
SUBCOMMANDS = [tune, trials, add, report, demo, reproduce]
NEGATIVE_NUMBER = re.compile(r"-([\d.]|inf|nan)", re.IGNORECASE)


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs a subcommand, and returns the exit status."""
    if arguments is None:
        # The process is the command's own. It ends sooner if no collection looks at the imports.
        gc.freeze()
    options = _parse(list(sys.argv[1:] if arguments is None else arguments))
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: say(f"bcofast: warning: {message}")
            options.run(options)
    except Stop as stop:
        say(f"bcofast: {stop}")
        return stop.status
    except (ValueError, OSError) as error:
        say(f"bcofast: error: {error}")
        return 2
    except KeyboardInterrupt:
        return 130
    return 0


def _parse(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bcofast", description=bco.__doc__)
    parser.add_argument("--version", action="version", version=f"bcofast {bco.__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    for subcommand in SUBCOMMANDS:
        subcommand.add_to(commands)
    if words[:1] == ["tell"]:
        # Without the space, argparse takes a loss such as -1e-5 or -inf for an option.
        words = [f" {w}" if NEGATIVE_NUMBER.match(w) else w for w in words if w != "--"]
    # argparse would drop a second "--", which belongs to the user's program.
    split = words.index("--") if "--" in words else len(words)
    options, unknown = parser.parse_known_args(words[:split])
    if "program" in options:
        options.program = words[split + 1 :]
    else:
        unknown += words[split + 1 :]
    if unknown:
        hint = "; put -- before the program" if "program" in options and not options.program else ""
        parser.error(f"unrecognized arguments: {' '.join(unknown)}{hint}")
    return options

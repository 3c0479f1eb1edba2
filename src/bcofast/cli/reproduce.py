"""`bcofast reproduce`: the sources' claims, measured on this machine."""

import argparse
from pathlib import Path

from bcofast.cli.common import Commands, Stop


def add_to(commands: Commands) -> None:
    parser = commands.add_parser("reproduce", help="measure and plot the published regret rates")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="for PNGs and CSVs")
    parser.add_argument("--quick", action="store_true", help="shorter horizons and fewer seeds")
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> None:
    from bcofast.experiments.figures import reproduce

    try:
        for path, slopes in reproduce(options.out, quick=options.quick):
            print(f"{path}\n{slopes}\n", flush=True)
    except ImportError as error:
        raise Stop(str(error)) from None

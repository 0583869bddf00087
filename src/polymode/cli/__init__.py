"""The command line. Commands import the library when they run, so that help is instant."""

import argparse
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

import polymode
from polymode.cli import (
    analyze,
    check,
    compare,
    discover,
    distill,
    evaluate,
    export,
    listing,
    modes,
    render,
    report,
    reproduce,
    resume,
    train,
    tune,
)
from polymode.cli.interrupts import dependable_ctrl_c
from polymode.errors import RunError, UsageError
from polymode.user_code import claim_process

COMMANDS = {
    "train": train,
    "discover": discover,
    "resume": resume,
    "eval": evaluate,
    "analyze": analyze,
    "compare": compare,
    "tune": tune,
    "report": report,
    "modes": modes,
    "render": render,
    "distill": distill,
    "export": export,
    "reproduce": reproduce,
    "check": check,
    "list": listing,
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See `{self.prog} --help`.")


def _parser() -> argparse.ArgumentParser:
    # No abbreviations: a later option could make one ambiguous and break a script.
    parser = _Parser(prog="polymode", description=polymode.__doc__, allow_abbrev=False)
    parser.add_argument("--version", action="version", version=polymode.__version__)
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, module in COMMANDS.items():
        about = module.__doc__
        command = commands.add_parser(name, help=about, description=about, allow_abbrev=False)
        module.add_arguments(command)
        command.set_defaults(command=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:
        claim_process()
    try:
        with dependable_ctrl_c():
            arguments = _parser().parse_args(argv)
            arguments.command(arguments)
            sys.stdout.flush()
    except BrokenPipeError:
        # The reader has left, as `head` does. Python would flush once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141  # As if ended by SIGPIPE.
    except (UsageError, RunError) as error:
        print(f"polymode: {error}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt as stop:
        print(f"polymode: {str(stop) or 'Stopped.'}", file=sys.stderr)
        return 128 + getattr(stop, "signal_number", signal.SIGINT)
    return 0

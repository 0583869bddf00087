"""Check that an environment, and a method of your own, keep their contracts."""

from argparse import ArgumentParser, Namespace

import polymode
from polymode.cli.arguments import add_set


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("env", metavar="ENV", help="such as FILE.py:FACTORY or bridge")
    parser.add_argument("method", metavar="METHOD", nargs="?", help="such as FILE.py:CLASS")
    add_set(parser, "settings and options, as for train")


def run(arguments: Namespace) -> None:
    from polymode.runs.options import read_pairs

    passed = polymode.check(arguments.env, arguments.method, **read_pairs(arguments.set))
    print("\n".join(f"ok  {line}" for line in passed))

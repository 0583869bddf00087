"""Go on with a run that was stopped."""

from argparse import ArgumentParser, Namespace

import polymode


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a run folder, or a folder of seeds")
    parser.add_argument("--quiet", action="store_true", help="show no progress")


def run(arguments: Namespace) -> None:
    from polymode.report.run_text import describe_runs

    print(describe_runs(polymode.resume(arguments.run, quiet=arguments.quiet)))

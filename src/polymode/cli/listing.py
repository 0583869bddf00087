"""List the environments and methods, or the settings of one pair."""

from argparse import ArgumentParser, Namespace

from polymode.errors import UsageError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("env", metavar="ENV", nargs="?")
    parser.add_argument("method", metavar="METHOD", nargs="?")


def run(arguments: Namespace) -> None:
    if arguments.env and not arguments.method:
        raise UsageError("To list settings, name an environment and a method: list ENV METHOD.")
    from polymode.report.text.catalogue import describe_names, describe_settings

    print(describe_settings(arguments.env, arguments.method) if arguments.env else describe_names())

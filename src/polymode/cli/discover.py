"""Train one policy that holds a strategy for every mode of a task."""

from argparse import ArgumentParser, Namespace

from polymode.cli import train


def add_arguments(parser: ArgumentParser) -> None:
    train.add_task(parser)
    about = "how many it has room for (default: 64, or fewer if episodes are long)"
    parser.add_argument("--strategies", metavar="K", help=about)
    train.add_training(parser)
    parser.set_defaults(method="discover", partners=None)


def run(arguments: Namespace) -> None:
    if arguments.strategies is not None:
        arguments.set = [*arguments.set, f"strategies={arguments.strategies}"]
    train.run(arguments)

"""Arguments that several commands take."""

from argparse import ArgumentParser


def add_set(parser: ArgumentParser, about: str) -> None:
    parser.add_argument(
        "--set", metavar="KEY=VALUE", nargs="+", action="extend", default=[], help=about
    )
